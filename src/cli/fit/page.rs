//! `fit`'s answer for people.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::{text, units};
use crate::cli::table::{Cell, Table, Terminal, line};
use crate::decide::admission::Kubelet;
use crate::decide::fit::{Answer, NodeAnswer, Replica, Target, Verdict, WorkloadAnswer};

pub(super) fn render(answer: &Answer, target: &Target, terminal: Terminal) -> String {
    let section = |workload: &WorkloadAnswer| match (target, workload.nodes.as_slice()) {
        (Target::Node(state), [node]) => on_one_node(workload, &state.kubelet, node, terminal),
        _ => on_the_cluster(workload, terminal),
    };
    with_common_caveats_last(&Vec::from_iter(answer.workloads.iter().map(section)))
}

/// A caveat that every one of several workloads has is said once.
fn with_common_caveats_last(sections: &[String]) -> String {
    let [first, _, ..] = sections else { return sections.concat() };
    let is_caveat = |line: &&str| line.starts_with("Not checked:") || line.starts_with("More:");
    let caveats = first.split_inclusive('\n').filter(is_caveat);
    let common: Vec<&str> = caveats.filter(|line| sections.iter().all(|section| section.contains(line))).collect();
    let own = |section: &String| section.split_inclusive('\n').filter(|line| !common.contains(line)).collect();
    text::join(sections.iter().map(own).chain((!common.is_empty()).then(|| common.concat())), "\n")
}

fn heading(workload: &WorkloadAnswer) -> String {
    let when = workload.past.map_or("for a new copy, now".to_owned(), |past| {
        let now = match past.admitted_now {
            Some(true) => "would now be admitted",
            Some(false) => "would still be refused",
            None => "has no verdict",
        };
        format!("its node as it was at {}. A new copy {now}", past.as_of)
    });
    let status = workload.status.as_ref().map(|status| line("Status", format!("{status}; what follows is {when}")));
    let left_out = workload.left_out.as_ref().map(|why| line("Together", why));
    let lines = [Some(line("Workload", format!("{} {}", workload.kind, workload.name))), status, left_out];
    lines.into_iter().flatten().collect()
}

fn on_one_node(workload: &WorkloadAnswer, state: &Kubelet, node: &NodeAnswer, terminal: Terminal) -> String {
    let mut page = heading(workload);
    let (policy, scope) =
        (state.rules().policy.map(|policy| policy.name()), state.rules().scope.map(|scope| scope.name()));
    page += &line(
        "Node",
        format!("{} ({} policy, {} scope)", node.name, policy.unwrap_or("unknown"), scope.unwrap_or("unknown")),
    );
    let outcome = match node.verdict.admitted {
        Some(true) => "admitted".into(),
        Some(false) => format!("refused with {}", reasons(&node.verdict)),
        None => "cannot be predicted".into(),
    };
    page += &match (workload.wanted, node.verdict.admitted) {
        (1, _) => line("Verdict", outcome),
        (wanted, Some(true)) => line("Verdict", format!("all {wanted} replicas fit")),
        (wanted, _) => line("Verdict", format!("{} of {wanted} replicas fit; the next: {outcome}", workload.fit)),
    };
    page.extend(node.verdict.cause.iter().map(|cause| line("Cause", cause)));
    let changes = node
        .would_fit
        .iter()
        .map(|change| format!("{}: {} in container {}", change.resource, change.request, change.container));
    page.extend((!node.would_fit.is_empty()).then(|| line("Would fit", text::join(changes, ", with "))));
    page.extend(node.warnings.iter().map(|warning| line("Warning", warning)));
    page.extend(node.unchecked.iter().map(|rule| line("Not checked", rule)));
    if node.replicas.iter().flat_map(|replica| &replica.containers).any(|container| !container.resources.is_empty()) {
        page += &format!("\n{}", placements(&node.replicas, workload.wanted > 1).render(terminal));
    }
    page
}

