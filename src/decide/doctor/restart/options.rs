//! What the managers demand of their policies' names and options.
//!
//! `policy_options.go` in `pkg/kubelet/cm/{cpu,topology}manager`, 1.32 to 1.36.

use crate::model::kubelet::{KubeletConfig, TopologyPolicy};
use crate::model::machine::Machine;
use crate::model::rules::cpu_option::{ACROSS_CORES, ACROSS_NUMA, BY_CACHE, BY_SOCKET, FULL_CORES, STRICT_RESERVATION};
use crate::model::rules::{MAX_NUMA_NODES, PREFER_CLOSEST, Rules, Version, parse_bool};

/// Each with the releases in which it became beta and stable.
const CPU_OPTIONS: [(&str, &[u16]); 6] = [
    (FULL_CORES, &[23, 33]),
    (STRICT_RESERVATION, &[33, 35]),
    (BY_CACHE, &[34, 36]),
    (ACROSS_NUMA, &[33]),
    (BY_SOCKET, &[]),
    (ACROSS_CORES, &[]),
];
const TOPOLOGY_OPTIONS: [(&str, &[u16]); 2] = [(PREFER_CLOSEST, &[28, 32]), (MAX_NUMA_NODES, &[31, 35])];
const EXCLUSIVE: [[&str; 2]; 4] =
    [[FULL_CORES, ACROSS_CORES], [ACROSS_NUMA, ACROSS_CORES], [BY_CACHE, ACROSS_CORES], [BY_CACHE, ACROSS_NUMA]];

pub(super) fn faults(config: &KubeletConfig, machine: &Machine, version: Option<Version>) -> Vec<String> {
    let (rules, mut found) = (Rules::of(config), Vec::new());
    let policies = [
        ("cpuManagerPolicy", &config.cpu_manager_policy, ["none", "static"]),
        ("memoryManagerPolicy", &config.memory_manager_policy, ["None", "Static"]),
    ];
    for (key, policy, [off, on]) in policies {
        let unknown = policy.as_ref().filter(|policy| *policy != off && *policy != on);
        found.extend(unknown.map(|policy| format!("{key} is {policy}, and must be {off} or {on}")));
    }
    if !config.pins_cpus() && !rules.cpu_options.is_empty() {
        found.push("cpuManagerPolicyOptions need cpuManagerPolicy: static".into());
    }
    let aligns = config.topology_manager_policy != Some(TopologyPolicy::None);
    let of_cpus = rules.cpu_options.iter().map(|option| ("CPUManager", &CPU_OPTIONS[..], option));
    let of_topology = rules.topology_options.iter().map(|option| ("TopologyManager", &TOPOLOGY_OPTIONS[..], option));
    for (manager, known, (name, value)) in of_cpus.chain(of_topology.filter(|_| aligns)) {
        found.extend(match known.iter().find(|(known, _)| known == name) {
            None => (version <= Some(Version::NEWEST)).then(|| format!("there is no option {name}")),
            Some(_) if !takes(name, value) => Some(format!("{name} does not take the value {value:?}")),
            Some((_, stages)) => version
                .and_then(|version| missing_gate(config, manager, stages, version))
                .map(|gate| format!("{name} needs the feature gate {gate}")),
        });
    }
    let clashes = EXCLUSIVE.iter().filter(|pair| pair.iter().all(|name| rules.has_cpu_option(name)));
    found.extend(clashes.map(|[one, other]| format!("{one} and {other} exclude each other")));
    if rules.has_cpu_option(BY_SOCKET) {
        let is_single = config.topology_manager_policy == Some(TopologyPolicy::SingleNumaNode);
        found.extend(is_single.then(|| format!("{BY_SOCKET} and single-numa-node exclude each other")));
        found.extend(
            (machine.sockets.len() > machine.nodes.len()).then(|| format!("{BY_SOCKET} needs a zone a socket")),
        );
    }
    found
}

fn takes(option: &str, value: &str) -> bool {
    if option == MAX_NUMA_NODES {
        value.parse::<i64>().is_ok_and(|most| most >= 8)
    } else {
        parse_bool(value).is_some()
    }
}

fn missing_gate(config: &KubeletConfig, manager: &str, stages: &[u16], version: Version) -> Option<String> {
    let reached = stages.iter().filter(|since| **since <= version.0).count();
    let (stage, is_on_by_default) = *[("Alpha", false), ("Beta", true)].get(reached)?;
    let gate = format!("{manager}Policy{stage}Options");
    let given = config.feature_gates.get(&gate).or(config.feature_gates.get(&format!("All{stage}")));
    (!given.copied().unwrap_or(is_on_by_default) && version <= Version::NEWEST).then_some(gate)
}
