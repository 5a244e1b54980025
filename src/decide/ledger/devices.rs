//! Devices as counts. Those of one resource that are in the same zones are interchangeable.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::units::NodeId;
use crate::model::kubelet::{DeviceIds, IdSet, Resources};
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
    for (name, ids, nodes) in offered.device_groups() {
        places(offered, name, ids, nodes).into_iter().for_each(|(nodes, count)| add(name, nodes, count));
    }
    for name in snapshot.checkpoints.iter().flat_map(|checkpoints| checkpoints.registered_devices.keys()) {
        let listed = || offered.devices.get(name).map(DeviceIds::ids).unwrap_or_default();
        add(name, None, registered(snapshot, name).map_or(0, |ids| (ids - &listed()).len()));
    }
    for (name, ids, listed_on) in held.device_groups() {
        for Found { nodes, is_healthy, count } in locate(snapshot, name, ids, listed_on) {
            let counts = devices.entry(name.clone()).or_default().entry(nodes).or_default();
            if is_healthy {
                counts.available -= count;
            } else {
                counts.capacity += count;
            }
        }
    }
    devices.values_mut().for_each(|places| places.retain(|_, counts| counts.capacity > 0));
    devices
}

/// Some held devices that are alike.
#[derive(Clone)]
pub(super) struct Found {
    pub nodes: Nodes,
    pub is_healthy: bool,
    pub count: u64,
}

/// Says where one pod's devices are. Looking them up takes a pass over all that is offered, so it looks up all pods'
/// at once, and then needs no more unless those differ.
pub(super) fn locator(
    snapshot: &Snapshot,
    held: Resources,
) -> impl Fn(&String, &IdSet, &BTreeSet<NodeId>) -> Vec<Found> {
    let mut alike = BTreeMap::new();
    for (name, ids, listed_on) in held.device_groups() {
        if let Ok([only]) = <[Found; 1]>::try_from(locate(snapshot, name, ids, listed_on)) {
            alike.insert((name.clone(), listed_on.clone()), only);
        }
    }
    move |name, ids, listed_on| match alike.get(&(name.clone(), listed_on.clone())) {
        Some(all) => vec![Found { count: ids.len(), ..all.clone() }],
        None => locate(snapshot, name, ids, listed_on),
    }
}

fn locate(snapshot: &Snapshot, name: &str, ids: &IdSet, listed_on: &BTreeSet<NodeId>) -> Vec<Found> {
    let (offered, mut rest) = (&snapshot.allocatable, ids.clone());
    let mut take = |those: &IdSet| {
        let taken = &rest & those;
        rest = &rest - &taken;
        taken
    };
    let groups = offered.devices.get(name).into_iter().flat_map(DeviceIds::groups);
    let mut healthy: Vec<_> = groups.flat_map(|(nodes, those)| places(offered, name, &take(those), nodes)).collect();
    healthy.extend(registered(snapshot, name).filter(|_| listed_on.is_empty()).map(|those| (None, take(those).len())));
    let unhealthy = places(offered, name, &rest, listed_on).map(|place| (place, false));
    let all = healthy.into_iter().map(|place| (place, true)).chain(unhealthy);
    all.filter(|((_, count), _)| *count > 0)
        .map(|((nodes, count), is_healthy)| Found { nodes, is_healthy, count })
        .collect()
}

/// How many of these have a topology, and how many have none.
fn places(offered: &Resources, name: &str, ids: &IdSet, nodes: &BTreeSet<NodeId>) -> [(Nodes, u64); 2] {
    let on_no_node = || offered.devices_on_no_node.0.get(name).map_or(0, |those| (ids & those).len());
    let placed = if nodes.is_empty() { on_no_node() } else { ids.len() };
    [(Some(nodes.clone()), placed), (None, ids.len() - placed)]
}

/// The allocatable reply leaves out a device whose topology has no nodes, and the checkpoint has it. But the
/// checkpoint is not rewritten when a plugin stops, so it counts only while the Node agrees.
fn registered<'a>(snapshot: &'a Snapshot, name: &str) -> Option<&'a IdSet> {
    let ids = snapshot.checkpoints.as_ref()?.registered_devices.get(name)?;
    let on_the_node =
        snapshot.node.as_ref().map(|node| node.status.allocatable.get(name).map_or(0, |count| count.value()));
    on_the_node.is_none_or(|count| count == ids.len()).then_some(ids)
}
