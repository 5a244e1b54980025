//! Devices as counts. Those of one resource that are in the same zones are interchangeable.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::units::NodeId;
use crate::model::kubelet::Resources;
use crate::model::nrt::Counts;
use crate::model::snapshot::Snapshot;

/// A device's NUMA nodes: `None` without topology, and empty if its plugin says node -1.
pub(super) type Nodes = Option<BTreeSet<NodeId>>;

/// By resource, then by where the devices are.
pub(super) type Devices = BTreeMap<String, BTreeMap<Nodes, Counts>>;

/// A device that turns unhealthy while in use leaves the allocatable reply, and is still there.
pub(super) fn count(snapshot: &Snapshot, held: &Resources) -> Devices {
    let offered = &snapshot.allocatable;
    let mut devices = Devices::new();
    let mut add = |name: &String, nodes: Nodes, count: u64| {
        let counts = devices.entry(name.clone()).or_default().entry(nodes).or_default();
        *counts = counts.plus(Counts { capacity: count, allocatable: count, available: count });
    };
    for (name, id, nodes) in offered.each_device() {
        add(name, place(offered, name, id, nodes), 1);
    }
    for name in snapshot.checkpoints.iter().flat_map(|checkpoints| checkpoints.registered_devices.keys()) {
        let is_offered = |id: &&String| offered.devices.get(name).is_some_and(|ids| ids.contains_key(*id));
        let unlisted = registered(snapshot, name).into_iter().flatten().filter(|id| !is_offered(id)).count();
        add(name, None, unlisted as u64);
    }
    for (name, id, nodes) in held.each_device() {
        let (nodes, is_healthy) = locate(snapshot, name, id, nodes);
        let counts = devices.entry(name.clone()).or_default().entry(nodes).or_default();
        if is_healthy {
            counts.available -= 1;
        } else {
            counts.capacity += 1;
        }
    }
    devices.values_mut().for_each(|places| places.retain(|_, counts| counts.capacity > 0));
    devices
}

/// Where a held device is, and whether it is healthy.
pub(super) fn locate(snapshot: &Snapshot, name: &str, id: &str, listed_on: &BTreeSet<NodeId>) -> (Nodes, bool) {
    let offered = &snapshot.allocatable;
    match offered.devices.get(name).and_then(|ids| ids.get(id)) {
        Some(nodes) => (place(offered, name, id, nodes), true),
        None if registered(snapshot, name).is_some_and(|ids| ids.contains(id)) && listed_on.is_empty() => (None, true),
        None => (place(offered, name, id, listed_on), false),
    }
}

fn place(offered: &Resources, name: &str, id: &str, nodes: &BTreeSet<NodeId>) -> Nodes {
    (!nodes.is_empty() || offered.devices_on_no_node.contains(&(name.into(), id.into()))).then(|| nodes.clone())
}

/// The allocatable reply leaves out a device whose topology has no nodes, and the checkpoint has it. But the
/// checkpoint is not rewritten when a plugin stops, so it counts only while the Node agrees.
fn registered<'a>(snapshot: &'a Snapshot, name: &str) -> Option<&'a BTreeSet<String>> {
    let ids = snapshot.checkpoints.as_ref()?.registered_devices.get(name)?;
    let on_the_node =
        snapshot.node.as_ref().map(|node| node.status.allocatable.get(name).map_or(0, |count| count.value()));
    on_the_node.is_none_or(|count| count == ids.len() as u64).then_some(ids)
}
