//! One pod's story: why it was rejected, why it waits, or how it lies on its node.

mod neighbours;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt::Display;

use super::Finding;
use super::alignment::Aligned;
use crate::base::text::some_of;
use crate::decide::alignment::Layout;
use crate::decide::ledger::Ledger;
use crate::decide::rejection::{self, Account};
use crate::model::cluster::{Phase, Pod};
use crate::model::snapshot::Snapshot;

/// `moment` is the node as the pod found it, or why that is not to be had.
pub(crate) fn rejected(pod: &Pod, moment: Result<&Snapshot, impl Display>) -> Vec<Finding> {
    let (name, status) = (pod.name(), &pod.status);
    let when = status.start_time.map(|at| format!(" at {at}")).unwrap_or_default();
    let what = format!("the kubelet of {} rejected {name}{when} with {}", pod.spec.node_name, status.reason);
    let fix = format!(
        "A rejected pod never starts, so delete it. `numawatch fit --pod {name} -A` shows where a new copy fits"
    );
    let problem = |why: &str| Finding::problem("rejected", format!("{what}: {why}").trim_end_matches([':', ' ']), &fix);
    let as_told = problem(&status.message);
    match moment.map(|moment| rejection::account(moment, true)) {
        Ok(Account::Explained(cause)) => vec![problem(&cause.in_hindsight())],
        Ok(Account::Unexplained) => vec![as_told],
        Ok(Account::Mispredicted) => {
            let fix = format!("Please report this, with the output of `numawatch capture --pod {name}`");
            vec![
                as_told,
                Finding::warning("model", "on the node as it was recorded, numawatch would have admitted it", fix),
            ]
        }
        Err(why) => {
            let fix = "Look for numawatch's Event in `kubectl describe pod`, which lasts an hour";
            vec![as_told, Finding::not_checked("cause", format!("the node's figures of that moment: {why:#}"), fix)]
        }
    }
}

/// `None` for a pod that has not ended.
pub(crate) fn ended(pod: &Pod) -> Option<Finding> {
    match pod.status.phase {
        Phase::Succeeded => Some(Finding::ok("phase", "it has run to its end, and holds nothing")),
        Phase::Failed => {
            let why = format!("it was admitted, and has failed since. {} {}", pod.status.reason, pod.status.message);
            Some(Finding::problem(
                "phase",
                why.trim_end_matches(['.', ' ']),
                "Read its log, and `kubectl describe pod`",
            ))
        }
        _ => None,
    }
}

/// What `fit` says of the whole cluster.
pub(crate) enum Room {
    On(Vec<String>),
    /// Each with its cause.
    Nowhere(String),
    Unknown(String),
}

pub(crate) fn unscheduled(pod: &Pod, room: Room) -> Vec<Finding> {
    let refusal = pod.status.conditions.iter().find(|each| each.r#type == "PodScheduled" && each.status == "False");
    let pending = match refusal {
        Some(condition) => {
            format!("it has no node, and its scheduler says: {}", condition.message.trim_end_matches('.'))
        }
        None => "it has no node, and no scheduler has spoken of it".to_owned(),
    };
    let by_node = format!("`numawatch fit --pod {} -A` has a row for each node", pod.name());
    let zones = match room {
        Room::On(nodes) => {
            Finding::ok("fit", format!("room is not what it lacks: the kubelet of {} would admit it", some_of(nodes)))
        }
        Room::Nowhere(cause) => Finding::problem(
            "fit",
            format!("no node would admit it: {cause}"),
            format!("Make room, or ask for less. {by_node}"),
        ),
        Room::Unknown(why) => Finding::not_checked("fit", format!("whether a node would admit it: {why}"), by_node),
    };
    vec![
        Finding::problem("pending", pending, "Check its schedulerName, and read its Events in `kubectl describe pod`"),
        zones,
    ]
}

/// For a pod that has a node. `waiting` has each container that does not run, with the kubelet's reason.
pub(crate) fn held_up(pod: &Pod, waiting: &[String]) -> Option<Finding> {
    let node = &pod.spec.node_name;
    let (message, fix) = match waiting {
        [] if pod.status.phase == Phase::Running => return None,
        [] if !pod.is_acknowledged() => {
            (format!("the kubelet of {node} has yet to judge it"), "If this lasts, check that kubelet")
        }
        [] => (format!("it is {:?} on {node}", pod.status.phase), "Read its Events in `kubectl describe pod`"),
        _ => (
            format!("it was admitted on {node}, and waits: {}", some_of(waiting)),
            "Read its Events in `kubectl describe pod`",
        ),
    };
    Some(Finding::problem("pending", message, fix))
}

pub(crate) fn running(layout: &Layout<'_>, snapshot: &Snapshot, ledger: &Ledger) -> Vec<Finding> {
    let mut findings = Aligned { layout, snapshot, ledger }.findings();
    for container in &layout.containers {
        findings.extend(neighbours::findings(container, snapshot, ledger));
    }
    // Those that are about the machine come once for each container.
    let mut seen = BTreeSet::new();
    findings.retain(|finding| seen.insert(finding.clone()));
    if findings.iter().any(Finding::is_not_checked) {
        let errors = snapshot.locality.iter().flat_map(|locality| &locality.errors);
        findings.extend(
            errors.map(|error| Finding::warning("reading", error, "Check --sysfs, --procfs and --cgroup-root")),
        );
    }
    findings
}
