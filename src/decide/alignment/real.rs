//! A container against the kernel's account of it: its pages, cores, caches and interrupts.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::Container;
use super::split::fewest;
use crate::base::units::{CpuSet, MEMORY, NodeId};
use crate::model::locality::{Interrupt, Locality};
use crate::model::machine::Machine;
use crate::model::snapshot::Snapshot;

/// A runtime touches some pages before the container is confined. It takes this much, and a twentieth, to count.
const STRAY_BYTES: u64 = 4 << 20;
const STRAY_SHARE: u64 = 20;

pub(crate) type Interrupts = BTreeMap<u32, Interrupt>;

impl Container<'_> {
    pub(crate) fn cpu_zones(&self, machine: &Machine) -> BTreeSet<NodeId> {
        let claimed = self.devices.iter().filter(|device| device.is_cpu()).flat_map(|device| &device.numa_nodes);
        self.cpus.iter().filter_map(|cpu| machine.node_of_cpu(cpu)).chain(claimed.copied()).collect()
    }

    pub(crate) fn memory_zones(&self) -> BTreeSet<NodeId> {
        self.memory.iter().flat_map(|block| &block.nodes).copied().collect()
    }

    /// Where its pages belong: in its pinned memory, or else beside its CPUs. Empty if anywhere will do.
    pub(crate) fn page_zones(&self, machine: &Machine) -> BTreeSet<NodeId> {
        let has_memory = |zone: &NodeId| machine.nodes.get(zone).is_some_and(|node| node.memory != Some(0));
        let beside_cpus = || Some(self.cpu_zones(machine)).filter(|zones| zones.iter().all(has_memory));
        Some(self.memory_zones()).filter(|zones| !zones.is_empty()).or_else(beside_cpus).unwrap_or_default()
    }

    /// The resources of which it has a good part outside `home`, with those bytes by zone.
    pub(crate) fn stray_pages(&self, home: &BTreeSet<NodeId>) -> Vec<(&str, BTreeMap<NodeId, u64>)> {
        let sum = |pages: &BTreeMap<NodeId, u64>| pages.values().fold(0u64, |sum, bytes| sum.saturating_add(*bytes));
        let mut found = Vec::new();
        for (resource, pages) in self.real.iter().flat_map(|real| &real.pages) {
            let mut outside = pages.clone();
            outside.retain(|zone, _| !home.contains(zone));
            let least = if resource == MEMORY { STRAY_BYTES.max(sum(pages) / STRAY_SHARE) } else { 1 };
            found.extend((sum(&outside) >= least).then_some((resource.as_str(), outside)));
        }
        found
    }

    /// The other threads of its cores, on which others run.
    pub(crate) fn foreign_threads(&self, machine: &Machine) -> CpuSet {
        let cores = machine.cores.iter().filter(|core| !core.is_disjoint(self.cpus));
        &cores.flat_map(CpuSet::iter).collect::<CpuSet>() - self.cpus
    }

    /// How many L3 caches its CPUs use, and how few would do. `None` if the caches are not known.
    pub(crate) fn caches(&self, snapshot: &Snapshot) -> Option<(usize, usize)> {
        let caches = &snapshot.machine.l3_groups;
        let sizes = caches.iter().map(|cache| (cache & &snapshot.allocatable.cpus).len() as u64).collect();
        let needed = fewest(sizes, self.cpus.len() as u64)?;
        Some((caches.iter().filter(|cache| !cache.is_disjoint(self.cpus)).count(), needed))
    }

    /// Those of its devices.
    pub(crate) fn own_interrupts(&self, locality: &Locality) -> Interrupts {
        let devices = self.devices.iter().filter_map(|device| locality.pci.get(device.pci_address.as_ref()?));
        let numbers = devices.flat_map(|device| &device.interrupts);
        numbers.filter_map(|number| Some((*number, locality.interrupts.get(number)?.clone()))).collect()
    }

    /// Those that land on its CPUs and serve others. A disk has a queue for each CPU, which only that CPU's I/O fires.
    pub(crate) fn foreign_interrupts(&self, locality: &Locality) -> Interrupts {
        let own = self.own_interrupts(locality);
        let is_own_queue = |number: &u32, interrupt: &Interrupt| {
            interrupt.allowed.is_subset(self.cpus)
                && locality.pci.values().any(|device| device.is_disk && device.interrupts.contains(number))
        };
        let landing = locality.interrupts.iter().filter(|(_, interrupt)| !interrupt.cpus.is_disjoint(self.cpus));
        let foreign = landing.filter(|(number, each)| !own.contains_key(number) && !is_own_queue(number, each));
        foreign.map(|(number, interrupt)| (*number, interrupt.on(self.cpus))).collect()
    }
}
