//! The numaplacement attributes: which zone each pinned container is on, for the scheduler's preemption.

use std::collections::BTreeMap;

use xxhash_rust::xxh64::xxh64;

use crate::base::units::NodeId;
use crate::model::kubelet::{PodName, Resources};
use crate::model::machine::Machine;

/// Printable ASCII less what JSON escapes. The first 64 letters end a number; the other 25 lead up to one.
const ALPHABET: &[u8; 89] =
    b"!#$%'()*+,-./0123456789:;=?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[]^_`abcdefghijklmnopqrstuvwxyz{|}~";

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Placement {
    pub metadata: String,
    /// By zone rank. The busiest zone and empty ones have none.
    pub vectors: BTreeMap<usize, String>,
}

/// The nodes of whatever places a container: its lowest CPU, or else its first device, or else its first memory block.
/// `None` if nothing does.
pub(super) fn deciding_nodes(held: &Resources, machine: &Machine) -> Option<Vec<NodeId>> {
    if let Some(cpu) = held.cpus.first() {
        return Some(machine.node_of_cpu(cpu).into_iter().collect());
    }
    let first_block = held.memory.iter().filter(|block| !block.nodes.is_empty()).min();
    let placed = held.device_groups().filter(|(_, _, nodes)| !nodes.is_empty());
    let first_device = placed.min_by_key(|(name, ids, _)| (*name, ids.iter().next())).map(|(_, _, nodes)| nodes);
    Some(first_device.or(first_block.map(|block| &block.nodes))?.iter().copied().collect())
}

/// `None` if a container's zone is out of range.
pub(super) fn encode<'a>(
    zone_count: usize,
    containers: impl IntoIterator<Item = (&'a PodName, &'a str, usize)>,
) -> Option<Placement> {
    let hashed = |(pod, container, zone): (&PodName, &str, usize)| {
        (xxh64([&pod.namespace, &pod.name, container].join("\0").as_bytes(), 0), zone)
    };
    let zone_by_hash: BTreeMap<u64, usize> = containers.into_iter().map(hashed).collect();
    let mut offsets = vec![Vec::new(); zone_count];
    for (offset, zone) in zone_by_hash.values().enumerate() {
        offsets.get_mut(*zone)?.push(offset);
    }
    let busiest = (0..zone_count).min_by_key(|zone| std::cmp::Reverse(offsets[*zone].len()))?;
    let gaps = |offsets: &[usize]| {
        let previous = std::iter::once(&0).chain(offsets);
        offsets.iter().zip(previous).map(|(offset, previous)| leb89(offset - previous)).collect()
    };
    let others = offsets.iter().enumerate().filter(|(zone, offsets)| *zone != busiest && !offsets.is_empty());
    Some(Placement {
        metadata: format!("npv0v001::ve=leb89::cc={}::nn={zone_count}::bn={busiest}", zone_by_hash.len()),
        vectors: others.map(|(zone, offsets)| (zone, gaps(offsets))).collect(),
    })
}

pub(super) fn leb89(number: usize) -> String {
    let mut letters = vec![ALPHABET[number % 64]];
    let mut leading = (number / 64).checked_sub(1);
    while let Some(rest) = leading {
        letters.push(ALPHABET[64 + rest % 25]);
        leading = Some(rest / 25).filter(|rest| *rest > 0);
    }
    letters.into_iter().rev().map(char::from).collect()
}
