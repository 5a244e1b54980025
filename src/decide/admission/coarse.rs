//! An object without the managers' state: another exporter's, or an older agent's. It has counts where the managers
//! have CPU numbers, groups and holders, so a verdict stands only if nothing that it hides could turn it.

use std::collections::{BTreeMap, BTreeSet};

use super::Unknown;
use super::kubelet::Kubelet;
use super::managers::{Failure, Outcomes, Problem};
use super::shortfall::Shortfall;
use crate::base::units::{CPU, CpuSet, MEMORY, Quantity, ResourceList, is_extended, is_memory};
use crate::model::cluster::{Node, PodSpec};
use crate::model::kubelet::{Scope, TopologyPolicy};
use crate::model::managers::{
    Block, CountedPod, CpuState, DeviceState, DevicesAt, Gap, MAX_CPUS, ManagerState, MemoryState, ZoneLayout,
    ZoneMemory,
};
use crate::model::nrt::Counts;
use crate::model::nrt::{Nrt, Zone, names};
use crate::model::rules::{Options, Rules, cpu_option};
use crate::model::zone::Mask;

#[derive(Clone, Debug)]
pub(super) struct Coarse {
    /// Our own agents do. Other exporters go by `List`, which hides init containers.
    pub counts_init_containers: bool,
    /// The numbers of threads that a core may have, if `full-pcpus-only` may be on.
    core_sizes: Vec<usize>,
    reserved_cpus: usize,
    knows_groups: bool,
    /// Allocatable less available, over all zones.
    pub in_use: ResourceList,
}

impl Coarse {
    pub fn read(object: &Nrt, node: Option<&Node>) -> (ManagerState, Self) {
        let by_id: BTreeMap<_, _> = object.numa_zones().filter_map(|zone| Some((zone.kernel_id()?, zone))).collect();
        let zones: Vec<&Zone> = by_id.values().copied().take(Mask::MAX_ZONES).collect();
        let mut rules = Rules {
            policy: object.policy(),
            scope: object.scope(),
            topology_options: options(object, names::POLICY_OPTIONS),
            cpu_options: options(object, names::CPU_POLICY_OPTIONS),
            ..Rules::default()
        };
        let is_ours = object.attribute(names::CPU_POLICY).is_some();
        let may_want_whole_cores = !is_ours || rules.has_cpu_option(cpu_option::FULL_CORES);
        let picks_otherwise =
            [cpu_option::ACROSS_NUMA, cpu_option::BY_SOCKET].iter().any(|option| rules.has_cpu_option(option));
        let unmodelled = rules.unmodelled_cpu_option().map(str::to_owned);
        rules.cpu_options.retain(|name, _| Some(name) == unmodelled.as_ref());

        // Other exporters do not say which managers are on, but list only what those offer.
        let is_managed = |attribute, on, resource| {
            zones.iter().any(|zone| zone.counts(resource).is_some_and(|counts| counts.allocatable > 0))
                && object.attribute(attribute).is_none_or(|policy| policy == on)
        };
        let cpus: Vec<Counts> = zones.iter().map(|zone| zone.counts(CPU).unwrap_or_default()).collect();
        let (cpu_sets, cpu) = made_up_cpus(&cpus);
        let distances = |from: &Zone| -> Option<Vec<u32>> {
            zones.iter().map(|to| from.costs.iter().find(|cost| cost.name == to.name)?.value.try_into().ok()).collect()
        };
        let layout = |((id, zone), cpus): ((_, &&Zone), _)| ZoneLayout {
            id,
            cpus,
            distances: distances(zone).unwrap_or_default(),
        };
        let mut state = ManagerState {
            zones: by_id.keys().copied().zip(&zones).zip(cpu_sets).map(layout).collect(),
            cpu: is_managed(names::CPU_POLICY, "static", CPU).then_some(cpu),
            memory: is_managed(names::MEMORY_POLICY, "Static", MEMORY).then(|| memory(&zones, node)),
            rules,
            ..ManagerState::default()
        };
        state.pods.extend(state.memory.as_ref().map(lone_blocks));
        read_devices(&mut state, &zones, node);
        state.gaps.extend(
            (picks_otherwise && state.rules.policy != Some(TopologyPolicy::SingleNumaNode)).then_some(Gap::Cores),
        );
        state.gaps.extend((by_id.len() > Mask::MAX_ZONES).then_some(Gap::Zones));

        let mut in_use = ResourceList::new();
        for resource in zones.iter().flat_map(|zone| &zone.resources) {
            let Counts { allocatable, available, .. } = resource.counts();
            *in_use.entry(resource.name.clone()).or_default() += Quantity::whole(allocatable.saturating_sub(available));
        }
        let coarse = Self {
            counts_init_containers: is_ours,
            core_sizes: if may_want_whole_cores { core_sizes(&cpus, node) } else { Vec::new() },
            reserved_cpus: cpus
                .iter()
                .map(|cpus| cpus.capacity.saturating_sub(cpus.allocatable).min(MAX_CPUS as u64) as usize)
                .sum(),
            knows_groups: has_no_groups(&state, &in_use),
            in_use,
        };
        (state, coarse)
    }

