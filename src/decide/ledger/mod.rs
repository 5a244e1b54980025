//! What is free in each zone, and who holds the rest. The published object, `fit`, `top` and eviction all read this.

mod devices;
mod discrepancy;
mod holders;
mod memory;
mod readiness;
mod state;
#[cfg(test)]
mod tests;
mod unlisted;
mod zones;

use std::collections::{BTreeMap, BTreeSet};

use devices::Devices;
pub(crate) use discrepancy::Discrepancy;
pub(crate) use holders::{Holder, Standing};
use memory::Memory;
pub(crate) use memory::Tallies;
pub(crate) use readiness::{Trust, managers_are_starting, readiness};
pub(crate) use unlisted::at_most as unlisted_at_most;
pub(crate) use zones::Zone;

use crate::base::units::NodeId;
use crate::model::kubelet::{MemoryBlock, PodName};
use crate::model::managers::Block;
use crate::model::snapshot::Snapshot;
use crate::model::zone::Mask;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ledger {
    /// In ascending order of kernel ID.
    pub zones: Vec<Zone>,
    /// Every pod in the kubelet's `List`, by namespace and name.
    pub holders: Vec<Holder>,
    /// Where the sources disagree or fall short.
    pub findings: BTreeSet<Discrepancy>,
    memory: Memory,
    devices: Devices,
}

impl Ledger {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        Self::counting(snapshot, |_| true)
    }

    /// A ledger in which only some pods use anything up. `holders` still has them all.
    pub(crate) fn counting(snapshot: &Snapshot, counts: impl Fn(&PodName) -> bool) -> Self {
        let holders = holders::identify(snapshot);
        let counted = || holders.iter().filter(|holder| holder.is_live() && counts(holder.pod()));
        let held = holders::total(counted());
        let devices = devices::count(snapshot, &held);
        let mut zones = zones::account(snapshot, &held.cpus, &devices);
        let memory = Memory::of(snapshot, zones::idle(&zones), &holders, &held.memory);
        zones::deduct(&mut zones, &memory.tallies, counted().flat_map(|holder| &holder.unlisted));
        Self { findings: discrepancy::examine(snapshot, &zones, &held, &devices), zones, holders, memory, devices }
    }

    /// How much of a counted pod's block lies in each of its zones. For one that spans zones this is an estimate.
    pub(crate) fn memory_shares(&self, block: &MemoryBlock) -> BTreeMap<NodeId, u64> {
        let ranks = self.zones.iter().take(Mask::MAX_ZONES).enumerate();
        let zones = ranks.filter(|(_, zone)| block.nodes.contains(&zone.id)).map(|(rank, _)| rank).collect();
        let block = Block { resource: block.resource.clone(), zones, bytes: block.bytes };
        self.memory.shares(&block).map(|(rank, bytes)| (self.zones[rank].id, bytes)).collect()
    }

    /// The findings, for a single scan. Most of those have no cluster to ask, and lose little by it.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        self.findings.iter().filter(|finding| **finding != Discrepancy::NoApiPods).map(Discrepancy::with_fix)
    }

    /// The pods that hold what they were given.
    pub(crate) fn live_holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter(|holder| holder.is_live())
    }
}
