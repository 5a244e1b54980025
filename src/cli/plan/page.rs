//! `plan`'s answers for people.

use std::collections::{BTreeMap, BTreeSet};

use super::steps;
use crate::base::{text, units};
use crate::cli::table::{Cell, Table, Terminal, line};
use crate::decide::plan::{ConfigAnswer, Drains, Move, NodeChange, Plan, Purchase, ZoneChange};

pub(super) fn room(plan: &Plan, apply: &str, terminal: Terminal) -> String {
    let verdict = match (plan.found, plan.moves.len()) {
        (true, 0) => "it fits as things are".into(),
        (true, moves) => format!("it fits after {}; {}", counted(moves, "move"), proof(plan, "no plan is shorter")),
        (false, _) => format!("no plan was found; {}", proof(plan, "there is none")),
    };
    let held = text::join(plan.held.iter().map(|(why, count)| format!("{count} {why}")), ", ");
    let held = if held.is_empty() { held } else { line("Not movable", held) };
    line("Verdict", verdict) + &held + &details(plan, apply, terminal)
}

pub(super) fn drain(plan: &Plan, terminal: Terminal) -> String {
    let all = plan.moves.len() + plan.stranded.len();
    let verdict = match plan.found {
        true => format!("every pod finds a place, in {}", counted(all, "move")),
        false => format!(
            "no place for {} of {}; {}",
            plan.stranded.len(),
            counted(all, "pod"),
            proof(plan, "not all can have one")
        ),
    };
    line("Verdict", verdict) + &details(plan, "", terminal)
}

pub(super) fn nodes(Purchase { nodes, like, pending, plan }: &Purchase, apply: &str, terminal: Terminal) -> String {
    let rivals = if *pending == 0 { String::new() } else { format!(", counting {}", counted(*pending, "Pending pod")) };
    let verdict = match nodes {
        Some(0) => "no more nodes are needed".into(),
        Some(count) => {
            format!("{} like {like}{rivals}; {}", counted(*count, "more node"), proof(plan, "fewer will not do"))
        }
        None if !plan.proven => format!("no number of nodes like {like} was found; {}", proof(plan, "none will do")),
        None => format!("no number of nodes like {like} will do; {}", proof(plan, "they do not fit one")),
    };
    line("Verdict", verdict) + &details(plan, apply, terminal)
}

pub(super) fn drains(drains: &Drains, terminal: Terminal) -> String {
    let mut table = Table::new(["NODE", "DRAINS", ">MOVES", ">STRANDED", "CAUSE"]);
    for (name, plan) in drains.nodes.iter().map(|node| (&node.name, &node.plan)) {
        let stranded = plan.stranded.first().map(|first| format!("{}: {}", first.owner, first.cause));
        let cause = text::join(stranded.iter().chain(&plan.why_unproven), "; ");
        table.row([
            name.into(),
            word(plan.verdict()).into(),
            plan.moves.len().into(),
            plan.stranded.len().into(),
            dashed(cause),
        ]);
    }
    let draining = drains.nodes.iter().filter(|node| node.plan.found).count();
    let verdict = format!("{draining} of {} can be drained, one at a time", counted(drains.nodes.len(), "node"));
    let mut notes = BTreeMap::<_, BTreeSet<_>>::new();
    for (what, who) in drains.nodes.iter().flat_map(|node| &node.plan.unmodelled) {
        notes.entry(*what).or_default().extend(who.iter().cloned());
    }
    let advice = line("More", "`plan drain NODE` gives one node's steps");
    format!(
        "{}{}{advice}\n{}",
        line("Verdict", verdict),
        unmodelled(&notes) + &losses(&drains.moves),
        table.render(terminal)
    )
}

pub(super) fn config(answer: &ConfigAnswer, terminal: Terminal) -> String {
    let count = |verdict| answer.pods.iter().filter(|pod| pod.admitted == verdict).count();
    let verdict = format!("{} of {} admitted again", count(Some(true)), counted(answer.pods.len(), "pod"));
    let unknown =
        Some(count(None)).filter(|count| *count > 0).map(|count| format!(", and {count} cannot be predicted"));
    let mut page = line("Verdict", verdict + &unknown.unwrap_or_default());
    let mut note = |label: &str, of: &dyn Fn(&NodeChange) -> Vec<String>| {
        let mut nodes_by_note = BTreeMap::<String, Vec<&String>>::new();
        for node in &answer.nodes {
            of(node).into_iter().for_each(|note| nodes_by_note.entry(note).or_default().push(&node.name));
        }
        page.extend(
            nodes_by_note.into_iter().map(|(note, nodes)| line(label, format!("{note} ({})", text::some_of(nodes)))),
        );
    };
    note("Changes", &|node| node.changes.clone());
    note("Bad file", &|node| node.refuses_file.clone());
    note("Not checked", &|node| {
        node.unchecked_gates.iter().map(|gate| format!("whether the kubelet takes the feature gate {gate}")).collect()
    });
    note("Checkpoint", &|node| {
        node.refuses_checkpoints
            .iter()
            .map(|(file, why)| format!("{file} is refused: {}", text::some_of(why)))
            .collect()
    });

    let mut nodes = Table::new(["NODE", "ORDER MATTERS", "NEEDS", "CAUSE"]);
    let mut pods = Table::new(["POD", "NODE", "ADMITTED", "REASON", "CAUSE"]);
    let mut by_need = BTreeMap::<Option<Vec<&str>>, Vec<&String>>::new();
    for node in &answer.nodes {
        let needs = match (&node.unjudged, node.refuses_file.is_empty()) {
            (Some(_), _) => "unknown",
            (None, false) => "another file",
            (None, true) => {
                let files = node.must_drain.then(|| node.refuses_checkpoints.keys().copied().collect());
                by_need.entry(files).or_default().push(&node.name);
                if node.must_drain { "a drain" } else { "a restart" }
            }
        };
        let cause = node.unjudged.clone().or(node.why_drain.clone()).unwrap_or_default();
        nodes.row([(&node.name).into(), word(node.depends_on_order).into(), needs.into(), dashed(cause)]);
    }
    for pod in answer.pods.iter().filter(|pod| pod.admitted != Some(true)) {
        let [reason, cause] = [&pod.reason, &pod.cause].map(|text| dashed(text.clone().unwrap_or_default()));
        pods.row([pod.pod.to_string().into(), (&pod.node).into(), word(pod.admitted).into(), reason, cause]);
    }
    page += &format!("\n{}", nodes.render(terminal));
    page.extend((count(Some(true)) < answer.pods.len()).then(|| format!("\n{}", pods.render(terminal))));
    page += &zones(&answer.zones, terminal);
    page.extend((!by_need.is_empty()).then_some("\nSteps, one node at a time:\n"));
    for (number, (files, nodes)) in (1..).zip(by_need) {
        let what = match files.map(|files| text::join(files, " and ")) {
            None => "put the file in place and restart the kubelet".into(),
            Some(files) if files.is_empty() => "drain, put the file in place, restart the kubelet, uncordon".into(),
            Some(files) => {
                format!("drain, stop the kubelet, remove {files}, put the file in place, start it, uncordon")
            }
        };
        page += &format!("{number:>3}. {}: {what}\n", text::printable(&text::some_of(nodes)));
    }
    page
}

