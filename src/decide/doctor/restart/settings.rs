//! What the kubelet demands of its configuration on this machine, whatever its checkpoints say.
//!
//! `getReservedCPUs` in `cmd/kubelet/app/server.go`, and each manager's `NewManager`, 1.32 to 1.36.

use super::{Obstacle, cpu};
use crate::base::units::{CpuSet, MEMORY, Quantity};
use crate::model::kubelet::{KubeletConfig, TopologyPolicy};
use crate::model::machine::Machine;

pub(super) fn online(machine: &Machine) -> CpuSet {
    machine.nodes.values().flat_map(|node| node.cpus.iter()).collect()
}

pub(super) fn obstacles(
    machine: &Machine,
    untried: Option<&KubeletConfig>,
    running: Option<&KubeletConfig>,
) -> Vec<Obstacle> {
    let Some(config) = untried.or(running) else { return Vec::new() };
    let pins_memory = config.memory_manager_policy.as_deref() == Some("Static");
    let mut found = Vec::new();
    let offline = &config.reserved_system_cpus - &online(machine);
    if !offline.is_empty() {
        found.push(Obstacle::sure(format!("reservedSystemCPUs has {offline}, which are not online")));
    }
    let reserving = config.reserved_memory.iter().map(|reserved| reserved.numa_node);
    for id in reserving.filter(|id| pins_memory && !machine.nodes.contains_key(id)) {
        found.push(Obstacle::sure(format!("reservedMemory names NUMA {id}, which this machine lacks")));
    }
    let (zones, most) = (machine.nodes.len(), config.max_numa_nodes());
    if config.topology_manager_policy != TopologyPolicy::None && zones > most as usize {
        found.push(Obstacle::sure(format!("the machine has {zones} zones and max-allowable-numa-nodes is {most}")));
    }
    if untried.is_some() {
        if config.cpu_manager_policy.as_deref() == Some("static")
            && cpu::reserved(config, machine) == Some(CpuSet::default())
        {
            found.push(Obstacle { what: "the static CPU policy needs reserved CPUs".into(), is_doubtful: true });
        }
        found.extend(unequal_reservations(config).filter(|_| pins_memory));
    }
    found
}

/// `validateReservedMemory` in `pkg/kubelet/cm/memorymanager/memory_manager.go`. A threshold in percent is not judged.
fn unequal_reservations(config: &KubeletConfig) -> Option<Obstacle> {
    let threshold = config.eviction_hard.get("memory.available").map(|text| text.parse::<Quantity>());
    let threshold = threshold.transpose().ok()?.unwrap_or_default();
    let sum =
        |amounts: &mut dyn Iterator<Item = &Quantity>| amounts.fold(0u64, |sum, each| sum.saturating_add(each.value()));
    let held_back = [config.kube_reserved.get(MEMORY), config.system_reserved.get(MEMORY)];
    let needed = sum(&mut held_back.into_iter().flatten().chain([&threshold]));
    let reserved = sum(&mut config.reserved_memory.iter().filter_map(|each| each.limits.get(MEMORY)));
    let [is, must_be] = [reserved, needed].map(|bytes| Quantity::whole(bytes).binary());
    (reserved != needed).then(|| Obstacle {
        what: format!("reservedMemory adds up to {is} and must equal the {must_be} of kubeReserved, systemReserved and evictionHard"),
        is_doubtful: config.reserved_memory.is_empty() || held_back == [None, None],
    })
}
