//! `validateState` in `pkg/kubelet/cm/memorymanager/policy_static.go`, 1.32 to 1.36.

use std::collections::{BTreeMap, BTreeSet};

use super::{Obstacle, changed_policy};
use crate::base::text;
use crate::base::units::{MEMORY, NodeId, hugepages_name};
use crate::model::kubelet::KubeletConfig;
use crate::model::machine::{Machine, NumaNode};
use crate::model::next_start::{Block, MemoryState, ZoneState};

pub(super) fn obstacles(
    state: &MemoryState,
    machine: &Machine,
    untried: Option<&KubeletConfig>,
    is_settled: bool,
) -> Vec<Obstacle> {
    let policy = untried.and_then(|config| {
        changed_policy("memoryManagerPolicy", config.memory_manager_policy.as_deref(), "None", &state.policy_name)
    });
    let untried = untried.filter(|_| policy.is_none());
    let mut found = Vec::from_iter(policy);
    let saved = &state.machine_state;
    if state.policy_name != "Static" || saved.is_empty() {
        return found;
    }
    if !saved.keys().eq(machine.nodes.keys()) {
        let [was, is] = [text::join(saved.keys(), ","), text::join(machine.nodes.keys(), ",")];
        found.push(Obstacle::sure(format!("it has NUMA {was} and the machine has NUMA {is}")));
        return found;
    }
    for ((&id, zone), node) in saved.iter().zip(machine.nodes.values()) {
        found.extend(changed_sizes(id, zone, node));
        found.extend(untried.into_iter().flat_map(|config| changed_reservations(id, zone, config)));
        found.extend(miscount(id, zone, state).filter(|_| is_settled));
    }
    found
}

/// One byte is enough, and a zone's `MemTotal` often moves by some megabytes in a reboot.
fn changed_sizes(id: NodeId, zone: &ZoneState, node: &NumaNode) -> Vec<Obstacle> {
    let pools = node.hugepages.iter().map(|(size, pages)| (hugepages_name(*size), size.saturating_mul(*pages)));
    let sizes: BTreeMap<String, u64> = pools.chain(node.memory.map(|bytes| (MEMORY.to_owned(), bytes))).collect();
    let changed = |resource: &String| {
        let (was, is) = (zone.memory_map.get(resource).map(|table| table.total), sizes.get(resource).copied());
        let change = match (was, is) {
            (Some(was), Some(is)) if was != is => {
                let (direction, by) = (if is > was { "more" } else { "less" }, text::bytes(is.abs_diff(was)));
                format!("has {by} {direction} {resource} than the {} in it", text::bytes(was))
            }
            (None, Some(_)) => format!("has {resource}, a page size that is not in it"),
            (Some(_), None) if resource != MEMORY && !node.hugepages.is_empty() => format!("no longer has {resource}"),
            _ => return None,
        };
        Some(Obstacle::sure(format!("NUMA {id} {change}")))
    };
    sizes.keys().chain(zone.memory_map.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(changed).collect()
}

fn changed_reservations(id: NodeId, zone: &ZoneState, config: &KubeletConfig) -> impl Iterator<Item = Obstacle> {
    let limits = config.reserved_memory.iter().find(|each| each.numa_node == id).map(|each| &each.limits);
    zone.memory_map.iter().filter_map(move |(resource, table)| {
        let configured = limits.and_then(|limits| limits.get(resource)).map_or(0, |amount| amount.value());
        let [was, is] = [table.system_reserved, configured].map(text::bytes);
        (configured != table.system_reserved).then(|| Obstacle {
            what: format!("it reserves {was} of {resource} on NUMA {id} and reservedMemory now has {is}"),
            is_doubtful: config.reserved_memory.is_empty(),
        })
    })
}

/// The zones' tallies and the pods' blocks are saved one after the other, and a kubelet may be stopped in between.
fn miscount(id: NodeId, zone: &ZoneState, state: &MemoryState) -> Option<Obstacle> {
    let all = state.entries.values().flat_map(|pod| pod.values()).flatten();
    let blocks: Vec<&Block> = all.filter(|block| block.numa_affinity.contains(&id)).collect();
    if blocks.iter().any(|block| block.numa_affinity != zone.cells) {
        return Some(Obstacle::sure(format!("the pods on NUMA {id} are pinned to different groups of zones")));
    }
    let adds_up = |resource: &String| {
        let tables = zone.cells.iter().filter_map(|cell| state.machine_state.get(cell)?.memory_map.get(resource));
        let of_resource = blocks.iter().filter(|block| block.r#type == *resource);
        tables.map(|table| u128::from(table.reserved)).sum::<u128>()
            == of_resource.map(|block| u128::from(block.size)).sum()
    };
    let is_sound =
        usize::try_from(zone.number_of_assignments) == Ok(blocks.len()) && zone.memory_map.keys().all(adds_up);
    (!is_sound).then(|| Obstacle::sure(format!("its tally of NUMA {id} is not what its pods hold")))
}
