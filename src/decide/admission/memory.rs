//! The static memory manager.

use std::collections::BTreeMap;

use super::hints::{Affinity, Hints};
use super::mask::Mask;
use super::search::{Need, Search, Unknown};

/// Bytes by resource name.
pub(super) type Bytes = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MemoryStock {
    pub zones: Vec<MemoryZone>,
    /// The blocks of this pod's init containers, each cut by what later containers have taken over.
    pub reusable: Vec<Block>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MemoryZone {
    pub allocatable: Bytes,
    pub held: Bytes,
    pub blocks: usize,
    /// The mask of the last block put here, which the kubelet calls `cells`. Empty without blocks.
    pub group: Mask,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Block {
    pub resource: String,
    pub zones: Mask,
    pub bytes: u64,
}

impl MemoryZone {
    fn total(&self, resource: &str) -> u64 {
        self.allocatable.get(resource).copied().unwrap_or(0)
    }

    pub fn free(&self, resource: &str) -> u64 {
        self.total(resource).saturating_sub(self.held.get(resource).copied().unwrap_or(0))
    }
}

impl MemoryStock {
    pub fn hints(&self, request: &Bytes, search: Search) -> Result<Hints, Unknown> {
        let needs = |supply: fn(&MemoryZone, &str) -> u64| -> Vec<Need> {
            let need = |(name, bytes): (&String, &u64)| {
                Need::per_zone(self.zones.iter().map(|zone| supply(zone, name)), *bytes)
            };
            request.iter().map(need).collect()
        };
        let totals = needs(MemoryZone::total);
        let all: Mask = (0..self.zones.len()).collect();
        let mut groups: Vec<_> = self.zones.iter().map(|zone| zone.group).filter(|group| !group.is_empty()).collect();
        groups.sort_unstable();
        groups.dedup();
        groups.retain(|&group| {
            let has_room = |(name, bytes): (&String, &u64)| {
                self.free(name, group).saturating_add(self.reusable(name, group)) >= *bytes
            };
            self.is_intact(group) && totals.iter().all(|total| total.is_met_by(group)) && request.iter().all(has_room)
        });
        Ok(Hints {
            resources: request.keys().cloned().collect(),
            open: all.iter().filter(|zone| self.zones[*zone].blocks == 0).collect(),
            needs: needs(MemoryZone::free),
            groups,
            width: Hints::width_for(&totals, all, search)?,
        })
    }

    /// The zones for a container's blocks: the affinity's if they have room, else the narrowest that include them.
    pub fn choose(&self, request: &Bytes, mut affinity: Affinity, search: Search) -> Result<Option<Mask>, Unknown> {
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
        // One zone passes even if it is in a wider group, which only `best-effort` can bring about.
        Ok(affinity.mask.filter(|mask| mask.len() == 1 || self.is_intact(*mask)))
    }

    /// Charges what init containers cannot pass on, and drains the zones in ascending order.
    pub fn take(&mut self, block: Block, is_lent: bool) {
        let mut left = block.bytes;
        for earlier in self
            .reusable
            .iter_mut()
            .filter(|earlier| earlier.zones == block.zones && earlier.resource == block.resource)
        {
            let passed_on = left.min(earlier.bytes);
            earlier.bytes -= passed_on;
            left -= passed_on;
        }
        for zone in block.zones.iter() {
            let zone = &mut self.zones[zone];
            let charged = left.min(zone.free(&block.resource));
            *zone.held.entry(block.resource.clone()).or_default() += charged;
            left -= charged;
        }
        self.count_blocks(std::slice::from_ref(&block));
        if is_lent {
            self.reusable.push(block);
        }
    }

    /// Notes blocks whose bytes are already charged, in the order in which they were put.
    pub fn count_blocks(&mut self, blocks: &[Block]) {
        for block in blocks {
            for zone in block.zones.iter() {
                self.zones[zone].blocks += 1;
                self.zones[zone].group = block.zones;
            }
        }
    }

    /// Credits the zones in ascending order, whichever of them was charged.
    pub fn release(&mut self, block: &Block) {
        let mut left = block.bytes;
        for zone in block.zones.iter() {
            let zone = &mut self.zones[zone];
            let held = zone.held.entry(block.resource.clone()).or_default();
            let credited = left.min(*held);
            *held -= credited;
            zone.held.retain(|_, bytes| *bytes > 0);
            left -= credited;
            zone.blocks = zone.blocks.saturating_sub(1);
            if zone.blocks == 0 {
                zone.group = Mask::EMPTY;
            }
        }
    }

    /// What happens once the pod's init containers have finished.
    pub fn release_reusable(&mut self) {
        std::mem::take(&mut self.reusable).iter().for_each(|block| self.release(block));
    }

    pub fn free(&self, resource: &str, mask: Mask) -> u64 {
        mask.iter().fold(0, |sum, zone| sum.saturating_add(self.zones[zone].free(resource)))
    }

    pub fn reusable(&self, resource: &str, mask: Mask) -> u64 {
        let blocks = self.reusable.iter().filter(|block| block.zones == mask && block.resource == resource);
        blocks.fold(0, |sum, block| sum.saturating_add(block.bytes))
    }

    /// Whether none of the zones belongs to a group other than this mask.
    pub fn is_intact(&self, mask: Mask) -> bool {
        mask.iter().all(|zone| self.zones[zone].blocks == 0 || self.zones[zone].group == mask)
    }
}
