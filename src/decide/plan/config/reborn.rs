//! A node's kubelet under another configuration, from what its object shows of the machine and the checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::NodeChange;
use crate::base::text;
use crate::base::units::{self, CPU, CpuSet, MEMORY, Quantity, is_memory};
use crate::decide::admission::{Kubelet, PODS};
use crate::decide::doctor::restart;
use crate::decide::plan::ground::Site;
use crate::model::cluster::Node;
use crate::model::kubelet::{KubeletConfig, PodLimit, TopologyPolicy};
use crate::model::machine::{Machine, NumaNode};
use crate::model::managers::{Bytes, CpuState, Gap, ManagerState, MemoryState, ZoneMemory};
use crate::model::next_start::{self, NextStart};
use crate::model::nrt::{Nrt, names};
use crate::model::rules::{Gate, Options, Rules, cpu_option};

pub(super) struct Restarted {
    /// With the pods holding what they do now.
    pub kubelet: Kubelet,
    /// With no pods and no managers, so it makes only the checks that know nothing of zones.
    pub unmanaged: Kubelet,
}

/// It notes what changes, and what the kubelet would refuse.
pub(super) fn restarted(
    site: &Site,
    config: &KubeletConfig,
    pod_limit: PodLimit,
    noted: &mut NodeChange,
) -> Result<Restarted, &'static str> {
    const COARSE: &str = "its object lacks the state that numawatch's agent adds";
    let object = site.object.as_deref().ok_or(COARSE)?;
    let mut now = object.attribute(names::MANAGERS).and_then(|text| ManagerState::decode(text).ok()).ok_or(COARSE)?;
    now.rules = site.kubelet.rules().clone();
    let layout = now.cpu.as_ref().or(now.layout.as_ref()).filter(|_| !now.gaps.contains(&Gap::Cores));
    let machine = machine(object, &now, layout);
    if (config.pins_memory() || now.memory.is_some()) && !shows_all_memory(&machine, &site.node) {
        return Err("its object leaves out memory or hugepages");
    }
    let rules = Rules { version: now.rules.version, has_app_armor: now.rules.has_app_armor, ..Rules::of(config) };
    for (culprit, reasons) in restart::refusals(&next_start(&now, &machine, config), &machine, rules.version) {
        match culprit {
            Some(file) => drop(noted.refuses_checkpoints.insert(file, reasons)),
            None => noted.refuses_file = reasons,
        }
    }
    let is_unchecked = |gate: &&String| !rules.version.is_some_and(|version| Gate::is_settable(gate, version));
    noted.unchecked_gates = config.feature_gates.keys().filter(is_unchecked).cloned().collect();

    let cpu = config.pins_cpus().then(|| -> Result<_, &str> {
        let layout = layout.ok_or("its object does not show the machine's cores")?;
        let reserved =
            restart::reserved_cpus(config, &machine).ok_or("it is not known which CPUs would be reserved")?;
        let allocatable = &restart::online(&machine) - &reserved;
        Ok(CpuState { free: &allocatable - &held_cpus(&now), allocatable, ..layout.clone() })
    });
    let memory = config.pins_memory().then(|| memory_state(&now, &machine, config));
    let next = ManagerState { rules, cpu: cpu.transpose()?, memory, ..now.clone() };
    let node = node_under(&site.node, config, pod_limit);
    noted.changes = changes((&now, &site.node), (&next, &node));
    Ok(Restarted {
        unmanaged: unmanaged(&next, node.clone()),
        kubelet: Kubelet::of_state(site.name(), next, Arc::new(node)),
    })
}

/// Devices are their manager's to count, and a running pod keeps even an unhealthy one.
fn unmanaged(state: &ManagerState, mut node: Node) -> Kubelet {
    node.status.allocatable.retain(|name, _| !state.devices.contains_key(name));
    let rules = Rules { policy: Some(TopologyPolicy::None), ..state.rules.clone() };
    let state = ManagerState { rules, zones: state.zones.clone(), ..ManagerState::default() };
    let mut kubelet = Kubelet::of_state(&node.metadata.name.clone(), state, Arc::new(node));
    kubelet.add_pods([]);
    kubelet
}