    /// Whether the object shows at least this much in use.
    pub fn accounts_for(&self, pinned: &ResourceList) -> bool {
        pinned.iter().all(|(name, amount)| self.in_use.get(name).is_some_and(|shown| shown >= amount))
    }

    /// Why the managers' outcome for this pod, which has only their share of its requests, may not be the kubelet's.
    pub fn doubt(&self, kubelet: &Kubelet, pod: &PodSpec, outcomes: &Outcomes) -> Option<Unknown> {
        let requests = || pod.all_containers().map(|container| &container.resources.requests);
        let cpus = || requests().filter_map(|request| request.get(CPU)).map(|count| count.value());
        let has_later_cpus = |index: usize| requests().skip(index + 1).any(|request| request.contains_key(CPU));
        if outcomes
            .served
            .iter()
            .enumerate()
            .any(|(index, served)| kubelet.hangs_on_cores(served) && has_later_cpus(index))
        {
            return Some(Unknown::Lacks(Gap::Cores));
        }
        let is_first = outcomes.served.iter().all(|served| served.grants.is_empty());
        let is_sure = |failure: &Failure| is_first && fails_whatever_the_groups(kubelet, failure);
        let is_surely_refused = outcomes.admitted.is_empty() && outcomes.refused.iter().all(is_sure);
        if !self.knows_groups
            && !is_surely_refused
            && requests().flat_map(ResourceList::keys).any(|name| is_memory(name))
        {
            return Some(Unknown::Lacks(Gap::MemoryGroups));
        }
        // Each reserved CPU may put the rest of its core out of reach.
        let passes = |threads: &usize| {
            let whole = kubelet.stock().cpus.free.len().saturating_sub(self.reserved_cpus * (threads - 1));
            cpus().all(|count| count.is_multiple_of(*threads as u64))
                && cpus().fold(0, u64::saturating_add) <= whole as u64
        };
        (!outcomes.admitted.is_empty() && !self.core_sizes.iter().all(passes)).then_some(Unknown::WholeCores)
    }
}

fn fails_whatever_the_groups(kubelet: &Kubelet, failure: &Failure) -> bool {
    match failure.problem {
        Problem::Cpus(_) | Problem::Devices(_) | Problem::PartOfByte(_) => true,
        Problem::Memory(_) => false,
        Problem::Unaligned => Shortfall::is_unaligned_whatever_the_memory(kubelet, failure),
    }
}

/// Each zone is a socket, and each CPU a core.
fn made_up_cpus(zones: &[Counts]) -> (Vec<CpuSet>, CpuState) {
    let mut numbers = 0..MAX_CPUS as u32;
    let size = |counts: &Counts| counts.capacity.max(counts.allocatable).min(MAX_CPUS as u64) as usize;
    let sets: Vec<CpuSet> = zones.iter().map(|counts| numbers.by_ref().take(size(counts)).collect()).collect();
    let lowest = |count: fn(&Counts) -> u64| {
        let each = sets.iter().zip(zones);
        each.flat_map(|(cpus, counts)| cpus.iter().take(count(counts).min(MAX_CPUS as u64) as usize)).collect()
    };
    let state = CpuState {
        sockets: sets.iter().filter(|cpus| !cpus.is_empty()).cloned().collect(),
        cores: sets.iter().flat_map(CpuSet::iter).map(|cpu| CpuSet::from_iter([cpu])).collect(),
        allocatable: lowest(|counts| counts.allocatable),
        free: lowest(|counts| counts.available.min(counts.allocatable)),
        ..CpuState::default()
    };
    (sets, state)
}