fn details(plan: &Plan, apply: &str, terminal: Terminal) -> String {
    let mut page = unmodelled(&plan.unmodelled) + &losses(&plan.moves);
    if !plan.unguarded.is_empty() && plan.found {
        let who = text::some_of(&plan.unguarded);
        page += &line(
            "Warning",
            format!("the extender is not asked about {who}, so the steps do its work (--scheduler-name)"),
        );
    }
    let to = |node: &str, is_free: bool| Cell::from(if is_free { format!("{node}, or another") } else { node.into() });
    let mut table = Table::new(["POD", "FROM", "TO"]);
    for moved in &plan.moves {
        table.row([moved.pod.to_string().into(), (&moved.from).into(), to(&moved.to, moved.may_go_elsewhere)]);
    }
    for new in &plan.placed {
        table.row([
            format!("{} of {}", new.replicas, new.owner).into(),
            if new.owner.namespace.is_some() { "Pending" } else { "new" }.into(),
            to(&new.to, new.may_go_elsewhere),
        ]);
    }
    page.extend((plan.moves.len() + plan.placed.len() > 0).then(|| format!("\n{}", table.render(terminal))));
    let mut table = Table::new(["NO PLACE FOR", "CAUSE"]);
    for left in &plan.stranded {
        let who =
            if left.replicas == 1 { left.owner.to_string() } else { format!("{} of {}", left.replicas, left.owner) };
        table.row([who.into(), (&left.cause).into()]);
    }
    page.extend((!plan.stranded.is_empty()).then(|| format!("\n{}", table.render(terminal))));
    page += &zones(&plan.zones, terminal);
    page.extend((!plan.steps.is_empty()).then(|| format!("\n{}", steps::render(&plan.steps, apply))));
    page
}

/// A row for each zone, and a column for each resource.
fn zones(changes: &[ZoneChange], terminal: Terminal) -> String {
    let mut resources = Vec::from_iter(BTreeSet::from_iter(changes.iter().map(|change| change.resource.as_str())));
    resources.sort_by_key(|name| (*name != units::CPU, *name != units::MEMORY));
    let headings = Vec::from_iter(resources.iter().map(|name| format!("FREE {}", name.to_uppercase())));
    let mut table = Table::new(["NODE", ">NUMA"].into_iter().chain(headings.iter().map(String::as_str)));
    for zone in changes.chunk_by(|one, other| (&one.node, one.numa) == (&other.node, other.numa)) {
        let cell = |resource: &&str| {
            let change = zone.iter().find(|change| change.resource == *resource);
            let [before, after] = change.map_or([None; 2], |change| [change.before, change.after]);
            let [before, after] =
                [before, after].map(|free| free.map_or("-".into(), |free| units::amount(resource, free)));
            Cell::from(if before == after { before } else { format!("{before} -> {after}") })
        };
        table.row(
            [(&zone[0].node).into(), zone[0].numa.to_string().into()].into_iter().chain(resources.iter().map(cell)),
        );
    }
    if changes.is_empty() { String::new() } else { format!("\n{}", table.render(terminal)) }
}

fn unmodelled(notes: &BTreeMap<&'static str, BTreeSet<String>>) -> String {
    notes.iter().map(|(what, who)| line("Not checked", format!("{what}: {}", text::some_of(who)))).collect()
}

fn losses(moves: &[Move]) -> String {
    let pods = text::some_of(moves.iter().filter(|each| each.loses_empty_dir).map(|each| &each.pod));
    if pods.is_empty() { pods } else { line("Data lost", format!("the emptyDir volumes of {pods}")) }
}

fn proof(plan: &Plan, claim: &str) -> String {
    plan.why_unproven
        .as_ref()
        .map_or_else(|| format!("{claim} (proven)"), |why| format!("not proven that {claim}, as {why}"))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn word(verdict: Option<bool>) -> &'static str {
    verdict.map_or("unknown", |is_so| if is_so { "yes" } else { "no" })
}

fn dashed(text: String) -> Cell {
    if text.is_empty() { "-".into() } else { text.into() }
}
