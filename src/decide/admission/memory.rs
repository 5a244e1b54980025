//! The static memory manager: cm/memorymanager/policy_static.go, the same in 1.32 to 1.36.

use std::sync::Arc;

use super::hints::{Affinity, Hints};
use super::search::{Need, OverBudget, Search};
use crate::decide::ledger::Tallies;
use crate::model::managers::{Block, Bytes, CountedPod, MemoryState};
use crate::model::zone::Mask;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MemoryStock {
    pub tallies: Tallies,
    /// The blocks of this pod's init containers, each cut by what later containers have taken over.
    reusable: Vec<Block>,
    /// The same of earlier pods that have not started yet, by UID.
    pub lent: Vec<(Option<Arc<str>>, Block)>,
    /// What has been released since the last admission, when the kubelet will free it all in no set order.
    released: Vec<Block>,
}

impl MemoryStock {
    pub fn new(state: &MemoryState, pods: &[CountedPod]) -> Self {
        let blocks = pods.iter().flat_map(|pod| pod.memory.iter().chain(&pod.init_memory));
        let lent = pods.iter().flat_map(|pod| pod.init_memory.iter().map(|block| (pod.uid.clone(), block.clone())));
        Self { tallies: Tallies::new(&state.zones, blocks), lent: lent.collect(), ..Self::default() }
    }

    /// `calculateHints`
    pub fn hints(&self, request: &Bytes, search: Search) -> Result<Hints, OverBudget> {
        let all = self.tallies.zones();
        let needs = |supply: fn(&Tallies, &str, usize) -> u64| -> Vec<Need> {
            let need = |(name, bytes): (&String, &u64)| {
                Need::per_zone(all.iter().map(|zone| supply(&self.tallies, name, zone)), *bytes)
            };
            request.iter().map(need).collect()
        };
        let totals = needs(Tallies::allocatable);
        let mut groups = self.groups();
        groups.retain(|&group| {
            self.is_intact(group)
                && totals.iter().all(|total| total.is_met_by(group))
                && request.iter().all(|(name, bytes)| self.available(name, group) >= *bytes)
        });
        Ok(Hints {
            by_socket: None,
            resources: request.keys().cloned().collect(),
            open: all.iter().filter(|zone| self.tallies.group(*zone).is_empty()).collect(),
            needs: needs(Tallies::free),
            groups,
            width: Hints::width_for(&totals, all, search)?,
        })
    }

    /// The zones for a container's blocks: the affinity's if they have room, else the narrowest that include them.
    /// `Allocate`, with `getDefaultHint` and `extendTopologyManagerHint`.
    pub fn choose(&self, request: &Bytes, mut affinity: Affinity, search: Search) -> Result<Option<Mask>, OverBudget> {
        let has_room = |mask| request.iter().all(|(name, bytes)| self.free(name, mask) >= *bytes);
        if !affinity.mask.is_some_and(has_room) {
            let hints = self.hints(request, search)?;
            let Some(mask) = hints.narrowest_around(affinity.mask.unwrap_or_default(), search)? else {
                return Ok(None);
            };
            if affinity.preferred && mask.len() != hints.width {
                return Ok(None);
            }
            affinity.mask = Some(mask);
        }
        // `isAffinityViolatingNUMAAllocations` lets one zone pass even if it is in a wider group.
        Ok(affinity.mask.filter(|mask| mask.len() == 1 || self.is_intact(*mask)))
    }

    /// Charges what init containers cannot pass on. `Allocate`, with `updateInitContainersMemoryBlocks`.
    pub fn take(&mut self, block: &Block, is_lent: bool) {
        let mut new = block.bytes;
        for earlier in self
            .reusable
            .iter_mut()
            .filter(|earlier| earlier.zones == block.zones && earlier.resource == block.resource)
        {
            let passed_on = new.min(earlier.bytes);
            earlier.bytes -= passed_on;
            new -= passed_on;
        }
        self.tallies.charge(block, new);
        if is_lent {
            self.reusable.push(block.clone());
        }
    }

    /// No later pod can reuse this one's blocks.
    pub fn once_admitted(&mut self, uid: &Arc<str>) {
        self.released.clear();
        for block in std::mem::take(&mut self.reusable) {
            match block.bytes {
                0 => self.tallies.release(&block),
                _ => self.lent.push((Some(uid.clone()), block)),
            }
        }
    }

    /// What `AddContainer` in memory_manager.go frees once a pod's init containers have run.
    pub fn give_back(&mut self, uid: &str) {
        self.lent_to(uid).iter().for_each(|block| self.tallies.release(block));
    }

    /// Frees a pod's blocks, and says whether the result is sure. `removeStaleState` in memory_manager.go.
    pub fn release(&mut self, uid: &str, lasting: &[Block]) -> bool {
        let blocks = [&self.lent_to(uid), lasting].concat();
        let overlaps =
            |a: &Block, b: &Block| a.resource == b.resource && a.zones != b.zones && a.zones.touches(b.zones);
        let is_alone = !blocks.iter().any(|block| self.released.iter().any(|earlier| overlaps(block, earlier)));
        let is_sure = self.tallies.release_all(&blocks);
        self.released.extend(blocks);
        is_sure && is_alone
    }

    fn lent_to(&mut self, uid: &str) -> Vec<Block> {
        self.lent.extract_if(.., |(holder, _)| holder.as_deref() == Some(uid)).map(|(_, block)| block).collect()
    }

    pub fn free(&self, resource: &str, mask: Mask) -> u64 {
        mask.iter().fold(0, |sum, zone| sum.saturating_add(self.tallies.free(resource, zone)))
    }

    /// What is free, and what this pod's init containers can pass on in exactly these zones.
    pub fn available(&self, resource: &str, mask: Mask) -> u64 {
        let blocks = self.reusable.iter().filter(|block| block.zones == mask && block.resource == resource);
        blocks.fold(self.free(resource, mask), |sum, block| sum.saturating_add(block.bytes))
    }

    /// Each once, lone zones with blocks included.
    pub fn groups(&self) -> Vec<Mask> {
        let mut groups: Vec<_> = self
            .tallies
            .zones()
            .iter()
            .map(|zone| self.tallies.group(zone))
            .filter(|group| !group.is_empty())
            .collect();
        groups.sort_unstable();
        groups.dedup();
        groups
    }

    /// Whether none of the zones belongs to a group other than this mask.
    fn is_intact(&self, mask: Mask) -> bool {
        mask.iter().all(|zone| [Mask::EMPTY, mask].contains(&self.tallies.group(zone)))
    }
}
