//! Each zone's capacity, allocatable and available amounts.

use std::collections::BTreeMap;

use super::Tallies;
use super::devices::Devices;
use super::unlisted::Unlisted;
use crate::base::units::{CPU, CpuSet, MEMORY, NodeId};
use crate::model::machine::NumaNode;
use crate::model::managers::ZoneMemory;
use crate::model::nrt::Counts;
use crate::model::snapshot::Snapshot;
use crate::model::zone::Mask;

/// The same three figures as sets of CPUs, each within the one before it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pool {
    pub capacity: CpuSet,
    pub allocatable: CpuSet,
    pub available: CpuSet,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Zone {
    pub id: NodeId,
    pub cpus: Pool,
    /// `memory` and each hugepage size, in bytes. A size that is unknown has no entry.
    pub memory: BTreeMap<String, Counts>,
    pub devices: BTreeMap<String, Counts>,
    /// How many of the available CPUs init containers may hold, where no checkpoint says which.
    unlisted_cpus: u64,
}

impl Zone {
    /// Every resource: CPUs, memory, hugepages, then devices.
    pub(crate) fn counts(&self) -> impl Iterator<Item = (&str, Counts)> {
        let cpus = Counts {
            capacity: self.cpus.capacity.len() as u64,
            allocatable: self.cpus.allocatable.len() as u64,
            available: (self.cpus.available.len() as u64).saturating_sub(self.unlisted_cpus),
        };
        let hugepages = self.memory.iter().filter(|(name, _)| *name != MEMORY);
        let others = self.memory.get_key_value(MEMORY).into_iter().chain(hugepages).chain(&self.devices);
        std::iter::once((CPU, cpus)).chain(others.map(|(name, counts)| (name.as_str(), *counts)))
    }
}

/// With all memory still free.
pub(super) fn account(snapshot: &Snapshot, held: &CpuSet, devices: &Devices) -> Vec<Zone> {
    let zone = |(&id, node): (&NodeId, &NumaNode)| Zone {
        id,
        cpus: cpus(snapshot, node, held),
        memory: idle_memory(snapshot, id, node),
        devices: devices_on(id, devices),
        unlisted_cpus: 0,
    };
    snapshot.machine.nodes.iter().map(zone).collect()
}

pub(super) fn idle(zones: &[Zone]) -> Vec<ZoneMemory> {
    let allocatable =
        |zone: &Zone| zone.memory.iter().map(|(name, counts)| (name.clone(), counts.allocatable)).collect();
    zones
        .iter()
        .take(Mask::MAX_ZONES)
        .map(|zone| ZoneMemory { allocatable: allocatable(zone), ..ZoneMemory::default() })
        .collect()
}

pub(super) fn deduct<'a>(zones: &mut [Zone], tallies: &Tallies, unlisted: impl Iterator<Item = &'a Unlisted>) {
    for (rank, zone) in zones.iter_mut().enumerate() {
        for (name, counts) in &mut zone.memory {
            counts.available = counts.allocatable.saturating_sub(tallies.held(name, rank));
        }
    }
    for Unlisted { resource, zones: somewhere, at_most } in unlisted {
        for rank in somewhere.iter() {
            let zone = &mut zones[rank];
            match zone.memory.get_mut(resource).or(zone.devices.get_mut(resource)) {
                Some(counts) => counts.available = counts.available.saturating_sub(*at_most),
                None if resource == CPU => zone.unlisted_cpus = zone.unlisted_cpus.saturating_add(*at_most),
                None => {}
            }
        }
    }
}

fn cpus(snapshot: &Snapshot, node: &NumaNode, held: &CpuSet) -> Pool {
    let allocatable = match &snapshot.kubelet_config {
        _ if snapshot.pins_cpus() => &node.cpus & &snapshot.allocatable.cpus,
        Some(config) => &node.cpus - &config.reserved_system_cpus,
        None => node.cpus.clone(),
    };
    Pool { capacity: node.cpus.clone(), available: &allocatable - held, allocatable }
}

fn idle_memory(snapshot: &Snapshot, id: NodeId, node: &NumaNode) -> BTreeMap<String, Counts> {
    let mut capacities: BTreeMap<String, u64> = node.hugepage_bytes().collect();
    let in_hugepages = capacities.values().fold(0, |sum: u64, bytes| sum.saturating_add(*bytes));
    capacities.extend(node.memory.map(|bytes| (MEMORY.to_owned(), bytes)));

    let mut offered = BTreeMap::new();
    if snapshot.pins_memory() {
        for block in snapshot.allocatable.memory.iter().filter(|block| block.nodes.contains(&id)) {
            let bytes: &mut u64 = offered.entry(block.resource.clone()).or_default();
            *bytes = bytes.saturating_add(block.bytes);
        }
        // Where sysfs is silent, the offer is all that we know of the capacity.
        for (name, bytes) in &offered {
            let is_known = name != MEMORY && !node.hugepages.is_empty();
            capacities.entry(name.clone()).or_insert(if is_known { 0 } else { *bytes });
        }
    } else {
        // With its manager off the kubelet offers nothing, yet the scheduler fails a node that lists no memory.
        offered = capacities.clone();
        offered.entry(MEMORY.to_owned()).and_modify(|bytes| *bytes = bytes.saturating_sub(in_hugepages));
    }
    let counts = |(name, capacity): (String, u64)| {
        // The kubelet's figure dates from its start, and hugepages may have been given back since.
        let allocatable = offered.get(&name).map_or(0, |offered| capacity.min(*offered));
        (name, Counts { capacity, allocatable, available: allocatable })
    };
    capacities.into_iter().map(counts).collect()
}

/// A device on several zones counts in each.
fn devices_on(zone: NodeId, devices: &Devices) -> BTreeMap<String, Counts> {
    let mut sums = BTreeMap::<String, Counts>::new();
    for (name, places) in devices {
        for (_, counts) in places.iter().filter(|(nodes, _)| nodes.as_ref().is_some_and(|nodes| nodes.contains(&zone)))
        {
            let sum = sums.entry(name.clone()).or_default();
            *sum = sum.plus(*counts);
        }
    }
    sums
}
