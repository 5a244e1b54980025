//! Making room quickly: clear a place for one pod at a time, by the fewest and cheapest moves that can be found.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::bounds::{Gauge, Measure};
use super::effort::{Doubt, Effort};
use super::ground::{Ground, PodId, ShapeId, SiteId};
use super::packing::{Packed, Packer, tally};
use super::world::{Event, World};
use crate::base::units::{CPU, MEMORY};

/// How often a moved pod may displace others in its turn.
const LONGEST_CHAIN: usize = 2;
/// Of one size, for one zone.
const MOST_SETS: usize = 24;
const MOST_LOOKS: u64 = 2000;

/// Compared in order: constraints that we do not follow, priority, pods with an identity or an emptyDir, CPU, memory.
pub(super) type Cost = [i128; 5];

/// The pods that may move, by site, cheapest first.
pub(super) struct Movables<'a> {
    pub ground: &'a Ground<'a>,
    pub on: BTreeMap<SiteId, Vec<PodId>>,
    costs: HashMap<PodId, Cost>,
}

impl<'a> Movables<'a> {
    pub fn new(ground: &'a Ground<'a>, pods: impl Iterator<Item = (SiteId, PodId)>) -> Self {
        let mut movables = Self { ground, on: BTreeMap::new(), costs: HashMap::new() };
        for (site, pod) in pods {
            let shape = ground.shape_of(pod);
            let has_state = ground.pod(pod).stateful_set().is_some() || shape.pod.constraints.has_empty_dir();
            let [cpu, memory] = [CPU, MEMORY].map(|resource| shape.asks(resource).millis().into());
            let is_unmodelled = !shape.unmodelled().is_empty();
            movables.costs.insert(pod, [is_unmodelled.into(), shape.priority().into(), has_state.into(), cpu, memory]);
            movables.on.entry(site).or_default().push(pod);
        }
        movables.on.values_mut().for_each(|pods| pods.sort_by_key(|pod| movables.costs[pod]));
        movables
    }

    pub fn cost(&self, pods: &[PodId]) -> Cost {
        pods.iter().fold(Cost::default(), |sum, pod| std::array::from_fn(|at| sum[at] + self.costs[pod][at]))
    }

    /// A plan takes no more pods from a budget than it allows now, and one of a StatefulSet, so no replacement
    /// depends on another being ready.
    pub fn may_all_go(&self, pods: &[PodId]) -> bool {
        let budgets = Vec::from_iter(pods.iter().flat_map(|pod| self.ground.budgets_of(*pod)).copied());
        let mut sets = BTreeSet::new();
        pods.iter().filter_map(|pod| self.ground.pod(*pod).stateful_set()).all(|set| sets.insert(set))
            && tally(&budgets).into_iter().all(|(budget, taken)| taken <= self.ground.cluster.budgets[budget].allowed)
    }
}

pub(super) fn leavers(events: &[(SiteId, Event)]) -> Vec<PodId> {
    events.iter().filter_map(|(_, event)| if let Event::Leave(pod) = event { Some(*pod) } else { None }).collect()
}

/// Pods of one site whose leaving might make room.
type Clearance = (Cost, SiteId, Vec<PodId>);

pub(super) struct Clearer<'a> {
    movables: &'a Movables<'a>,
    packer: &'a Packer<'a>,
    effort: &'a Effort<'a>,
    /// Those of the untouched sites, by shape and size.
    clearances: HashMap<(ShapeId, usize), Rc<[Clearance]>>,
    /// Shapes for which so many moves made no room, since the last pod was placed.
    failed: BTreeSet<(ShapeId, usize)>,
}

impl<'a> Clearer<'a> {
    pub fn new(movables: &'a Movables<'a>, packer: &'a Packer<'a>, effort: &'a Effort<'a>) -> Self {
        Self { movables, packer, effort, clearances: HashMap::new(), failed: BTreeSet::new() }
    }

    pub fn finish(&mut self, Packed { mut world, left }: Packed<'a>) -> Result<Option<World<'a>>, Doubt> {
        let most = self.movables.on.values().map(Vec::len).max().unwrap_or(0) * (1 + LONGEST_CHAIN);
        for shape in left {
            self.failed.clear();
            let Some(next) = self.place(&world, shape, most, LONGEST_CHAIN)? else { return Ok(None) };
            world = next;
        }
        Ok(Some(world))
    }

    /// With as few moves as it can, and at most `most`.
    fn place(
        &mut self,
        world: &World<'a>,
        shape: ShapeId,
        most: usize,
        chain: usize,
    ) -> Result<Option<World<'a>>, Doubt> {
        let packed = self.packer.pack(world, &[shape], self.effort);
        if packed.left.is_empty() {
            return Ok(Some(packed.world));
        }
        for moves in 1..=most {
            if self.failed.contains(&(shape, moves)) {
                continue;
            }
            for size in (1..=moves).rev().take(if chain == 0 { 1 } else { moves }) {
                for (_, site, pods) in self.clearances(world, shape, size)? {
                    if let Some(done) = self.clear(world, shape, site, &pods, moves - size, chain)? {
                        return Ok(Some(done));
                    }
                }
            }
            self.failed.insert((shape, moves));
        }
        Ok(None)
    }

