//! The ledger in the form that admission takes and the object carries.
//!
//! It has nothing that changes while the figures stay the same, such as a pod that holds nothing, so it adds no writes.

use std::collections::{BTreeMap, BTreeSet};

use super::devices::{self, Found, Nodes};
use super::holders;
use super::memory::{self, Source};
use super::{Holder, Ledger};
use crate::base::units::{CpuSet, NodeId, hugepages_name};
use crate::model::kubelet::{IdSet, Manager, TopologyPolicy};
use crate::model::machine::{Machine, NumaNode};
use crate::model::managers::{
    CountedPod, CpuState, DeviceState, DevicesAt, Gap, HeldDevices, ManagerState, MemoryState, Place, ZoneLayout,
};
use crate::model::nrt::Counts;
use crate::model::snapshot::Snapshot;
use crate::model::zone::Mask;

impl Ledger {
    pub(crate) fn manager_state(&self, snapshot: &Snapshot) -> ManagerState {
        let machine = &snapshot.machine;
        let ids = || machine.nodes.keys().take(Mask::MAX_ZONES);
        let zone = |id| {
            let node: &NumaNode = &machine.nodes[id];
            let distances: Option<_> = ids().map(|to| node.distances.get(to).copied()).collect();
            ZoneLayout { id: *id, cpus: node.cpus.clone(), distances: distances.unwrap_or_default() }
        };
        let mut pods: Vec<CountedPod> = self.counted_pods(snapshot).map(|(_, pod)| pod).collect();
        pods.sort_by(|a, b| a.uid.cmp(&b.uid));
        ManagerState {
            rules: snapshot.rules(),
            zones: ids().map(zone).collect(),
            cpu: snapshot.pins_cpus().then(|| self.cpu_state(machine)),
            layout: (!snapshot.pins_cpus() && knows_cores(machine)).then(|| cpu_layout(machine)),
            memory: snapshot
                .pins_memory()
                .then(|| MemoryState { zones: self.memory.tallies.to_zones(), page_sizes: page_sizes(machine) }),
            devices: self.device_states(snapshot),
            pods,
            gaps: self.gaps(snapshot),
        }
    }

    /// The live pods that hold something, or may.
    pub(crate) fn counted_pods(&self, snapshot: &Snapshot) -> impl Iterator<Item = (&Holder, CountedPod)> {
        let holds = |holder: &&Holder| {
            !holder.containers.is_empty() || !holder.pod_level.is_empty() || !holder.unlisted.is_empty()
        };
        let with_devices = self.live_holders().filter(|_| !self.devices.is_empty());
        let locate = devices::locator(snapshot, holders::total(with_devices));
        self.live_holders().filter(holds).map(move |holder| (holder, counted(snapshot, holder, &locate)))
    }

    fn cpu_state(&self, machine: &Machine) -> CpuState {
        let pools = || self.zones.iter().take(Mask::MAX_ZONES).map(|zone| &zone.cpus);
        CpuState {
            allocatable: pools().flat_map(|cpus| cpus.allocatable.iter()).collect(),
            free: pools().flat_map(|cpus| cpus.available.iter()).collect(),
            ..cpu_layout(machine)
        }
    }

    fn device_states(&self, snapshot: &Snapshot) -> BTreeMap<String, DeviceState> {
        let state = |(name, by_nodes): (&String, &BTreeMap<Nodes, _>)| {
            let mut places = BTreeMap::<Place, DevicesAt>::new();
            for (nodes, Counts { capacity, allocatable, available }) in by_nodes {
                let zones = place(snapshot, nodes);
                let at = places.entry(zones).or_default();
                *at = DevicesAt {
                    zones,
                    known: at.known + capacity,
                    healthy: at.healthy + allocatable,
                    free: at.free + available,
                };
            }
            let in_all =
                snapshot.node.as_ref().and_then(|node| node.status.capacity.get(name)).map_or(0, |count| count.value());
            let unhealthy = in_all.saturating_sub(places.values().map(|at| at.known).sum());
            (name.clone(), DeviceState { places: places.into_values().collect(), unhealthy })
        };
        self.devices.iter().map(state).collect()
    }

