//! What one pod has pinned, from the ledger, and what it really uses, from its cgroup.

use std::collections::BTreeMap;

use super::Lent;
use crate::base::units::{CpuSet, MEMORY, NodeId};
use crate::decide::ledger::{Holder, Ledger};
use crate::model::cgroups::{Cpu, PodGroup};

pub(crate) const MILLIS_PER_CPU: u64 = 1000;
/// Less than this is not worth acting on. Nearly every process has a few pages in every zone.
pub(crate) const LEAST_MEMORY: u64 = 64 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Footprint {
    pub pinned_cpus: u64,
    pub pinned_memory: BTreeMap<NodeId, u64>,
    /// The bytes that the kernel cannot simply drop. `None` without a `memory.numa_stat`.
    pub memory: Option<BTreeMap<NodeId, u64>>,
    /// The same over all zones, which needs no such file.
    pub memory_anywhere: u64,
    /// `None` until the pod has been measured twice.
    pub millicores: Option<u64>,
    pub cpuset: Option<CpuSet>,
}

impl Footprint {
    pub(crate) fn of(ledger: &Ledger, holder: Option<&Holder>, group: Option<&PodGroup>) -> Self {
        let held = holder.map(Holder::total).unwrap_or_default();
        let mut pinned_memory = BTreeMap::new();
        for block in held.memory.iter().filter(|block| block.resource == MEMORY) {
            for (zone, share) in ledger.memory_shares(block) {
                let bytes: &mut u64 = pinned_memory.entry(zone).or_default();
                *bytes = bytes.saturating_add(share);
            }
        }
        let zones = group.and_then(|group| group.counters.zones.as_ref());
        Self {
            pinned_cpus: held.cpus.len() as u64,
            pinned_memory,
            memory: zones.map(|zones| zones.iter().map(|(zone, memory)| (*zone, memory.unreclaimable)).collect()),
            memory_anywhere: group.map_or(0, |group| group.counters.memory.unreclaimable),
            millicores: group.and_then(|group| millicores(group.counters.cpu)),
            cpuset: group.and_then(|group| group.cpus.clone()),
        }
    }

    pub(crate) fn unmeasured(&self) -> Self {
        Self { memory: None, millicores: None, ..self.clone() }
    }

    pub(crate) fn pinned(&self, lent: Lent) -> u64 {
        match lent {
            Lent::Cpu => self.pinned_cpus * MILLIS_PER_CPU,
            Lent::Memory => total(self.pinned_memory.values().copied()),
        }
    }

    /// As far as it was measured.
    pub(crate) fn used(&self, lent: Lent) -> u64 {
        match lent {
            Lent::Cpu => self.millicores.unwrap_or_default(),
            Lent::Memory => total(self.memory.iter().flat_map(|zones| zones.values().copied())),
        }
    }
}

pub(crate) fn millicores(cpu: Cpu) -> Option<u64> {
    cpu.nanocores.map(|nanocores| nanocores / 1_000_000)
}

/// A sum that no figure in a snapshot can overflow.
pub(crate) fn total(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}