/// Only POWER has more than two threads to a core.
fn core_sizes(zones: &[Counts], node: Option<&Node>) -> Vec<usize> {
    let is_power = node
        .and_then(|node| node.metadata.labels.get("kubernetes.io/arch"))
        .is_some_and(|arch| arch.starts_with("ppc"));
    let sizes: &[usize] = if is_power { &[2, 4, 8] } else { &[2] };
    sizes.iter().copied().filter(|size| zones.iter().all(|cpus| cpus.capacity.is_multiple_of(*size as u64))).collect()
}

fn memory(zones: &[&Zone], node: Option<&Node>) -> MemoryState {
    let zone = |zone: &&Zone| {
        let mut memory = ZoneMemory::default();
        for resource in zone.resources.iter().filter(|resource| is_memory(&resource.name)) {
            let Counts { allocatable, available, .. } = resource.counts();
            memory.allocatable.insert(resource.name.clone(), allocatable);
            memory.held.insert(resource.name.clone(), allocatable.saturating_sub(available));
        }
        memory
    };
    let zones: Vec<ZoneMemory> = zones.iter().map(zone).collect();
    let names = zones
        .iter()
        .flat_map(|zone| zone.allocatable.keys())
        .chain(node.into_iter().flat_map(|node| node.status.allocatable.keys()));
    let page_sizes: BTreeSet<String> = names.filter(|name| is_memory(name)).cloned().collect();
    MemoryState { zones, page_sizes }
}

/// Takes all pinned memory to lie in one zone.
fn lone_blocks(memory: &MemoryState) -> CountedPod {
    let in_use = memory.zones.iter().enumerate().filter(|(_, zone)| zone.held.values().any(|bytes| *bytes > 0));
    let blocks = in_use.map(|(zone, _)| Block { resource: MEMORY.into(), zones: Mask::only(zone), bytes: 0 });
    CountedPod { memory: blocks.collect(), ..CountedPod::default() }
}

/// Under `restricted` in container scope, a block spans zones only if no one zone could ever hold it.
fn has_no_groups(state: &ManagerState, in_use: &ResourceList) -> bool {
    let pinned = || in_use.iter().filter(|(name, amount)| is_memory(name) && !amount.is_zero());
    let could_hold_all =
        |zone: &ZoneMemory| pinned().all(|(name, amount)| zone.allocatable.get(name) >= Some(&amount.value()));
    let zones = state.memory.as_ref().map_or(&[][..], |memory| &memory.zones);
    zones.len() <= 1
        || pinned().next().is_none()
        || match (state.rules.policy, state.rules.scope) {
            (Some(TopologyPolicy::SingleNumaNode), _) => true,
            (Some(TopologyPolicy::Restricted), Some(Scope::Container)) => zones.iter().any(could_hold_all),
            _ => false,
        }
}

/// Each device is in exactly one zone if the zones' counts add up to the Node's.
fn read_devices(state: &mut ManagerState, zones: &[&Zone], node: Option<&Node>) {
    for (rank, zone) in zones.iter().enumerate() {
        for resource in zone.resources.iter().filter(|resource| is_extended(&resource.name)) {
            let Counts { capacity, allocatable, available } = resource.counts();
            let at = DevicesAt {
                zones: Some(Mask::only(rank)),
                known: capacity.max(allocatable),
                healthy: allocatable,
                free: available.min(allocatable),
            };
            state.devices.entry(resource.name.clone()).or_default().places.push(at);
        }
    }
    for (name, DeviceState { places, unhealthy }) in &mut state.devices {
        let Some(status) = node.map(|node| &node.status) else { continue };
        let on_the_node = |list: &ResourceList| list.get(name).map_or(0, |count| count.value());
        let sum = |count: fn(&DevicesAt) -> u64| places.iter().map(count).fold(0, u64::saturating_add);
        *unhealthy = on_the_node(&status.capacity).saturating_sub(sum(|at| at.known));
        if on_the_node(&status.allocatable) != sum(|at| at.healthy) {
            state.gaps.insert(Gap::DevicePlaces(name.clone()));
        }
    }
}

fn options(object: &Nrt, attribute: &str) -> Options {
    let pairs = object.attribute(attribute).unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (key.into(), value.into())).collect()
}
