//! Turns a plan into steps that hold with live controllers and any choice of the scheduler's.
//!
//! A controller replaces a pod at once, and the scheduler may send that to any node with room, its old one included. So a
//! pod is either *free*, if every choice will do, or *steered*: each other node that might get it is closed by a taint.
//! Where several pods wait for one node, it stays closed, and one of them is given a toleration.

use std::collections::{BTreeMap, BTreeSet};

use super::answer::{Owner, Step};
use super::effort::Effort;
use super::ground::{Ground, PodId, ShapeId, SiteId};
use super::packing::{Packer, tally};
use super::script::{Act, Who};
use super::shape::Reception;
use super::sturdy;
use super::world::{Event, Events, Open, World};

/// How many sets of pods are tested for being free.
const MOST_TESTS: usize = 32;
const STEPS_TO_TEST_A_POD: usize = 8;

pub(super) struct Steered<'a> {
    pub steps: Vec<Step>,
    pub landings: Vec<Landing>,
    /// If each pod goes where it is expected.
    pub end: World<'a>,
}

pub(super) struct Landing {
    pub who: Who,
    pub to: SiteId,
    pub may_go_elsewhere: bool,
}

struct Steering<'a> {
    /// Without the free moves' replacements, since it is not known where they are.
    world: World<'a>,
    drained: &'a [SiteId],
    closed: BTreeSet<SiteId>,
    /// How many pods of each exist and have no node.
    waiting: BTreeMap<Who, usize>,
    is_applied: bool,
    steps: Vec<Step>,
    landings: Vec<Landing>,
}

/// The first steps, and the sites that they leave closed or to be drained.
#[derive(Default)]
pub(super) struct Start<'a> {
    pub steps: Vec<Step>,
    pub closed: BTreeSet<SiteId>,
    pub drained: &'a [SiteId],
}

pub(super) fn steer<'a>(
    ground: &'a Ground<'a>,
    start: Start<'a>,
    acts: Vec<Act>,
    open: Open,
    effort: &Effort,
) -> Steered<'a> {
    let Start { steps, closed, drained } = start;
    let landing = acts.iter().filter_map(|act| Some(act.landing()?.0));
    let queued = landing.filter(|who| matches!(who, Who::Replacement(pod) if ground.pod(*pod).is_queued()));
    let mut steering = Steering {
        world: World::new(ground),
        drained,
        closed,
        waiting: queued.map(|who| (who, 1)).collect(),
        is_applied: false,
        steps,
        landings: Vec::new(),
    };
    let (free, mut acts) = if drained.is_empty() { free_moves(ground, acts, open) } else { (Vec::new(), acts) };
    let stage = stage_of(&free, &acts);
    let scattered = steering.move_freely(&free, &stage, open);
    let open = |site: SiteId| open(site) && (free.is_empty() || stage.contains(&site));

    let is_departure = |act: &Act| act.departure().is_some_and(|(_, from)| !drained.contains(&from));
    let mut rest = acts.split_off(acts.iter().rposition(is_departure).map_or(0, |last| last + 1));
    acts.into_iter().for_each(|act| steering.act(act));
    let tail = rest.split_off(steering.first_free(&rest, &open, effort));
    rest.sort_by_key(|act| act.landing().map(|(_, to)| to));
    rest.into_iter().for_each(|act| steering.act(act));
    let released = steering.let_go(&tail, &open);
    steering.open(Vec::from_iter(steering.closed.iter().copied()));

    let Steering { mut world, steps, landings, .. } = steering;
    scattered.into_iter().chain(released).for_each(|(site, event)| _ = world.happen(site, event));
    Steered { steps, landings, end: world }
}

/// The nodes on whose state the plan relies.
fn stage_of(free: &[(PodId, SiteId)], acts: &[Act]) -> BTreeSet<SiteId> {
    let sources = acts.iter().filter_map(|act| act.departure()).chain(free.iter().copied()).map(|(_, from)| from);
    sources.chain(acts.iter().filter_map(|act| act.landing()).map(|(_, to)| to)).collect()
}

