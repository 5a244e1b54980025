//! How pinned memory is split over zones. A block that spans zones has no split of its own: the memory manager keeps
//! only a tally for each zone, and both charges and credits the lowest zone first.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Holder, Standing};
use crate::model::kubelet::{Checkpoints, MemoryBlock};
use crate::model::managers::{Block, Bytes, ZoneMemory};
use crate::model::snapshot::Snapshot;
use crate::model::zone::Mask;

/// The memory manager's books. Zones go by rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tallies {
    kinds: Arc<[String]>,
    /// For each kind in turn, a row of zones.
    allocatable: Arc<[u64]>,
    held: Vec<u64>,
    uses: Vec<Use>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Use {
    blocks: usize,
    group: Mask,
}

impl Tallies {
    /// `blocks` are those whose bytes the zones already hold. They give a zone its group if it comes without one.
    pub(crate) fn new<'a>(zones: &[ZoneMemory], blocks: impl IntoIterator<Item = &'a Block>) -> Self {
        let kinds: BTreeSet<&String> = zones.iter().flat_map(|zone| zone.allocatable.keys()).collect();
        let rows = |column: fn(&ZoneMemory) -> &Bytes| {
            kinds
                .iter()
                .flat_map(move |kind| zones.iter().map(move |zone| column(zone).get(*kind).copied().unwrap_or(0)))
        };
        let mut tallies = Self {
            allocatable: rows(|zone| &zone.allocatable).collect(),
            held: rows(|zone| &zone.held).collect(),
            kinds: kinds.iter().copied().cloned().collect(),
            uses: vec![Use::default(); zones.len()],
        };
        // A block on one zone can follow a wider one there, and never the reverse.
        let mut masks: Vec<Mask> = blocks.into_iter().map(|block| block.zones).collect();
        masks.sort_unstable_by_key(|mask| (Reverse(mask.len()), *mask));
        masks.into_iter().for_each(|mask| tallies.count(mask));
        for (used, zone) in
            tallies.uses.iter_mut().zip(zones).filter(|(used, zone)| used.blocks > 0 && !zone.group.is_empty())
        {
            used.group = zone.group;
        }
        tallies
    }

    pub(crate) fn zones(&self) -> Mask {
        Mask::first(self.uses.len())
    }

    pub(crate) fn allocatable(&self, kind: &str, zone: usize) -> u64 {
        self.cell(kind, zone).map_or(0, |cell| self.allocatable[cell])
    }

    pub(crate) fn held(&self, kind: &str, zone: usize) -> u64 {
        self.cell(kind, zone).map_or(0, |cell| self.held[cell])
    }

    pub(crate) fn free(&self, kind: &str, zone: usize) -> u64 {
        self.cell(kind, zone).map_or(0, |cell| self.allocatable[cell].saturating_sub(self.held[cell]))
    }

    /// The zones of the last block put here. Empty without blocks.
    pub(crate) fn group(&self, zone: usize) -> Mask {
        self.uses[zone].group
    }

    /// Puts a block, of which `bytes` are new. `updateMachineState` in cm/memorymanager/policy_static.go, 1.32 to 1.36.
    pub(crate) fn charge(&mut self, block: &Block, mut bytes: u64) {
        for zone in block.zones.iter() {
            let charged = bytes.min(self.free(&block.resource, zone));
            if let Some(cell) = self.cell(&block.resource, zone) {
                self.held[cell] += charged;
                bytes -= charged;
            }
        }
        self.count(block.zones);
    }

    /// Credits the lowest zone first, whichever was charged, so it does not undo `charge`.
    /// `RemoveContainer` in cm/memorymanager/policy_static.go, 1.32 to 1.36.
    pub(crate) fn release(&mut self, block: &Block) {
        let mut bytes = block.bytes;
        for zone in block.zones.iter() {
            if let Some(cell) = self.cell(&block.resource, zone) {
                let credited = bytes.min(self.held[cell]);
                self.held[cell] -= credited;
                bytes -= credited;
            }
            let used = &mut self.uses[zone];
            *used = if used.blocks > 1 { Use { blocks: used.blocks - 1, ..*used } } else { Use::default() };
        }
    }

    /// Says whether the result is sure. The kubelet frees in no set order, which matters only where a block on one
    /// zone has broken into a group. Each zone then keeps the larger tally.
    pub(crate) fn release_all(&mut self, blocks: &[Block]) -> bool {
        let mut blocks = Vec::from_iter(blocks);
        blocks.sort_by_key(|block| block.zones.len());
        let mut widest_first = self.clone();
        blocks.iter().for_each(|block| self.release(block));
        blocks.iter().rev().for_each(|block| widest_first.release(block));
        let is_sure = self.held == widest_first.held;
        self.held.iter_mut().zip(widest_first.held).for_each(|(held, other)| *held = other.max(*held));
        is_sure
    }

    pub(super) fn to_zones(&self) -> Vec<ZoneMemory> {
        let column = |zone: usize, amount: fn(&Self, &str, usize) -> u64| -> Bytes {
            let amounts = self.kinds.iter().map(|kind| (kind, amount(self, kind, zone)));
            amounts.filter(|(_, bytes)| *bytes > 0).map(|(kind, bytes)| (kind.clone(), bytes)).collect()
        };
        let zone = |zone| ZoneMemory {
            allocatable: column(zone, Self::allocatable),
            held: column(zone, Self::held),
            group: self.group(zone),
        };
        self.zones().iter().map(zone).collect()
    }

    fn count(&mut self, zones: Mask) {
        zones.iter().for_each(|zone| self.uses[zone] = Use { blocks: self.uses[zone].blocks + 1, group: zones });
    }

    fn cell(&self, kind: &str, zone: usize) -> Option<usize> {
        let row = self.kinds.iter().position(|known| known == kind).filter(|_| zone < self.uses.len())?;
        Some(row * self.uses.len() + zone)
    }
}

