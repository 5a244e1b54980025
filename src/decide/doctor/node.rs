//! Whether one node's kubelet is set up to pin pods to zones, and whether its object says what it holds.

use std::collections::BTreeSet;

use super::manager::Manager;
use super::rejected::Rejected;
use super::{Finding, Status, alignment, policy_finding, restart, supply, uncounted_claims};
use crate::base::text::some_of;
use crate::base::units;
use crate::decide::alignment::Layout;
use crate::decide::ledger::{self, Ledger, Trust};
use crate::model::kubelet::PodName;
use crate::model::nrt::Nrt;
use crate::model::snapshot::Snapshot;

pub(crate) fn diagnose(snapshot: &Snapshot, ledger: &Ledger) -> Vec<Finding> {
    let config = snapshot.kubelet_config.as_deref();
    let mut findings = vec![
        Manager::CPU.finding(config.and_then(|config| config.cpu_manager_policy.as_deref()), snapshot.pins_cpus()),
        Manager::MEMORY
            .finding(config.and_then(|config| config.memory_manager_policy.as_deref()), snapshot.pins_memory()),
    ];
    if let Some((policy, scope)) =
        config.and_then(|config| config.topology_manager_policy.zip(config.topology_manager_scope))
    {
        let fine = || Finding::ok("policy", format!("{}, with {} scope", policy.name(), scope.name()));
        findings.push(policy_finding(policy, ledger.zones.len()).unwrap_or_else(fine));
    }
    if !snapshot.lacks_a_checkpoint() {
        findings.push(Finding::ok("checkpoints", "the managers' checkpoints are readable"));
    }
    findings.extend(ledger.findings.iter().filter_map(from_ledger));
    if let Err(doubt) = ledger::readiness(snapshot, ledger, Trust::ONE_READING) {
        let fix = "Try again in a few seconds. If it lasts, read the kubelet's log";
        findings.push(Finding::warning("kubelet", doubt.to_string(), fix));
    } else {
        findings.extend(supply::diagnose(snapshot, ledger));
    }
    findings.extend(devices_without_topology(snapshot));
    findings.extend(snapshot.next_start.iter().flat_map(|next| restart::diagnose(next, &snapshot.machine, config)));
    if snapshot.locality.is_some() && snapshot.next_start.is_none() {
        let fix = "Read the log of the agent's handover container, or run this on the node";
        findings.push(Finding::not_checked("restart", "the files that the kubelet would start from", fix));
    }
    findings.extend(alignment::of_node(snapshot, ledger));
    let mut rejected = Rejected::default();
    snapshot.pods.iter().flatten().for_each(|pod| rejected.add(pod));
    findings.extend(rejected.findings(&snapshot.node_name));
    findings.extend(uncounted_claims(with_unplaced_claims(snapshot, ledger)));
    findings
}

/// The pods with DRA claims, less those whose devices' zones are known, which the check of alignment has judged.
fn with_unplaced_claims(snapshot: &Snapshot, ledger: &Ledger) -> BTreeSet<PodName> {
    let listed = snapshot.listed.iter().filter(|listed| listed.containers.iter().any(|each| !each.claims.is_empty()));
    let in_api =
        snapshot.pods.iter().flatten().filter(|pod| !pod.is_finished() && !pod.spec.resource_claims.is_empty());
    let is_placed = |layout: Layout<'_>| {
        let mut claimed =
            layout.containers.iter().flat_map(|each| &each.devices).filter(|device| device.dra).peekable();
        claimed.peek().is_some() && claimed.all(|device| !device.numa_nodes.is_empty())
    };
    let claiming = listed.map(|listed| listed.pod.clone()).chain(in_api.map(|pod| pod.name()));
    claiming.filter(|pod| !Layout::of(snapshot, ledger, pod).is_some_and(is_placed)).collect()
}

/// Compares only what the object lists, since its exporter may have been told to leave resources out.
pub(crate) fn wrong_figures(ledger: &Ledger, object: &Nrt) -> Option<Finding> {
    let wrong = object.numa_zones().flat_map(|published| {
        let zone = ledger.zones.iter().find(|zone| Some(zone.id) == published.kernel_id());
        let resources = zone.into_iter().flat_map(|zone| zone.counts().map(|(name, counts)| (zone.id, name, counts)));
        resources.filter_map(|(id, name, counts)| {
            let said = published.counts(name)?.available;
            let [shown, real] = [said, counts.available].map(|count| units::amount(name, count));
            (said != counts.available).then(|| format!("{shown} {name} free on NUMA node {id} where there is {real}"))
        })
    });
    let wrong = Some(some_of(wrong)).filter(|figures| !figures.is_empty())?;
    let fix = "Read the log of this node's exporter. One that counts a single namespace's pods differs by design";
    Some(Finding::problem("figures", format!("the object shows {wrong}"), fix))
}

fn from_ledger(finding: &ledger::Discrepancy) -> Option<Finding> {
    use ledger::Discrepancy::*;
    let (status, check) = match finding {
        // The check of the cluster connection says so.
        NoApiPods => return None,
        NoCheckpoints | DamagedCheckpoint(_) => (Status::Warning, "checkpoints"),
        NoKubeletConfig | NoScope => (Status::Problem, "policy"),
        UnknownCpus(_) | UnknownMemory(_) | Shrunk { .. } | UnknownNode { .. } | TooManyZones(_) => {
            (Status::Warning, "machine")
        }
        UnknownKubelet(_) => (Status::Warning, "kubelet"),
    };
    Some(Finding { status, ..Finding::warning(check, finding.to_string(), finding.fix()) })
}

fn devices_without_topology(snapshot: &Snapshot) -> Option<Finding> {
    let unplaced = snapshot.allocatable.device_groups().filter(|(_, _, nodes)| nodes.is_empty());
    let names: BTreeSet<&String> = unplaced.map(|(name, ..)| name).collect();
    (!names.is_empty()).then(|| {
        let message = format!("some devices report no NUMA node, so they are in no zone: {}", some_of(names));
        Finding::warning("devices", message, "If they are tied to a zone, use a device plugin that reports topology")
    })
}
