//! Tells a kubelet that is still starting from one whose node is empty.
//!
//! A starting kubelet answers both calls with success and nothing: for about a second, or for as long as
//! it cannot reach the API server. No fixed delay is safe, so we look for pods that must be there and are not.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Ledger;
use super::holders::{Holder, lacks_something};
use crate::model::cluster::Pod;
use crate::model::kubelet::{NotReady, PodName, Resources};
use crate::model::snapshot::Snapshot;

/// Device plugins register again within a second or so. One that takes longer is taken to be gone.
const PLUGIN_PATIENCE: Duration = Duration::from_secs(5);
/// How long weak evidence of a start holds a publication back.
const START_PATIENCE: Duration = Duration::from_secs(15);
/// Longer than a kubelet's own backoff towards the API server.
const LONG_PATIENCE: Duration = Duration::from_secs(120);

/// What we know of the kubelet at the other end of the connection.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Trust<'a> {
    /// It has given a consistent reading since we connected.
    Proven,
    /// It may have just started.
    Unproven { connected_for: Duration, last_good: Option<&'a Snapshot> },
}

impl Trust<'_> {
    /// For a caller that reads once: it has no earlier reading, and cannot wait for weak evidence to pass.
    pub(crate) const ONE_READING: Self = Self::Unproven { connected_for: Duration::MAX, last_good: None };
}

pub(crate) fn readiness(snapshot: &Snapshot, ledger: &Ledger, trust: Trust<'_>) -> Result<(), NotReady> {
    if let Some(resource) = missing_offer(snapshot, trust) {
        return Err(NotReady::NothingOffered(resource));
    }
    match (&snapshot.pods, trust) {
        (Some(pods), Trust::Unproven { connected_for, .. }) => {
            // A pod that is being deleted leaves `List` first, so it is weak evidence once the API's pods are coming in.
            let has_synced = connected_for >= START_PATIENCE
                && ledger.holders.iter().flat_map(|holder| &holder.object).any(|pod| !pod.is_mirror());
            let expected =
                pods.iter().filter(|pod| must_be_listed(snapshot, pod) && !(has_synced && pod.is_being_deleted()));
            none_missing(snapshot, expected.map(|pod| pod.name()))
        }
        (Some(pods), Trust::Proven) if snapshot.listed.is_empty() => {
            let staying = pods.iter().filter(|pod| pod.is_running() && !pod.is_being_deleted() && !pod.is_mirror());
            none_missing(snapshot, staying.filter(|pod| has_entries(snapshot, pod)).map(|pod| pod.name()))
        }
        (None, Trust::Unproven { connected_for, last_good }) => without_api(snapshot, ledger, connected_for, last_good),
        (_, Trust::Proven) => Ok(()),
    }
}

/// The socket answers before the managers start, and no device plugin can register until they have. A static CPU or
/// memory manager shows this by offering nothing. With both off, only a listed pod shows that it is over.
pub(crate) fn managers_are_starting(snapshot: &Snapshot) -> bool {
    let awaits_pods = || snapshot.pods.iter().flatten().any(|pod| must_be_listed(snapshot, pod));
    missing_offer(snapshot, Trust::Proven).is_some() || may_be_starting(snapshot) && awaits_pods()
}

fn may_be_starting(snapshot: &Snapshot) -> bool {
    snapshot.listed.is_empty() && !snapshot.pins_cpus() && !snapshot.pins_memory()
}

fn missing_offer(snapshot: &Snapshot, trust: Trust<'_>) -> Option<String> {
    let offered = &snapshot.allocatable;
    let (connected_for, last_good) = match trust {
        Trust::Proven => (Duration::MAX, None),
        Trust::Unproven { connected_for, last_good } => (connected_for, last_good),
    };
    let patience = if may_be_starting(snapshot) { START_PATIENCE } else { PLUGIN_PATIENCE };
    let before = last_good.filter(|_| connected_for < patience).map(|snapshot| &snapshot.allocatable);
    // A checkpoint says outright whether its manager is on; without one, what was offered before is the only hint.
    let hint = before.filter(|_| snapshot.checkpoints.is_none());
    let all_reserved = snapshot.kubelet_config.as_ref().is_some_and(|config| {
        snapshot.machine.nodes.values().all(|node| node.cpus.is_subset(&config.reserved_system_cpus))
    });
    if offered.cpus.is_empty()
        && !all_reserved
        && (snapshot.pins_cpus() || hint.is_some_and(|hint| !hint.cpus.is_empty()))
    {
        return Some("CPUs".into());
    }
    if offered.memory.is_empty() && (snapshot.pins_memory() || hint.is_some_and(|hint| !hint.memory.is_empty())) {
        return Some("memory".into());
    }
    let registered = snapshot.checkpoints.iter().flat_map(|checkpoints| &checkpoints.registered_devices);
    let registered = registered.filter(|(_, ids)| !ids.is_empty() && connected_for < patience).map(|(name, _)| name);
    let mut expected = registered.chain(before.into_iter().flat_map(|before| before.devices.keys()));
    expected.find(|name| !offered.devices.contains_key(*name)).cloned()
}

fn has_entries(snapshot: &Snapshot, pod: &Pod) -> bool {
    snapshot.checkpoints.as_ref().is_some_and(|checkpoints| checkpoints.pods.contains_key(pod.kubelet_uid()))
}

fn must_be_listed(snapshot: &Snapshot, pod: &Pod) -> bool {
    let is_owed_something = || {
        let can_be_pinned = snapshot.rules().pins(pod.qos(), &pod.spec);
        pod.spec
            .all_containers()
            .any(|container| lacks_something(snapshot, container, can_be_pinned, &Resources::default()))
    };
    !pod.is_finished()
        && (has_entries(snapshot, pod) || pod.is_acknowledged() && (snapshot.listed.is_empty() || is_owed_something()))
}

fn none_missing(snapshot: &Snapshot, mut expected: impl Iterator<Item = PodName>) -> Result<(), NotReady> {
    let listed: BTreeSet<&PodName> = snapshot.listed.iter().map(|listed| &listed.pod).collect();
    expected.find(|pod| !listed.contains(pod)).map_or(Ok(()), |pod| Err(NotReady::PodMissing(pod)))
}

fn without_api(
    snapshot: &Snapshot,
    ledger: &Ledger,
    connected_for: Duration,
    last_good: Option<&Snapshot>,
) -> Result<(), NotReady> {
    let is_empty = snapshot.listed.is_empty();
    if connected_for < if is_empty { LONG_PATIENCE } else { START_PATIENCE } {
        let before = last_good.iter().flat_map(|snapshot| &snapshot.listed);
        let holding = before.filter(|listed| listed.containers.iter().any(|container| !container.resources.is_empty()));
        none_missing(snapshot, holding.map(|listed| listed.pod.clone()))?;
    }
    // A kubelet that knows its pods drops a dead pod's CPUs within 10 s. Static pods prove
    // nothing: it lists them before it hears from the API server.
    let entries = snapshot.checkpoints.iter().flat_map(|checkpoints| &checkpoints.pods);
    let mut with_cpus = entries.filter(|(_, held)| held.values().any(|held| !held.cpus.is_empty())).map(|(uid, _)| uid);
    let none_listed = ledger.holders.iter().filter_map(Holder::uid).all(Pod::is_static_uid);
    if none_listed && with_cpus.any(|uid| !Pod::is_static_uid(uid)) && (is_empty || connected_for < LONG_PATIENCE) {
        return Err(NotReady::HoldersMissing);
    }
    Ok(())
}
