//! Whether some pods all find a place, in whatever order they come and whichever nodes the scheduler picks.
//!
//! To shut a pod out, the others must block every node that admits it now. If that takes more of them than there are,
//! the pod is safe. This may miss that it is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::effort::Effort;
use super::ground::{Ground, ShapeId, SiteId};
use super::packing::tally;
use super::shape::Reception;
use super::world::{Event, Open, World};
use crate::decide::admission::Kubelet;

const STEPS: u64 = 2000;

type Counts = BTreeMap<ShapeId, usize>;

/// The [`hazards`] must be closed meanwhile.
pub(super) fn all_land(world: &World, pods: &[ShapeId], open: Open) -> bool {
    let (counts, effort) = (tally(pods), Effort::of(STEPS + pods.len() as u64));
    // Each landing may turn a node into one that an unguarded pod is sent to in vain.
    if pods.len() > 1 && counts.keys().any(|shape| world.ground.shapes[*shape].is_unguarded) {
        return false;
    }
    let hazards = hazards(world, pods, open);
    counts.keys().all(|shape| is_safe(world, *shape, &counts, &|site| open(site) && !hazards.contains(&site), &effort))
}

/// Where a scheduler may send one of these pods, without its being sure of admission.
pub(super) fn hazards(world: &World, pods: &[ShapeId], open: Open) -> BTreeSet<SiteId> {
    let of_shape = |shape: ShapeId| {
        let is_hazard = move |(site, reception): &(SiteId, Reception)| {
            *reception == Reception::Unsure
                || world.ground.shapes[shape].is_unguarded && !(reception.is_admitted() && open(*site))
        };
        world.receptions(shape, usize::MAX).into_iter().filter(is_hazard).map(|(site, _)| site)
    };
    tally(pods).into_keys().flat_map(of_shape).collect()
}

fn is_safe(world: &World, shape: ShapeId, counts: &Counts, open: Open, effort: &Effort) -> bool {
    let mut others = counts.clone();
    others.entry(shape).and_modify(|count| *count -= 1);
    let (takers, rivals) = (world.takers(shape, open, usize::MAX), others.values().sum::<usize>());
    // Each taker costs at least one of the others to block, and one more for each round that it stands.
    let mut cost = takers.len();
    let siege = |(site, _): (SiteId, _)| Siege::new(world, site, shape, &others);
    let mut standing = Vec::from_iter(takers.into_iter().take_while(|_| cost <= rivals).map(siege));
    while cost <= rivals && !standing.is_empty() {
        standing.retain_mut(|siege| {
            let stands = cost <= rivals && siege.stands_one_more(world.ground, shape, &others, effort);
            cost += usize::from(stands);
            stands
        });
    }
    cost > rivals
}

/// One site, as more and more of the other pods land on it.
struct Siege {
    site: SiteId,
    /// How many more it takes for certain, as a whole node, with room left for the pod.
    rounds: usize,
    /// Each state that its managers can be in by now, with the pods that led to it.
    states: Vec<(Kubelet, Counts)>,
}

impl Siege {
    fn new(world: &World, site: SiteId, shape: ShapeId, others: &Counts) -> Self {
        let (shapes, kubelet) = (&world.ground.shapes, world.kubelet(site));
        let rounds = shapes[shape].charge.iter().map(|(resource, asked)| {
            let mut sizes = Vec::from_iter(others.iter().map(|(other, count)| (shapes[*other].asks(resource), *count)));
            sizes.sort_by_key(|(size, _)| Reverse(*size));
            let (mut used, spare) = (*asked, kubelet.spare(resource));
            let largest_first = sizes.into_iter().flat_map(|(size, count)| std::iter::repeat_n(size, count));
            let fits = |size: &_| {
                used += *size;
                used <= spare
            };
            largest_first.take_while(fits).count()
        });
        let states = Vec::from_iter(shapes[shape].is_sensitive.then(|| (kubelet.clone(), Counts::new())));
        Self { site, rounds: rounds.min().unwrap_or(usize::MAX), states }
    }

    fn stands_one_more(&mut self, ground: &Ground, shape: ShapeId, others: &Counts, effort: &Effort) -> bool {
        let Some(rounds) = self.rounds.checked_sub(1) else { return false };
        let mut next = BTreeMap::new();
        for (kubelet, landed) in &self.states {
            let may_come = |(other, count): &(&ShapeId, &usize)| {
                ground.shapes[**other].is_sensitive && landed.get(other).unwrap_or(&0) < *count
            };
            for (&other, _) in others.iter().filter(may_come) {
                if effort.step().is_err() {
                    return false;
                }
                let Some(kubelet) = Event::Land(other).begun_on(ground, kubelet) else { continue };
                // The next pod may come before or after init containers give their memory back.
                if kubelet.starting().next().is_some() || !ground.reception(self.site, &kubelet, shape).is_admitted() {
                    return false;
                }
                let mut landed = landed.clone();
                *landed.entry(other).or_default() += 1;
                next.insert((kubelet.leftovers(), landed.clone()), (kubelet, landed));
            }
        }
        (self.rounds, self.states) = (rounds, next.into_values().collect());
        true
    }
}
