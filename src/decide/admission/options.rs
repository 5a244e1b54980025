//! What the kubelet's policy and options mean for one machine.

use super::Unknown;
use super::cpu::{CpuLayout, Picker};
use super::kubelet::{BlindSpot, Concern};
use crate::base::units::CpuSet;
use crate::model::kubelet::{Manager, TopologyPolicy};
use crate::model::managers::{CpuState, ManagerState};
use crate::model::rules::{Rules, cpu_option};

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
        caches: cpu.l3.clone(),
        picker: picker(&state.rules),
        aligns_by_socket: state.rules.has_cpu_option(cpu_option::BY_SOCKET),
        whole_cores_outside: state.rules.has_cpu_option(cpu_option::FULL_CORES).then(reserved_cores),
    }
}

/// `takeByTopology` in pkg/kubelet/cm/cpumanager/policy_static.go, and `takePartialUncore` in cpu_assignment.go.
fn picker(rules: &Rules) -> Picker {
    let pickers = [
        (cpu_option::ACROSS_NUMA, Picker::AcrossNuma),
        (cpu_option::ACROSS_CORES, Picker::AcrossCores),
        (cpu_option::BY_CACHE, Picker::ByCache { splits_cores: rules.is_at_least(34) }),
    ];
    pickers.into_iter().find_map(|(option, picker)| rules.has_cpu_option(option).then_some(picker)).unwrap_or_default()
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
    let lacks_caches = rules.has_cpu_option(cpu_option::BY_CACHE) && state.cpu.iter().any(|cpu| cpu.l3.is_empty());
    let of_cpus = rules.unmodelled_cpu_option().map(|name| option("CPU manager", name));
    let of_cpus =
        of_cpus.or(lacks_caches.then_some(Unknown::NoCacheIds)).map(|why| (Concern::Manager(Manager::Cpu), why));
    let of_memory =
        state.memory.as_ref().map(|memory| (Concern::OtherPageSizes(memory.page_sizes.clone()), Unknown::PageSize));
    let of_scope = (aligns && rules.scope.is_none()).then_some((Concern::SeveralContainers, Unknown::NoPolicy));
    // One device with a zone, even an unhealthy one, makes the kubelet align them all: `deviceHasTopologyAlignment`.
    let of_devices = state.devices.iter().filter(|(_, devices)| {
        let seem_zoneless = !devices.places.is_empty() && devices.places.iter().all(|at| at.zones.is_none());
        aligns && seem_zoneless && devices.unhealthy > 0
    });
    let all = of_topology
        .into_iter()
        .flatten()
        .map(|why| (Concern::AnyResource, why))
        .chain(of_scope)
        .chain(of_cpus)
        .chain(of_memory)
        .chain(of_devices.map(|(name, _)| (Concern::Resource(name.clone()), Unknown::UnhealthyDevices(name.clone()))));
    all.map(|(concern, why)| BlindSpot { concern, why }).collect()
}