    /// The pods leave, the shape lands, and they find places again with at most `spare` more moves.
    fn clear(
        &mut self,
        world: &World<'a>,
        shape: ShapeId,
        site: SiteId,
        pods: &[PodId],
        spare: usize,
        chain: usize,
    ) -> Result<Option<World<'a>>, Doubt> {
        self.effort.step()?;
        let gone = [&leavers(&world.events), pods].concat();
        if !self.movables.may_all_go(&gone) {
            return Ok(None);
        }
        let events = pods.iter().map(|pod| Event::Leave(*pod)).chain([Event::Land(shape)]);
        let Some(cleared) = world.clone().after(events.map(|event| (site, event))) else { return Ok(None) };
        let replacements = Vec::from_iter(pods.iter().map(|pod| world.ground.pod(*pod).template));
        // One that goes elsewhere need not wait.
        let elsewhere = Packer { open: &|other| other != site && (self.packer.open)(other), ..*self.packer };
        let Packed { world: cleared, left } = elsewhere.pack(&cleared, &replacements, self.effort);
        let Packed { world: mut cleared, left } = self.packer.pack(&cleared, &left, self.effort);
        for homeless in left {
            let spare = spare - (leavers(&cleared.events).len() - gone.len());
            let Some(next) = self.place(&cleared, homeless, spare, chain.saturating_sub(1))? else { return Ok(None) };
            cleared = next;
        }
        Ok(Some(cleared))
    }

    /// Cheapest first.
    fn clearances(&mut self, world: &World, shape: ShapeId, size: usize) -> Result<Vec<Clearance>, Doubt> {
        if !self.clearances.contains_key(&(shape, size)) {
            let mut found = self.clearances_on(&World::new(world.ground), self.movables.on.keys(), shape, size)?;
            found.sort();
            self.clearances.insert((shape, size), found.into());
        }
        let untouched = self.clearances[&(shape, size)].iter().filter(|(_, site, _)| !world.changed.contains_key(site));
        let mut found = Vec::from_iter(untouched.cloned());
        found.extend(self.clearances_on(world, world.changed.keys(), shape, size)?);
        found.sort();
        Ok(found)
    }

    fn clearances_on<'s>(
        &self,
        world: &World,
        sites: impl Iterator<Item = &'s SiteId>,
        shape: ShapeId,
        size: usize,
    ) -> Result<Vec<Clearance>, Doubt> {
        let (mut found, gone) = (Vec::new(), leavers(&world.events));
        for &site in sites {
            self.effort.step()?;
            let mut pods = self.movables.on.get(&site).cloned().unwrap_or_default();
            pods.retain(|pod| !gone.contains(pod));
            let gauge = (pods.len() >= size).then(|| Gauge::new(world.ground, site, world.kubelet(site), shape, &pods));
            let Some(gauge) = gauge.flatten().filter(|gauge| gauge.slots(size) > 0) else { continue };
            let mut sets = BTreeSet::new();
            let untied = gauge.of_zones.is_empty().then_some(&[][..]);
            for zone in gauge.of_zones.iter().map(Vec::as_slice).chain(untied) {
                let measures = Vec::from_iter(gauge.of_node.iter().chain(zone));
                let is_of_use = |at: &usize| {
                    world.ground.shape_of(pods[*at]).is_sensitive
                        || measures.iter().any(|measure| measure.free < measure.asked && measure.relief[*at] > 0)
                };
                let useful = Vec::from_iter((0..pods.len()).filter(is_of_use));
                let mut covers = Vec::new();
                cover(&measures, &useful, size, &mut Vec::new(), &mut covers, &Effort::of(MOST_LOOKS));
                // The dearest are mostly the largest, for when the kubelet wants more than the arithmetic shows.
                covers.extend(useful.len().checked_sub(size).filter(|_| size > 1).map(|rest| useful[rest..].to_vec()));
                sets.extend(covers);
            }
            let sets = sets.into_iter().map(|set| Vec::from_iter(set.into_iter().map(|at| pods[at])));
            found.extend(sets.map(|pods| (self.movables.cost(&pods), site, pods)));
        }
        Ok(found)
    }
}

/// Adds to `found` some ways to meet every measure with `chosen` and `more` of `others`.
fn cover(
    measures: &[&Measure],
    others: &[usize],
    more: usize,
    chosen: &mut Vec<usize>,
    found: &mut Vec<Vec<usize>>,
    effort: &Effort,
) {
    let can_be_met = |measure: &&Measure| {
        let best = others.iter().map(|at| measure.relief[*at]).max().unwrap_or(0).saturating_mul(more as u64);
        chosen.iter().map(|at| measure.relief[*at]).chain([best]).fold(measure.free, u64::saturating_add)
            >= measure.asked
    };
    if others.len() < more || found.len() >= MOST_SETS || effort.step().is_err() || !measures.iter().all(can_be_met) {
        return;
    }
    let Some((first, rest)) = others.split_first().filter(|_| more > 0) else { return found.push(chosen.clone()) };
    chosen.push(*first);
    cover(measures, rest, more - 1, chosen, found, effort);
    chosen.pop();
    cover(measures, rest, more, chosen, found, effort);
}
