//! Finding places for pods quickly, without moving any other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::effort::{Doubt, Effort};
use super::exact;
use super::ground::{ShapeId, SiteId};
use super::shape::{Appeal, Reception};
use super::world::{Event, Open, World};

const ATTEMPTS: usize = 8;

pub(super) struct Packer<'a> {
    pub open: Open<'a>,
    /// How many nodes to choose among. Fewer than all is quicker, and may miss the scheduler's favourite.
    pub choice: usize,
}

pub(super) struct Packed<'a> {
    pub world: World<'a>,
    /// One entry for each pod that found no place.
    pub left: Vec<ShapeId>,
}

pub(super) fn tally(pods: &[ShapeId]) -> BTreeMap<ShapeId, usize> {
    let mut counts = BTreeMap::new();
    pods.iter().for_each(|shape| *counts.entry(*shape).or_default() += 1);
    counts
}

impl Packer<'_> {
    /// Places all if that can be done. Otherwise it has placed as many as it could, and may have a doubt.
    pub fn pack_or_prove<'a>(
        &self,
        world: &World<'a>,
        pods: &[ShapeId],
        effort: &Effort,
    ) -> (Packed<'a>, Option<Doubt>) {
        let packed = self.pack(world, pods, effort);
        if packed.left.is_empty() {
            return (packed, None);
        }
        match exact::search(world.ground, &[], pods, self.open, effort) {
            Ok(events) => match events.and_then(|events| world.clone().after(events)) {
                Some(world) => (Packed { world, left: Vec::new() }, None),
                None => (packed, None),
            },
            Err(doubt) => (packed, Some(doubt)),
        }
    }

    /// First as the scheduler would, with the scarcest pods ahead. Then tightly, with the first that failed ahead.
    /// Those that there is no time for are left.
    pub fn pack<'a>(&self, world: &World<'a>, pods: &[ShapeId], effort: &Effort) -> Packed<'a> {
        let mut queue = Vec::from_iter(tally(pods));
        queue.sort_by_cached_key(|(shape, _)| {
            let has_time = effort.has_time_for(world.ground.sites.len());
            let takers = if has_time { world.takers(*shape, self.open, self.choice).len() } else { 0 };
            (takers.min(pods.len()), world.ground.shapes[*shape].bulk())
        });
        let mut best = self.in_order(world.clone(), &queue, false, effort);
        let is_hopeless = |shape: &ShapeId| world.takers(*shape, self.open, self.choice).is_empty();
        for _ in 1..if queue.len() > 1 { ATTEMPTS } else { 1 } {
            if tally(&best.left).keys().all(is_hopeless) || effort.step().is_err() {
                break;
            }
            let packed = self.in_order(world.clone(), &queue, true, effort);
            let failed = packed.left.chunk_by(PartialEq::eq).map(|run| &run[0]).find(|shape| !is_hopeless(shape));
            queue.sort_by_key(|(shape, _)| Some(shape) != failed);
            best = std::cmp::min_by_key(best, packed, |packed| packed.left.len());
        }
        best
    }

    fn in_order<'a>(
        &self,
        mut world: World<'a>,
        queue: &[(ShapeId, usize)],
        is_tight: bool,
        effort: &Effort,
    ) -> Packed<'a> {
        let rank =
            |(site, appeal): (SiteId, Appeal)| (is_tight.then_some(Reverse(appeal.spare_cpu)), appeal, Reverse(site));
        let mut left = Vec::new();
        for &(shape, mut count) in queue {
            let takers =
                effort.has_time_for(world.changed.len() + count).then(|| world.takers(shape, self.open, self.choice));
            let mut takers: BinaryHeap<_> = takers.into_iter().flatten().map(rank).collect();
            while let Some((.., Reverse(site))) = takers.pop().filter(|_| count > 0) {
                if world.happen(site, Event::Land(shape)) {
                    count -= 1;
                    if let Some(Reception::Admitted(appeal)) = (count > 0).then(|| world.reception(site, shape)) {
                        takers.push(rank((site, appeal)));
                    }
                }
            }
            left.extend(std::iter::repeat_n(shape, count));
        }
        Packed { world, left }
    }
}
