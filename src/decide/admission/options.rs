//! What the kubelet's policy and options mean for one machine.

use super::Unknown;
use super::cpu::CpuLayout;
use super::kubelet::{BlindSpot, Concern};
use crate::base::units::CpuSet;
use crate::model::kubelet::{Manager, TopologyPolicy};
use crate::model::managers::{CpuState, ManagerState};
use crate::model::rules::cpu_option;

/// The distances between zones, if `prefer-closest-numa-nodes` is in force and they are known.
pub(super) fn closest_by(state: &ManagerState) -> Option<Vec<Vec<u32>>> {
    let rows = state.zones.iter().map(|zone| (!zone.distances.is_empty()).then(|| zone.distances.clone()));
    prefers_closest(state).then(|| rows.collect())?
}

fn prefers_closest(state: &ManagerState) -> bool {
    state.rules.prefers_closest()
        && matches!(state.rules.policy, Some(TopologyPolicy::BestEffort | TopologyPolicy::Restricted))
}

pub(super) fn cpu_layout(state: &ManagerState, cpu: &CpuState) -> CpuLayout {
    let reserved_cores =
        || cpu.cores.iter().filter(|core| !core.is_subset(&cpu.allocatable)).flat_map(CpuSet::iter).collect();
    CpuLayout {
        zones: state.zones.iter().map(|zone| zone.cpus.clone()).collect(),
        sockets: cpu.sockets.clone(),
        cores: cpu.cores.clone(),
        whole_cores_outside: state.rules.has_cpu_option(cpu_option::FULL_CORES).then(reserved_cores),
    }
}

pub(super) fn blind_spots(state: &ManagerState) -> Vec<BlindSpot> {
    let rules = &state.rules;
    let aligns = rules.policy != Some(TopologyPolicy::None);
    let option = |manager, option: &str| Unknown::Option { manager, option: option.into() };
    let has_id_gaps = state.zones.last().is_some_and(|last| last.id.0 as usize >= state.zones.len());
    let of_topology = [
        rules.policy.is_none().then_some(Unknown::NoPolicy),
        rules.unmodelled_topology_option().filter(|_| aligns).map(|name| option("topology manager", name)),
        (prefers_closest(state) && has_id_gaps).then_some(Unknown::IdGaps),
        (prefers_closest(state) && closest_by(state).is_none()).then_some(Unknown::NoDistances),
    ];
    let other_pickers =
        [cpu_option::BY_SOCKET, cpu_option::BY_CACHE, cpu_option::ACROSS_CORES, cpu_option::ACROSS_NUMA];
    let picks_otherwise = other_pickers.into_iter().find(|name| rules.has_cpu_option(name));
    let of_cpus = rules
        .unmodelled_cpu_option()
        .or(picks_otherwise)
        .map(|name| (Concern::Manager(Manager::Cpu), option("CPU manager", name)));
    let of_memory =
        state.memory.as_ref().map(|memory| (Concern::OtherPageSizes(memory.page_sizes.clone()), Unknown::PageSize));
    let of_scope = (aligns && rules.scope.is_none()).then_some((Concern::SeveralContainers, Unknown::NoPolicy));
    let all = of_topology
        .into_iter()
        .flatten()
        .map(|why| (Concern::AnyResource, why))
        .chain(of_scope)
        .chain(of_cpus)
        .chain(of_memory);
    all.map(|(concern, why)| BlindSpot { concern, why }).collect()
}