/// Takes out the pods that can go first, to any node that the rest of the plan does not use.
fn free_moves(ground: &Ground, acts: Vec<Act>, open: Open) -> (Vec<(PodId, SiteId)>, Vec<Act>) {
    let without = |free: &[(PodId, SiteId)]| {
        let pods = BTreeSet::from_iter(free.iter().map(|(pod, _)| Who::Replacement(*pod)));
        let whose =
            |act: &Act| act.departure().map(|(pod, _)| Who::Replacement(pod)).or(act.landing().map(|(who, _)| who));
        Vec::from_iter(acts.iter().copied().filter(|act| whose(act).is_none_or(|who| !pods.contains(&who))))
    };
    let are_free = |free: &[(PodId, SiteId)]| {
        let (rest, world) = (without(free), World::new(ground));
        let (stage, shapes) =
            (stage_of(free, &rest), Vec::from_iter(free.iter().map(|(pod, _)| ground.pod(*pod).template)));
        let first = free.iter().map(|(pod, from)| (*from, Event::Leave(*pod)));
        sturdy::all_land(&world, &shapes, &|site| open(site) && !stage.contains(&site))
            && world.after(first.chain(rest.iter().flat_map(|act| act.events(ground)))).is_some()
    };
    let mut free = Vec::from_iter(acts.iter().filter_map(|act| act.departure()));
    if !are_free(&free) {
        for pod in std::mem::take(&mut free).into_iter().take(MOST_TESTS) {
            free.extend(are_free(&[&free[..], &[pod]].concat()).then_some(pod));
        }
    }
    let rest = without(&free);
    (free, rest)
}

