//! What the kubelet demands of its configuration on this machine, whatever its checkpoints say.
//!
//! `getReservedCPUs` in `cmd/kubelet/app/server.go`, and each manager's `NewManager`, 1.32 to 1.36.

use std::collections::BTreeSet;

use super::{Obstacle, cpu, options, thresholds};
use crate::base::units::{CPU, CpuSet, MEMORY, Quantity, is_memory};
use crate::model::kubelet::{KubeletConfig, ReservedMemory, TopologyPolicy};
use crate::model::machine::Machine;
use crate::model::rules::Version;

const RESERVABLE: [&str; 4] = [CPU, MEMORY, "ephemeral-storage", "pid"];

pub(crate) fn online(machine: &Machine) -> CpuSet {
    machine.nodes.values().flat_map(|node| node.cpus.iter()).collect()
}

pub(super) fn obstacles(
    machine: &Machine,
    untried: Option<&KubeletConfig>,
    running: Option<&KubeletConfig>,
    version: Option<Version>,
) -> Vec<Obstacle> {
    let Some(config) = untried.or(running) else { return Vec::new() };
    let pins_memory = config.pins_memory();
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
    if config.topology_manager_policy != Some(TopologyPolicy::None) && zones > most as usize {
        found.push(Obstacle::sure(format!("the machine has {zones} zones and max-allowable-numa-nodes is {most}")));
    }
    if untried.is_some() {
        found.extend(thresholds::obstacles(config));
        if config.pins_cpus() && cpu::reserved(config, machine) == Some(CpuSet::default()) {
            found.push(Obstacle { what: "the static CPU policy needs reserved CPUs".into(), is_doubtful: true });
        }
        let faults = options::faults(config, machine, version).into_iter();
        found.extend(faults.map(|what| Obstacle { what, is_doubtful: config.cpu_manager_policy.is_none() }));
        found.extend(refused_reservations(config).into_iter().map(Obstacle::sure));
        found.extend(unequal_reservations(config, machine).filter(|_| pins_memory));
    }
    found
}

/// `parseResourceList` in `cmd/kubelet/app/server.go`, and `validateReservedMemoryConfiguration`.
fn refused_reservations(config: &KubeletConfig) -> Vec<String> {
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    for (key, list) in [("kubeReserved", &config.kube_reserved), ("systemReserved", &config.system_reserved)] {
        let refused = list.keys().filter(|name| !RESERVABLE.contains(&name.as_str()));
        found.extend(refused.map(|name| format!("{key} cannot reserve {name}")));
    }
    for ReservedMemory { numa_node, limits } in &config.reserved_memory {
        for (name, amount) in limits {
            found.push(match name {
                _ if amount.is_zero() => format!("reservedMemory may not have 0 {name}, as for NUMA {numa_node}"),
                _ if !seen.insert((numa_node, name)) => format!("reservedMemory has {name} twice for NUMA {numa_node}"),
                // Hugepages would have to equal those of the two lists above, which take none.
                _ if !is_memory(name) || name != MEMORY && config.pins_memory() => {
                    format!("reservedMemory cannot reserve {name}")
                }
                _ => continue,
            });
        }
    }
    found
}

/// `validateReservedMemory` in `pkg/kubelet/cm/memorymanager/memory_manager.go`.
fn unequal_reservations(config: &KubeletConfig, machine: &Machine) -> Option<Obstacle> {
    let capacity = machine.nodes.values().map(|node| node.memory.map(Quantity::whole)).sum::<Option<Quantity>>()?;
    let needed = config.withheld(MEMORY, capacity).into_iter().map(|(_, amount)| amount).sum::<Quantity>().value();
    let reserved =
        config.reserved_memory.iter().filter_map(|each| each.limits.get(MEMORY).copied()).sum::<Quantity>().value();
    let held_back = [config.kube_reserved.get(MEMORY), config.system_reserved.get(MEMORY)];
    // A threshold in percent is of the machine's memory, which need not be the sum of its zones' to the byte.
    let is_exact = !config.eviction_hard.get("memory.available").is_some_and(|threshold| threshold.ends_with('%'));
    let [is, must_be] = [reserved, needed].map(|bytes| Quantity::whole(bytes).binary());
    (reserved.abs_diff(needed) > if is_exact { 0 } else { needed / 50 }).then(|| Obstacle {
        what: format!("reservedMemory adds up to {is} and must equal the {must_be} of kubeReserved, systemReserved and evictionHard"),
        is_doubtful: config.reserved_memory.is_empty() || held_back == [None, None],
    })
}
