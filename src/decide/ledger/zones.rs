//! Each zone's capacity, allocatable and available amounts.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::units::{CPU, CpuSet, MEMORY, NodeId};
use crate::model::kubelet::{MemoryBlock, Resources};
use crate::model::machine::NumaNode;
use crate::model::nrt::Counts;
use crate::model::snapshot::Snapshot;

/// The same three figures as sets of IDs, each within the one before it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pool<Ids> {
    pub capacity: Ids,
    pub allocatable: Ids,
    pub available: Ids,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Zone {
    pub id: NodeId,
    pub cpus: Pool<CpuSet>,
    /// `memory` and each hugepage size, in bytes. A size that is unknown has no entry.
    pub memory: BTreeMap<String, Counts>,
    pub devices: BTreeMap<String, Pool<BTreeSet<String>>>,
}

impl<Ids> Pool<Ids> {
    fn counts(&self, len: fn(&Ids) -> usize) -> Counts {
        let count = |ids| len(ids) as u64;
        Counts {
            capacity: count(&self.capacity),
            allocatable: count(&self.allocatable),
            available: count(&self.available),
        }
    }
}

impl Zone {
    /// Every resource: CPUs, memory, hugepages, then devices.
    pub(crate) fn counts(&self) -> impl Iterator<Item = (&str, Counts)> {
        let hugepages = self.memory.iter().filter(|(name, _)| *name != MEMORY);
        let memory = self
            .memory
            .get_key_value(MEMORY)
            .into_iter()
            .chain(hugepages)
            .map(|(name, counts)| (name.as_str(), *counts));
        let devices = self.devices.iter().map(|(name, pool)| (name.as_str(), pool.counts(BTreeSet::len)));
        std::iter::once((CPU, self.cpus.counts(CpuSet::len))).chain(memory).chain(devices)
    }
}

pub(super) fn account(snapshot: &Snapshot, held: &Resources) -> Vec<Zone> {
    let zone = |(&id, node): (&NodeId, &NumaNode)| Zone {
        id,
        cpus: cpus(snapshot, node, &held.cpus),
        memory: idle_memory(snapshot, id, node),
        devices: devices(&snapshot.allocatable, held, id),
    };
    let mut zones: Vec<Zone> = snapshot.machine.nodes.iter().map(zone).collect();
    // A block on one zone can lie nowhere else, so those go first.
    let mut blocks: Vec<&MemoryBlock> = held.memory.iter().collect();
    blocks.sort_by_key(|block| (block.nodes.len(), &block.nodes));
    blocks.into_iter().for_each(|block| charge(&mut zones, block));
    zones
}

fn cpus(snapshot: &Snapshot, node: &NumaNode, held: &CpuSet) -> Pool<CpuSet> {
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

/// Drains the block's zones in ascending order, as the memory manager does.
fn charge(zones: &mut [Zone], block: &MemoryBlock) {
    let mut unpaid = block.bytes;
    for zone in zones.iter_mut().filter(|zone| block.nodes.contains(&zone.id)) {
        if let Some(counts) = zone.memory.get_mut(&block.resource) {
            let paid = unpaid.min(counts.available);
            counts.available -= paid;
            unpaid -= paid;
        }
    }
}

/// A device that turns unhealthy while in use leaves the allocatable reply, and is still there.
fn devices(healthy: &Resources, held: &Resources, zone: NodeId) -> BTreeMap<String, Pool<BTreeSet<String>>> {
    let mut pools: BTreeMap<String, Pool<BTreeSet<String>>> = BTreeMap::new();
    for (name, id, _) in healthy.each_device().filter(|(_, _, nodes)| nodes.contains(&zone)) {
        let pool = pools.entry(name.clone()).or_default();
        pool.capacity.insert(id.clone());
        pool.allocatable.insert(id.clone());
        if !held.devices.get(name).is_some_and(|ids| ids.contains_key(id)) {
            pool.available.insert(id.clone());
        }
    }
    for (name, id, _) in held.each_device().filter(|(_, _, nodes)| nodes.contains(&zone)) {
        pools.entry(name.clone()).or_default().capacity.insert(id.clone());
    }
    pools
}