fn machine(object: &Nrt, state: &ManagerState, layout: Option<&CpuState>) -> Machine {
    let mut machine = Machine::default();
    for (rank, zone) in state.zones.iter().enumerate() {
        let mut node = NumaNode { cpus: zone.cpus.clone(), ..NumaNode::default() };
        for resource in object.zones.get(rank).iter().flat_map(|zone| &zone.resources) {
            let size = resource.name.strip_prefix("hugepages-").and_then(|size| size.parse().ok()).map(Quantity::value);
            node.hugepages.extend(size.and_then(|size| Some((size, resource.capacity.value().checked_div(size)?))));
            node.memory = node.memory.or((resource.name == MEMORY).then(|| resource.capacity.value()));
        }
        machine.nodes.insert(zone.id, node);
    }
    machine.cores = layout.map(|layout| layout.cores.to_vec()).unwrap_or_default();
    machine.sockets = (0..).zip(layout.iter().flat_map(|layout| layout.sockets.iter().cloned())).collect();
    machine
}

fn shows_all_memory(machine: &Machine, node: &Node) -> bool {
    let shows =
        |name: &String| machine.nodes.values().any(|zone| zone.hugepage_bytes().any(|(shown, _)| shown == *name));
    let mut pages =
        node.status.capacity.iter().filter(|(name, bytes)| is_memory(name) && *name != MEMORY && !bytes.is_zero());
    machine.nodes.values().all(|zone| zone.memory.is_some()) && pages.all(|(name, _)| shows(name))
}

fn held_cpus(state: &ManagerState) -> CpuSet {
    state.pods.iter().flat_map(|pod| pod.cpus.iter()).collect()
}

/// What a zone has of each kind, before any reservation. `getDefaultMachineState` in `memorymanager/policy_static.go`.
fn unreserved(zone: &NumaNode) -> Bytes {
    let mut sizes: Bytes = zone.hugepage_bytes().collect();
    let in_pages = sizes.values().fold(0, |sum: u64, bytes| sum.saturating_add(*bytes));
    sizes.insert(MEMORY.into(), zone.memory.unwrap_or(0).saturating_sub(in_pages));
    sizes
}

/// The checkpoints, as far as a change of configuration bears on them.
fn next_start(state: &ManagerState, machine: &Machine, config: &KubeletConfig) -> NextStart {
    let (held, is_strict) = (held_cpus(state), state.rules.has_cpu_option(cpu_option::STRICT_RESERVATION));
    let shared = |cpu: &CpuState| &if is_strict { cpu.allocatable.clone() } else { restart::online(machine) } - &held;
    let cpu = next_start::CpuState {
        policy_name: if state.cpu.is_some() { "static" } else { "none" }.into(),
        default_cpu_set: state.cpu.as_ref().map(shared).unwrap_or_default(),
        entries: [(String::new(), [(String::new(), held.clone())].into())].into(),
    };
    let zone_state = |((id, zone), saved): ((&_, &NumaNode), &ZoneMemory)| {
        let table = |(name, bytes): (String, u64)| {
            let total = if name == MEMORY { zone.memory.unwrap_or(0) } else { bytes };
            let system_reserved = bytes.saturating_sub(saved.allocatable.get(&name).copied().unwrap_or(0));
            (name, next_start::Table { total, system_reserved, ..Default::default() })
        };
        (
            *id,
            next_start::ZoneState {
                memory_map: unreserved(zone).into_iter().map(table).collect(),
                ..Default::default()
            },
        )
    };
    let memory = next_start::MemoryState {
        policy_name: if state.memory.is_some() { "Static" } else { "None" }.into(),
        machine_state: machine
            .nodes
            .iter()
            .zip(state.memory.iter().flat_map(|memory| &memory.zones))
            .map(zone_state)
            .collect(),
        entries: BTreeMap::new(),
    };
    // The sums are left out, so they must not be checked.
    NextStart {
        untried_config: Some(config.clone()),
        cpu: Some(cpu),
        memory: Some(memory),
        is_changing: true,
        ..Default::default()
    }
}