impl Steering<'_> {
    /// Returns the landings that are expected.
    fn move_freely(&mut self, pods: &[(PodId, SiteId)], stage: &BTreeSet<SiteId>, open: Open) -> Events {
        let (ground, off_stage) = (self.world.ground, |site: SiteId| open(site) && !stage.contains(&site));
        let shapes = Vec::from_iter(pods.iter().map(|(pod, _)| ground.pod(*pod).template));
        let inviting =
            stage.iter().filter(|site| shapes.iter().any(|shape| self.lures(&self.world, **site, *shape, false)));
        let sources = pods.iter().map(|(_, from)| from);
        self.close(Vec::from_iter(inviting.chain(sources).copied().chain(sturdy::hazards(
            &self.world,
            &shapes,
            &off_stage,
        ))));
        let replacements = Vec::from_iter(pods.iter().map(|(pod, _)| Who::Replacement(*pod)));
        let expected = self.expect(&replacements, &off_stage);
        pods.iter().for_each(|(pod, from)| self.evict(*pod, *from));
        self.wait_for(&replacements, None);
        expected
    }

    /// Notes where the scheduler is likely to send some free pods.
    fn expect(&mut self, pods: &[Who], open: Open) -> Events {
        let (ground, is_left) =
            (self.world.ground, |site: SiteId| !self.closed.contains(&site) && !self.drained.contains(&site));
        let shapes = Vec::from_iter(pods.iter().map(|who| who.shape(ground)));
        let packer = Packer { open: &|site| open(site) && is_left(site), choice: usize::MAX };
        let events = packer.pack(&self.world, &shapes, &Effort::of(0)).world.events.split_off(self.world.events.len());
        for shape in tally(&shapes).into_keys() {
            let may_go_elsewhere = self.world.takers(shape, &is_left, usize::MAX).len() > 1;
            let places = events.iter().filter(|(_, event)| *event == Event::Land(shape));
            let landings = pods.iter().filter(|who| who.shape(ground) == shape).zip(places);
            self.landings.extend(landings.map(|(who, (to, _))| Landing { who: *who, to: *to, may_go_elsewhere }));
        }
        events
    }

    fn act(&mut self, act: Act) {
        let ground = self.world.ground;
        let born = match act {
            Act::Move { pod, .. } | Act::Evict { pod, .. } => vec![Who::Replacement(pod)],
            Act::Land { who: Who::New(_), .. } if !self.is_applied => {
                ground.arrivals().into_iter().map(Who::New).collect()
            }
            Act::Land { .. } => Vec::new(),
        };
        born.iter().for_each(|who| *self.waiting.entry(*who).or_default() += 1);
        let alone = act.landing().filter(|(who, to)| self.would_get_only(*to, *who));
        let mut rivals = BTreeSet::from_iter(act.departure().map(|(_, from)| from));
        for who in BTreeSet::from_iter(&born) {
            let must_wait = born.len() > 1 || alone.is_none();
            rivals.extend(self.luring(who.shape(ground), must_wait));
        }
        rivals.retain(|site| alone.is_none_or(|(_, to)| to != *site));
        self.close(rivals);
        self.open(alone.map(|(_, to)| to));
        match act.departure() {
            Some((pod, from)) => self.evict(pod, from),
            None if !born.is_empty() => self.apply(),
            None => {}
        }
        let Some((who, to)) = act.landing() else { return };
        let node = ground.sites[to].name().to_owned();
        if alone.is_none() {
            let (owner, token) = (Owner::of(ground, who), format!("step-{}", self.steps.len() + 1));
            self.steps.push(Step::Pass { owner, node: node.clone(), token });
        }
        self.wait_for(&[who], Some(node));
        self.waiting.entry(who).and_modify(|count| *count -= 1);
        self.waiting.retain(|_, count| *count > 0);
        self.world.happen(to, Event::Land(who.shape(ground)));
        self.landings.push(Landing { who, to, may_go_elsewhere: false });
    }

    /// From which of these landings on the scheduler can be left to itself. What there is no time to test is steered.
    fn first_free(&self, acts: &[Act], open: Open, effort: &Effort) -> usize {
        let ground = self.world.ground;
        let shapes = Vec::from_iter(acts.iter().filter_map(|act| act.landing()).map(|(who, _)| who.shape(ground)));
        let last_run = shapes.iter().rposition(|shape| Some(shape) != shapes.last()).map_or(0, |at| at + 1);
        let mut world = self.world.clone();
        for (at, act) in acts.iter().enumerate() {
            let is_due = at % acts.len().div_ceil(MOST_TESTS) == 0 || at == last_run;
            if is_due && effort.has_time_for(STEPS_TO_TEST_A_POD * (acts.len() - at)) {
                let is_coveted =
                    |site: &SiteId| ground.queued.iter().any(|shape| self.lures(&world, *site, *shape, false));
                if !self.closed.iter().any(is_coveted) && sturdy::all_land(&world, &shapes[at..], open) {
                    return at;
                }
            }
            act.events(ground).for_each(|(site, event)| _ = world.happen(site, event));
        }
        acts.len()
    }

    /// Returns the landings that are expected.
    fn let_go(&mut self, acts: &[Act], open: Open) -> Events {
        let (ground, pods) = (self.world.ground, Vec::from_iter(acts.iter().filter_map(|act| Some(act.landing()?.0))));
        let hazards = sturdy::hazards(&self.world, &Vec::from_iter(pods.iter().map(|who| who.shape(ground))), open);
        self.close(hazards.clone());
        self.open(&self.closed - &hazards);
        if !self.drained.is_empty() {
            let mut there = self.drained.iter().flat_map(|site| &ground.sites[*site].pods);
            let deletes_empty_dirs = there
                .any(|pod| !ground.pod(*pod).is_of_its_node() && ground.shape_of(*pod).pod.constraints.has_empty_dir());
            self.steps.push(Step::Drain { nodes: ground.names(self.drained), deletes_empty_dirs });
        } else if !self.is_applied {
            self.apply();
        }
        self.wait_for(&pods, None);
        let departures = acts.iter().filter_map(|act| act.departure());
        departures.map(|(pod, from)| (from, Event::Leave(pod))).chain(self.expect(&pods, open)).collect()
    }

    /// Whether the site can be open for one pod, with no other that waits going there before it or after.
    fn would_get_only(&self, site: SiteId, who: Who) -> bool {
        let (ground, before) = (self.world.ground, &self.world);
        let mut after = World { changed: [(site, before.kubelet(site).clone())].into(), ..World::new(ground) };
        after.happen(site, Event::Land(who.shape(ground)));
        let is_lured =
            |shape, is_ours| [before, &after].into_iter().any(|world| self.lures(world, site, shape, is_ours));
        let competes = |(other, count): (&Who, &usize)| match *other == who {
            true => *count > 1 && self.lures(&after, site, who.shape(ground), true),
            false => is_lured(other.shape(ground), true),
        };
        let draws_queued = || self.closed.contains(&site) && ground.queued.iter().any(|shape| is_lured(*shape, false));
        !self.waiting.iter().any(competes) && !draws_queued()
    }

    /// The open sites that [`Self::lures`] is true of.
    fn luring(&self, shape: ShapeId, must_wait: bool) -> Vec<SiteId> {
        let (world, mut sites) = (&self.world, Vec::from_iter(0..self.world.ground.sites.len()));
        let receptions = BTreeMap::from_iter(world.receptions(shape, usize::MAX));
        sites.retain(|site| {
            let reception = receptions.get(site).copied().unwrap_or(Reception::PassedOver);
            !self.closed.contains(site) && self.is_lured_by(reception, *site, shape, must_wait)
        });
        sites
    }

    /// Whether a scheduler might send the pod there. One that must wait might also preempt pods there.
    fn lures(&self, world: &World, site: SiteId, shape: ShapeId, must_wait: bool) -> bool {
        self.is_lured_by(world.reception(site, shape), site, shape, must_wait)
    }

    fn is_lured_by(&self, reception: Reception, site: SiteId, shape: ShapeId, must_wait: bool) -> bool {
        let ground = self.world.ground;
        let (site, shape) = (&ground.sites[site], &ground.shapes[shape]);
        match reception {
            Reception::Admitted(_) | Reception::Unsure => true,
            Reception::Refused => shape.is_unguarded,
            Reception::PassedOver => {
                let outranks = |pod: &PodId| ground.shape_of(*pod).priority() < shape.priority();
                must_wait
                    && shape.pod.constraints.may_preempt()
                    && site.pods.iter().any(outranks)
                    && site.kubelet.suits(&shape.pod)
            }
        }
    }

    fn evict(&mut self, pod: PodId, from: SiteId) {
        self.world.happen(from, Event::Leave(pod));
        self.steps.push(Step::Evict { pod: self.world.ground.pod(pod).name.clone() });
    }

    fn wait_for(&mut self, pods: &[Who], node: Option<String>) {
        let owners = BTreeSet::from_iter(pods.iter().map(|who| Owner::of(self.world.ground, *who)));
        self.steps.extend((!pods.is_empty()).then(|| Step::Wait { owners: Vec::from_iter(owners), node }));
    }

    fn apply(&mut self) {
        self.is_applied = true;
        self.steps.push(Step::Apply);
    }

    fn close(&mut self, sites: impl IntoIterator<Item = SiteId>) {
        let mut sites = BTreeSet::from_iter(sites);
        sites.retain(|site| !self.drained.contains(site) && self.closed.insert(*site));
        self.steps.extend((!sites.is_empty()).then(|| Step::Close { nodes: self.world.ground.names(&sites) }));
    }

    fn open(&mut self, sites: impl IntoIterator<Item = SiteId>) {
        let sites = Vec::from_iter(sites.into_iter().filter(|site| self.closed.remove(site)));
        self.steps.extend((!sites.is_empty()).then(|| Step::Open { nodes: self.world.ground.names(&sites) }));
    }
}