/// Pinned memory as the kubelet will have it at its next admission, once it has freed what dead pods hold.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Memory {
    pub tallies: Tallies,
    pub source: Source,
    /// Those that are counted.
    blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Checkpoint,
    /// The checkpoint, where the order of freeing decides.
    CheckpointAtWorst,
    /// The live blocks alone, each put on the lowest of its zones first.
    Blocks,
}

impl Memory {
    /// `idle` has each zone's allocatable, and `counted` the blocks of those live `holders` that use anything up.
    pub(super) fn of(
        snapshot: &Snapshot,
        mut idle: Vec<ZoneMemory>,
        holders: &[Holder],
        counted: &[MemoryBlock],
    ) -> Self {
        let blocks = ranked(snapshot, counted);
        let Some((checkpoints, recorded)) = matching_checkpoint(snapshot, holders) else {
            let mut tallies = Tallies::new(&idle, []);
            // A block on one zone can lie nowhere else, so those are charged first.
            blocks.iter().for_each(|block| tallies.charge(block, block.bytes));
            idle = tallies.to_zones().into_iter().map(|zone| ZoneMemory { group: Mask::EMPTY, ..zone }).collect();
            return Self { tallies: Tallies::new(&idle, &blocks), source: Source::Blocks, blocks };
        };
        for (zone, id) in idle.iter_mut().zip(snapshot.machine.nodes.keys()) {
            zone.held = checkpoints.memory_held.get(id).cloned().unwrap_or_default();
            zone.group = snapshot.machine.mask(checkpoints.memory_groups.get(id).into_iter().flatten());
        }
        let mut tallies = Tallies::new(&idle, &recorded);
        let mut kept = blocks.iter().peekable();
        let freed: Vec<Block> = recorded.into_iter().filter(|block| kept.next_if_eq(&block).is_none()).collect();
        let source = if tallies.release_all(&freed) { Source::Checkpoint } else { Source::CheckpointAtWorst };
        Self { tallies, source, blocks }
    }

    pub(crate) fn spans_zones(&self) -> bool {
        self.blocks.iter().any(|block| block.zones.len() > 1)
    }

    /// A block's bytes in each of its zones, by rank: in proportion to what all blocks that span zones hold there.
    pub(super) fn shares(&self, block: &Block) -> impl Iterator<Item = (usize, u64)> {
        let shared = |zone: usize| {
            let alone =
                self.blocks.iter().filter(|other| other.zones == Mask::only(zone) && other.resource == block.resource);
            u128::from(
                alone.fold(self.tallies.held(&block.resource, zone), |rest, other| rest.saturating_sub(other.bytes)),
            )
        };
        let weight = move |zone| if block.zones.len() == 1 { 1 } else { shared(zone) };
        let whole: u128 = block.zones.iter().map(weight).sum();
        block.zones.iter().map(move |zone| {
            let even = block.bytes / block.zones.len() as u64;
            (zone, (u128::from(block.bytes) * weight(zone)).checked_div(whole).map_or(even, |share| share as u64))
        })
    }
}

/// The checkpoint and all its blocks, if it agrees with `List` on the live pods and was not caught between two steps.
fn matching_checkpoint<'a>(snapshot: &'a Snapshot, holders: &[Holder]) -> Option<(&'a Checkpoints, Vec<Block>)> {
    let checkpoints = snapshot.checkpoints.as_deref().filter(|checkpoints| !checkpoints.memory_held.is_empty())?;
    let agrees = |holder: &Holder| {
        let entries = holder.uid().and_then(|uid| checkpoints.pods.get(uid)).into_iter().flat_map(|pod| pod.values());
        let held = holder.containers.iter().flat_map(|holding| &holding.resources.memory);
        holder.pod_level.memory.is_empty()
            && ranked(snapshot, held) == ranked(snapshot, entries.flat_map(|each| &each.memory))
    };
    let entries = checkpoints.pods.values().flat_map(|pod| pod.values());
    let recorded = ranked(snapshot, entries.flat_map(|each| &each.memory));
    // A tally can exceed its blocks for good: a credit that finds the lowest zone empty is lost.
    let tallied: u128 = checkpoints.memory_held.values().flat_map(Bytes::values).map(|bytes| u128::from(*bytes)).sum();
    let is_whole = tallied >= recorded.iter().map(|block| u128::from(block.bytes)).sum();
    // Freeing does not undo charging, so a pod that is half admitted cannot be taken out of a group's tallies.
    let is_joining_a_group = |holder: &Holder| {
        holder.standing == Standing::Admitting && holder.total().memory.iter().any(|block| block.nodes.len() > 1)
    };
    let is_settled =
        holders.iter().all(|holder| if holder.is_live() { agrees(holder) } else { !is_joining_a_group(holder) });
    (is_whole && is_settled).then_some((checkpoints, recorded))
}

/// The narrowest first. A block that later containers have taken over whole changes nothing, and is left out.
pub(super) fn ranked<'a>(snapshot: &Snapshot, blocks: impl IntoIterator<Item = &'a MemoryBlock>) -> Vec<Block> {
    let block = |block: &MemoryBlock| Block {
        resource: block.resource.clone(),
        zones: snapshot.machine.mask(&block.nodes),
        bytes: block.bytes,
    };
    let mut blocks: Vec<Block> = blocks.into_iter().filter(|block| block.bytes > 0).map(block).collect();
    blocks.sort_unstable_by(|a, b| (a.zones.len(), a).cmp(&(b.zones.len(), b)));
    blocks
}
