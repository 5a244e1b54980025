//! Whether a configuration file describes the kubelet that a snapshot was taken of.

use crate::base::text;
use crate::base::units::{CPU, CpuSet, MEMORY, Quantity};
use crate::model::kubelet::KubeletConfig;
use crate::model::snapshot::Snapshot;

/// The first setting that takes effect only when the kubelet starts, and that this kubelet did not start with.
pub(crate) fn not_in_effect(file: &KubeletConfig, snapshot: &Snapshot) -> Option<String> {
    let manager = |key: &str, set: &Option<String>, on: &str, is_on: bool| {
        let set = set.as_deref().filter(|set| (*set == on) != is_on)?;
        Some(format!("it has {key}: {set}, and the kubelet's manager is {}", if is_on { "on" } else { "off" }))
    };
    manager("cpuManagerPolicy", &file.cpu_manager_policy, "static", snapshot.pins_cpus())
        .or_else(|| manager("memoryManagerPolicy", &file.memory_manager_policy, "Static", snapshot.pins_memory()))
        .or_else(|| reserved_cpus(file, snapshot).filter(|_| snapshot.pins_cpus()))
        .or_else(|| reserved_memory(file, snapshot))
}

fn reserved_cpus(file: &KubeletConfig, snapshot: &Snapshot) -> Option<String> {
    let online: CpuSet = snapshot.machine.nodes.values().flat_map(|node| node.cpus.iter()).collect();
    let (kept, listed) = (&online - &snapshot.allocatable.cpus, &file.reserved_system_cpus);
    if !listed.is_empty() {
        return (*listed != kept).then(|| format!("it reserves CPUs {listed}, and the kubelet has reserved {kept}"));
    }
    let amounts = [&file.kube_reserved, &file.system_reserved].into_iter().filter_map(|list| list.get(CPU));
    let count = amounts.copied().sum::<Quantity>().value();
    (count > 0 && count != kept.len() as u64)
        .then(|| format!("it reserves {count} CPUs, and the kubelet has reserved {}", kept.len()))
}

fn reserved_memory(file: &KubeletConfig, snapshot: &Snapshot) -> Option<String> {
    file.reserved_memory.iter().find_map(|reserved| {
        let (id, wanted) = (reserved.numa_node, reserved.limits.get(MEMORY)?.value());
        let node = snapshot.machine.nodes.get(&id)?;
        let offered =
            snapshot.allocatable.memory.iter().find(|block| block.resource == MEMORY && block.nodes.contains(&id))?;
        let others = node.hugepage_bytes().map(|(_, bytes)| bytes).chain([offered.bytes]);
        let kept = others.fold(node.memory?, u64::saturating_sub);
        let [shown, real] = [wanted, kept].map(text::bytes);
        (shown != real)
            .then(|| format!("it reserves {shown} of memory on NUMA {id}, and the kubelet has reserved {real}"))
    })
}