fn placements(replicas: &[Replica], is_numbered: bool) -> Table {
    let first_column = usize::from(!is_numbered);
    let mut table =
        Table::new([">REPLICA", "CONTAINER", "RESOURCE", ">AMOUNT", "NUMA", "CPUS"].into_iter().skip(first_column));
    for (number, replica) in (1..).zip(replicas) {
        for container in &replica.containers {
            for (resource, share) in &container.resources {
                let zones = match (text::join(&share.zones, ","), share.certain) {
                    (zones, _) if zones.is_empty() => "none".into(),
                    (zones, true) => zones,
                    (zones, false) => format!("some of {zones}"),
                };
                let cpus = share.cpus.as_ref().map(Cell::from).unwrap_or_default();
                let amount = units::amount(resource, share.amount);
                let cells =
                    [number.into(), (&container.name).into(), resource.into(), amount.into(), zones.into(), cpus];
                table.row(cells.into_iter().skip(first_column));
            }
        }
    }
    table
}

fn on_the_cluster(workload: &WorkloadAnswer, terminal: Terminal) -> String {
    let admitting = workload.nodes.iter().filter(|node| !node.replicas.is_empty()).count();
    let verdict = match workload.wanted {
        1 => format!("admitted by {admitting} of {} nodes", workload.nodes.len()),
        wanted => format!("{} of {wanted} replicas fit", workload.fit),
    };
    let mut table = Table::new(["NODE", "FITS", "NUMA", "REASON", "CAUSE"]);
    for node in &workload.nodes {
        let fits = match (workload.wanted, node.verdict.admitted) {
            (1, Some(true)) => "yes".into(),
            (1, Some(false)) => "no".into(),
            (_, None) if node.replicas.is_empty() => "unknown".into(),
            (_, None) => format!("{} or more", node.replicas.len()),
            _ => node.replicas.len().to_string(),
        };
        let cause = node.verdict.cause.clone().unwrap_or_default();
        let cells = [
            node.name.clone(),
            fits,
            text::join(node.replicas.iter().map(zones_of), " "),
            reasons(&node.verdict),
            cause,
        ];
        table.row(cells.map(|cell| Cell::from(if cell.is_empty() { "-" } else { &cell })));
    }
    let notes = shared_notes("Warning", &workload.nodes, |node| &node.warnings)
        + &shared_notes("Not checked", &workload.nodes, |node| &node.unchecked);
    let advice = line("More", "--node NAME asks a node's agent, and says what would fit");
    format!("{}{}{notes}{advice}\n{}", heading(workload), line("Verdict", verdict), table.render(terminal))
}

fn zones_of(replica: &Replica) -> String {
    let zones: BTreeSet<_> = replica.containers.iter().flat_map(|container| &container.zones).collect();
    if zones.is_empty() { "any".into() } else { text::join(zones, ",") }
}

/// Each note once, with the nodes that it is about unless that is all of them.
fn shared_notes(label: &str, nodes: &[NodeAnswer], notes: fn(&NodeAnswer) -> &Vec<String>) -> String {
    const MOST_NAMED: usize = 3;
    let judged = nodes.iter().filter(|node| node.verdict.admitted.is_some()).count();
    let mut nodes_by_note = BTreeMap::<&String, Vec<&String>>::new();
    for node in nodes {
        notes(node).iter().for_each(|note| nodes_by_note.entry(note).or_default().push(&node.name));
    }
    let note = |(note, names): (&String, Vec<&String>)| match names.len() {
        count if count >= judged => line(label, note),
        ..=MOST_NAMED => line(label, format!("{note} ({})", text::join(names, ", "))),
        count => line(label, format!("{note} ({count} nodes)")),
    };
    nodes_by_note.into_iter().map(note).collect()
}

fn reasons(verdict: &Verdict) -> String {
    text::join(verdict.reason.iter().chain(&verdict.other_reasons), " or ")
}
