//! A node's state from its NRT object, which has counts where a snapshot has IDs and holders.

use std::collections::BTreeMap;
use std::sync::Arc;

use clap::ValueEnum;

use super::cpu::CpuLayout;
use super::devices::DeviceStock;
use super::mask::Mask;
use super::memory::{MemoryStock, MemoryZone};
use super::node::{NodeState, Options};
use crate::base::units::{CPU, CpuSet, MEMORY, Quantity, is_extended, is_memory};
use crate::model::cluster::Node;
use crate::model::kubelet::{Scope, TopologyPolicy};
use crate::model::nrt::{Counts, Nrt, Zone, names};

/// The most that Linux supports on a whole machine.
const MAX_CPUS: u64 = 8192;

impl NodeState {
    pub(crate) fn published(object: &Nrt, node_object: Option<Arc<Node>>) -> Self {
        let numa_nodes = object.zones.iter().filter(|zone| zone.r#type == "Node");
        let by_id: BTreeMap<_, _> = numa_nodes.filter_map(|zone| Some((zone.kernel_id()?, zone))).collect();
        let policy = policy_of(object);
        let (known_policy, scope) = policy.unwrap_or_default();
        let mut node = Self::new(&object.metadata.name, by_id.keys().copied(), known_policy, scope);
        let zones: Vec<&Zone> = by_id.into_values().take(Mask::MAX_ZONES).collect();
        if policy.is_none() {
            node.cannot_predict(|_| true, "its NRT object does not say which topology policy the kubelet has");
        }
        let distance = |from: usize, to: usize| {
            zones[from].costs.iter().find(|cost| cost.name == zones[to].name)?.value.try_into().ok()
        };
        node.set_topology_options(&options(object, names::POLICY_OPTIONS), distance);

        // Other exporters do not say which managers are on, but list only what those offer.
        let is_managed = |attribute, on, resource| {
            zones.iter().any(|zone| zone.counts(resource).is_some_and(|counts| counts.allocatable > 0))
                && object.attribute(attribute).is_none_or(|policy| policy == on)
        };
        node.unchecked.push("what other pods request beyond what is pinned for them".into());
        if object.attribute(names::CPU_POLICY).is_none() {
            node.unchecked.push("policy options such as full-pcpus-only, which this exporter does not publish".into());
        }
        if is_managed(names::CPU_POLICY, "static", CPU) {
            node.read_cpus(&zones, &options(object, names::CPU_POLICY_OPTIONS));
        }
        if is_managed(names::MEMORY_POLICY, "Static", MEMORY) {
            node.read_memory(&zones);
        }
        node.read_devices(&zones);
        node.read_requests(&zones);
        match &node_object {
            Some(known) => node.room.allocatable = known.status.allocatable.clone(),
            None => node.unchecked.push("the Node's allocatable, labels and taints".into()),
        }
        node.object = node_object;
        node
    }

    /// Makes up numbers for the CPUs: each zone is a socket, and each CPU a core.
    fn read_cpus(&mut self, zones: &[&Zone], options: &Options) {
        if self.set_cpu_options(options) {
            self.unchecked.push("full-pcpus-only, which needs the layout of cores".into());
        }
        let counts: Vec<Counts> = zones.iter().map(|zone| zone.counts(CPU).unwrap_or_default()).collect();
        let mut numbers = 0..MAX_CPUS as u32;
        let mut layout = CpuLayout::default();
        for Counts { capacity, allocatable, available } in counts {
            let size = capacity.max(allocatable).min(MAX_CPUS);
            let cpus: CpuSet = numbers.by_ref().take(size as usize).collect();
            self.stock.cpus.free.extend(cpus.iter().take(available.min(size) as usize));
            layout.cores.extend(cpus.iter().map(|cpu| CpuSet::from_iter([cpu])));
            layout.sockets.extend((!cpus.is_empty()).then(|| cpus.clone()));
            layout.zones.push(cpus);
        }
        self.cpus = Some(layout);
    }

    /// Takes all pinned memory to lie in one zone.
    fn read_memory(&mut self, zones: &[&Zone]) {
        let read = |(position, zone): (usize, &&Zone)| {
            let mut memory = MemoryZone::default();
            for resource in zone.resources.iter().filter(|resource| is_memory(&resource.name)) {
                let Counts { allocatable, available, .. } = resource.counts();
                memory.allocatable.insert(resource.name.clone(), allocatable);
                memory.held.insert(resource.name.clone(), allocatable.saturating_sub(available));
                if available < allocatable {
                    (memory.blocks, memory.group) = (1, Mask::only(position));
                }
            }
            memory
        };
        self.stock.memory =
            Some(MemoryStock { zones: zones.iter().enumerate().map(read).collect(), reusable: Vec::new() });
        self.unchecked.push("groups formed by memory that spans zones".into());
    }

    /// What is pinned was requested. Devices are left out, as one on several zones would count several times.
    fn read_requests(&mut self, zones: &[&Zone]) {
        let resources = zones.iter().flat_map(|zone| &zone.resources);
        for resource in resources.filter(|resource| !is_extended(&resource.name)) {
            let Counts { allocatable, available, .. } = resource.counts();
            *self.room.requested.entry(resource.name.clone()).or_default() +=
                Quantity::whole(allocatable.saturating_sub(available));
        }
    }

    fn read_devices(&mut self, zones: &[&Zone]) {
        let mut devices = BTreeMap::<String, DeviceStock>::new();
        for (position, zone) in zones.iter().enumerate() {
            for resource in zone.resources.iter().filter(|resource| is_extended(&resource.name)) {
                let (counts, place) = (resource.counts(), Some(Mask::only(position)));
                let stock = devices.entry(resource.name.clone()).or_default();
                stock.known.insert(place, counts.capacity.max(counts.allocatable));
                stock.free.extend((counts.available > 0).then_some((place, counts.available)));
                stock.healthy = stock.healthy.saturating_add(counts.allocatable);
            }
        }
        if !devices.is_empty() {
            self.unchecked.push("devices that are in no zone or in several".into());
        }
        self.set_devices(devices);
    }
}

/// From the attributes, or else from the deprecated field that NFD writes, such as `RestrictedPodLevel`.
fn policy_of(object: &Nrt) -> Option<(TopologyPolicy, Scope)> {
    if let Some(policy) = object.attribute(names::POLICY) {
        let scope = object.attribute(names::SCOPE).map_or(Ok(Scope::default()), |scope| Scope::from_str(scope, false));
        return TopologyPolicy::from_str(policy, false).ok().zip(scope.ok());
    }
    let legacy = object.topology_policies.first()?.to_lowercase();
    let policy =
        TopologyPolicy::value_variants().iter().find(|policy| legacy.starts_with(&policy.name().replace('-', "")))?;
    Some((*policy, if legacy.ends_with("podlevel") { Scope::Pod } else { Scope::Container }))
}

fn options(object: &Nrt, attribute: &str) -> Options {
    let pairs = object.attribute(attribute).unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (key.into(), value.into())).collect()
}