fn memory_state(now: &ManagerState, machine: &Machine, config: &KubeletConfig) -> MemoryState {
    let zone = |(rank, (id, zone)): (usize, (&_, &NumaNode))| {
        let mut allocatable = unreserved(zone);
        for (name, reserved) in
            config.reserved_memory.iter().filter(|each| each.numa_node == *id).flat_map(|each| &each.limits)
        {
            allocatable.entry(name.clone()).and_modify(|bytes| *bytes = bytes.saturating_sub(reserved.value()));
        }
        ZoneMemory { allocatable, ..now.memory.as_ref().map(|memory| memory.zones[rank].clone()).unwrap_or_default() }
    };
    let pages = machine.nodes.values().flat_map(NumaNode::hugepage_bytes).map(|(name, _)| name);
    MemoryState {
        zones: machine.nodes.iter().enumerate().map(zone).collect(),
        page_sizes: now.memory.as_ref().map_or_else(|| pages.collect(), |memory| memory.page_sizes.clone()),
    }
}

/// `MachineInfo` in `pkg/kubelet/nodestatus/setters.go`, 1.32 to 1.36.
fn node_under(now: &Node, config: &KubeletConfig, pod_limit: PodLimit) -> Node {
    let mut node = now.untroubled();
    let cpus = now.status.capacity.get(CPU).map_or(0, |cpus| cpus.value());
    node.status.allocatable.insert(PODS.into(), Quantity::whole(pod_limit.on(cpus)));
    let pages =
        now.status.capacity.iter().filter(|(name, _)| is_memory(name) && *name != MEMORY).map(|(_, bytes)| *bytes);
    for (resource, in_pages) in [(CPU, Quantity::ZERO), (MEMORY, pages.sum())] {
        let capacity = now.status.capacity.get(resource).copied().unwrap_or_default();
        let withheld: Quantity = config.withheld(resource, capacity).into_iter().map(|(_, amount)| amount).sum();
        node.status.allocatable.insert(resource.into(), capacity.saturating_sub(withheld + in_pages));
    }
    node
}

fn changes(now: (&ManagerState, &Node), next: (&ManagerState, &Node)) -> Vec<String> {
    let describe = |(state, node): (&ManagerState, &Node)| {
        let options =
            |options: &Options| text::join(options.iter().map(|(name, value)| format!("{name}={value}")), ",");
        let online: CpuSet = state.zones.iter().flat_map(|zone| zone.cpus.iter()).collect();
        let memory = state.memory.iter().flat_map(|memory| &memory.zones).map(|zone| zone.allocatable.get(MEMORY));
        let allocatable = |resource: &str| node.status.allocatable.get(resource).copied().unwrap_or_default();
        [
            ("policy", state.rules.policy.map_or("unknown", |policy| policy.name()).to_owned()),
            ("scope", state.rules.scope.map_or("unknown", |scope| scope.name()).into()),
            ("topology options", options(&state.rules.topology_options)),
            ("CPU manager", if state.cpu.is_some() { "on" } else { "off" }.into()),
            ("CPU options", options(&state.rules.cpu_options)),
            (
                "reserved CPUs",
                state.cpu.as_ref().map(|cpu| (&online - &cpu.allocatable).to_string()).unwrap_or_default(),
            ),
            ("memory manager", if state.memory.is_some() { "on" } else { "off" }.into()),
            ("memory to pin", text::join(memory.flatten().map(|bytes| units::amount(MEMORY, *bytes)), "+")),
            ("allocatable CPU", allocatable(CPU).to_string()),
            ("allocatable memory", units::amount(MEMORY, allocatable(MEMORY).value())),
            ("most pods", allocatable(PODS).to_string()),
        ]
    };
    let shown = |value: String| if value.is_empty() { "none".into() } else { value };
    let differing = describe(now).into_iter().zip(describe(next)).filter(|(now, next)| now != next);
    differing.map(|((what, now), (_, next))| format!("{what} from {} to {}", shown(now), shown(next))).collect()
}