    fn gaps(&self, snapshot: &Snapshot) -> BTreeSet<Gap> {
        let machine = &snapshot.machine;
        // Only `best-effort` can break into a group, and then groups no longer follow from the blocks.
        let has_lost_groups = snapshot.lacks_checkpoint(Manager::Memory)
            && snapshot.rules().policy == Some(TopologyPolicy::BestEffort)
            && self.memory.spans_zones();
        let unlisted = self.live_holders().flat_map(|holder| &holder.unlisted);
        [
            (snapshot.pins_cpus() && !knows_cores(machine)).then_some(Gap::Cores),
            (machine.nodes.len() > Mask::MAX_ZONES).then_some(Gap::Zones),
            (self.memory.source == Source::CheckpointAtWorst).then_some(Gap::ReleaseOrder),
            has_lost_groups.then_some(Gap::MemoryGroups),
        ]
        .into_iter()
        .flatten()
        .chain(unlisted.map(|unlisted| Gap::InitContainers(unlisted.resource.clone())))
        .collect()
    }
}

fn cpu_layout(machine: &Machine) -> CpuState {
    CpuState {
        sockets: machine.sockets.values().cloned().collect(),
        cores: machine.cores.as_slice().into(),
        l3: machine.uncore_caches().unwrap_or_default().into(),
        ..CpuState::default()
    }
}

fn knows_cores(machine: &Machine) -> bool {
    let covers_all = |units: Vec<&CpuSet>| {
        let covered: CpuSet = units.into_iter().flat_map(CpuSet::iter).collect();
        machine.nodes.values().all(|node| node.cpus.is_subset(&covered))
    };
    covers_all(machine.cores.iter().collect()) && covers_all(machine.sockets.values().collect())
}

fn counted(
    snapshot: &Snapshot,
    holder: &Holder,
    locate: impl Fn(&String, &IdSet, &BTreeSet<NodeId>) -> Vec<Found>,
) -> CountedPod {
    let total = holder.total();
    let blocks = |is_init: bool| {
        let containers = holder.containers.iter().filter(move |holding| holding.is_init == is_init);
        memory::ranked(snapshot, containers.flat_map(|holding| &holding.resources.memory))
    };
    let mut devices = BTreeMap::<(&String, Place), HeldDevices>::new();
    let found =
        total.device_groups().flat_map(|(name, ids, nodes)| std::iter::repeat(name).zip(locate(name, ids, nodes)));
    for (name, Found { nodes, is_healthy, count }) in found {
        let zones = place(snapshot, &nodes);
        let held = devices.entry((name, zones)).or_insert_with(|| HeldDevices {
            resource: name.clone(),
            zones,
            count: 0,
            unhealthy: 0,
        });
        held.count += count;
        held.unhealthy += if is_healthy { 0 } else { count };
    }
    let (memory, init_memory) = if holder.pod_level.memory.is_empty() {
        (blocks(false), blocks(true))
    } else {
        (memory::ranked(snapshot, &holder.pod_level.memory), Vec::new())
    };
    CountedPod {
        uid: holder.uid().map(Into::into),
        memory,
        init_memory,
        devices: devices.into_values().collect(),
        cpus: total.cpus.clone(),
    }
}

fn place(snapshot: &Snapshot, nodes: &Nodes) -> Place {
    nodes.as_ref().map(|nodes| snapshot.machine.mask(nodes))
}

fn page_sizes(machine: &Machine) -> BTreeSet<String> {
    let sizes = |node: &NumaNode| node.hugepages.keys().map(|size| hugepages_name(*size)).collect::<BTreeSet<_>>();
    machine.nodes.values().map(sizes).reduce(|all, one| &all & &one).unwrap_or_default()
}
