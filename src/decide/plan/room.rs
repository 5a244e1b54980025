//! Which pods to move so that new ones fit.

use std::collections::BTreeMap;

use super::answer::{Plan, why_no_place};
use super::bounds::Gauge;
use super::clearing::{Clearer, Movables, leavers};
use super::effort::{Doubt, Effort};
use super::ground::{Ground, PodId, ShapeId, SiteId};
use super::packing::{Packer, tally};
use super::script::{self, Act};
use super::steering::Start;
use super::world::{Events, Open, World};
use super::{exact, steering};
use crate::model::cluster_snapshot::Stage;

/// These replace a pod for certain. A Job counts the loss against its `backoffLimit`, and others are not known.
pub(super) const SURE_CONTROLLERS: [&str; 3] = ["ReplicaSet", "StatefulSet", "ReplicationController"];
const STEPS_TO_CLEAR: u64 = 1_000_000;
/// With a plan in hand, a better one is sought only among this many pods, and for this long.
const FEW_PODS: usize = 100;
const STEPS_TO_IMPROVE: u64 = 200_000;

struct Found {
    events: Events,
    acts: Vec<Act>,
}

pub(crate) fn room(ground: &Ground, effort: &Effort) -> Plan {
    let (arriving, open) = (ground.arrivals(), |site: SiteId| ground.sites[site].is_selected);
    let packer = Packer { open: &open, choice: usize::MAX };
    let packed = packer.pack(&World::new(ground), &arriving, effort);
    let left = packed.left.clone();
    let (mut found, mut doubt, mut held) =
        (Found::new(ground, &packed.world.events).filter(|_| left.is_empty()), None, BTreeMap::new());
    if found.is_none() {
        let priority = arriving.iter().map(|shape| ground.shapes[*shape].priority()).min().unwrap_or_default();
        let sites = ground.sites.iter().enumerate().filter(|(_, site)| site.is_selected);
        let pods = sites.flat_map(|(id, site)| site.pods.iter().map(move |pod| (id, *pod)));
        let may_move = |(_, pod): &(SiteId, PodId)| {
            why_it_stays(ground, *pod, priority).map(|why| *held.entry(why).or_default() += 1).is_none()
        };
        let movables = Movables::new(ground, pods.filter(may_move));
        if let Some(fewest) = fewest_moves(&movables, &arriving, &open, effort) {
            let effort_to_clear = effort.at_most(STEPS_TO_CLEAR);
            let cleared = Clearer::new(&movables, &packer, &effort_to_clear).finish(packed);
            found = cleared.ok().flatten().and_then(|world| Found::new(ground, &world.events));
            doubt = improve(&movables, &arriving, &open, fewest, &mut found, effort).err();
        }
    }
    match found {
        Some(found) => Plan::of(ground, steering::steer(ground, Start::default(), found.acts, &open, effort), doubt),
        None => Plan { held, ..Plan::none(ground, &left, |shape| why_no_place(ground, shape, &open), doubt) },
    }
}

impl Found {
    fn new(ground: &Ground, events: &Events) -> Option<Self> {
        Some(Self { acts: script::acts(ground, events)?, events: events.clone() })
    }
}

fn why_it_stays(ground: &Ground, id: PodId, priority: i32) -> Option<&'static str> {
    let (pod, shape) = (ground.pod(id), ground.shape_of(id));
    let is_recreated = pod.controller.as_ref().is_some_and(|owner| SURE_CONTROLLERS.contains(&owner.kind.as_str()));
    let reasons = [
        (pod.is_of_its_node(), "DaemonSet or static"),
        (pod.stage == Stage::Leaving, "terminating"),
        (!is_recreated, "not sure to be recreated"),
        (ground.may_wait_for_a_sibling(id), "of a StatefulSet with a pod yet to be ready"),
        (shape.priority() > priority, "of higher priority"),
        (ground.blocking_budget(id).is_some(), "held by a disruption budget"),
        (!shape.can_be_steered(), "tolerating every taint"),
    ];
    reasons.into_iter().find_map(|(applies, why)| applies.then_some(why))
}

/// No plan has fewer moves than this. `None` if there can be no plan.
fn fewest_moves(movables: &Movables, arriving: &[ShapeId], open: Open, effort: &Effort) -> Option<usize> {
    let ground = movables.ground;
    let sites = Vec::from_iter((0..ground.sites.len()).filter(|site| open(*site)));
    let is_resized = |pod: &PodId| ground.pod(*pod).sizes.is_some();
    // A move frees as much as it takes, unless the pod has been resized.
    if !movables.on.values().flatten().any(is_resized) && ground.is_short(&sites, &[], arriving) {
        return None;
    }
    let mut fewest = 0;
    for (shape, count) in tally(arriving).into_iter().take_while(|_| effort.has_time_for(sites.len())) {
        let slots = ground.slots(shape);
        let now =
            slots.iter().filter(|(site, _)| open(*site)).fold(0, |sum: u64, (_, slots)| sum.saturating_add(*slots));
        let Some(missing) = (count as u64).checked_sub(now).filter(|missing| *missing > 0) else { continue };
        // No moves gain more slots apiece than the best few of some one site.
        let (mut at_best_rate, mut for_one, mut at_most) = (u64::MAX, usize::MAX, 0_u64);
        for (&site, pods) in &movables.on {
            let Some(gauge) = Gauge::new(ground, site, &ground.sites[site].kubelet, shape, pods) else { continue };
            let before = gauge.slots(0);
            let gain = |moves: usize| (gauge.slots(moves) - before).min(missing);
            let most = gain(pods.len());
            at_most += most;
            for moves in (1..=pods.len()).take_while(|moves| most > 0 && (*moves == 1 || gain(moves - 1) < most)) {
                if gain(moves) > 0 {
                    for_one = for_one.min(moves);
                    at_best_rate = at_best_rate.min((missing * moves as u64).div_ceil(gain(moves)));
                }
            }
        }
        (at_most >= missing).then_some(())?;
        fewest = fewest.max(for_one).max(at_best_rate as usize);
    }
    Some(fewest)
}

/// Tries every set of pods that is smaller than the one found, or as small and cheaper. `Ok` if none is left smaller.
fn improve(
    movables: &Movables,
    arriving: &[ShapeId],
    open: Open,
    fewest: usize,
    found: &mut Option<Found>,
    effort: &Effort,
) -> Result<(), Doubt> {
    let ground = movables.ground;
    let pods = Vec::from_iter(movables.on.iter().flat_map(|(site, pods)| pods.iter().map(|pod| (*site, *pod))));
    let price = |pods: &[PodId]| (pods.len(), movables.cost(pods));
    let mut best = found.as_ref().map(|found| price(&leavers(&found.events)));
    let limited = effort.at_most(STEPS_TO_IMPROVE);
    let mut doubts = BTreeMap::new();
    'sizes: for size in fewest..=pods.len() {
        let mut chosen = Some(Vec::from_iter(0..size));
        while let Some(positions) = chosen {
            let effort = if best.is_some() { &limited } else { effort };
            if best.is_some_and(|(moves, _)| size > moves) {
                break 'sizes;
            } else if effort.step().is_err() || best.is_some() && size > 0 && pods.len() > FEW_PODS {
                doubts.insert(size, Doubt::RanOut);
                break 'sizes;
            }
            let leaving = Vec::from_iter(positions.iter().map(|at| pods[*at]));
            let ids = Vec::from_iter(leaving.iter().map(|(_, pod)| *pod));
            chosen = next_subset(positions, pods.len());
            if best.is_some_and(|best| best <= price(&ids)) || !movables.may_all_go(&ids) {
                continue;
            }
            let landing =
                Vec::from_iter(ids.iter().map(|pod| ground.pod(*pod).template).chain(arriving.iter().copied()));
            // Each node's part may be sound while all wait for each other. Another way may then have been passed over.
            let ordered = |events: Events| Found::new(ground, &events).ok_or(Doubt::RanOut);
            match exact::search(ground, &leaving, &landing, open, effort).and_then(|way| way.map(ordered).transpose()) {
                Ok(Some(better)) => (*found, best) = (Some(better), Some(price(&ids))),
                Ok(None) => {}
                Err(doubt) => drop(doubts.entry(size).or_insert(doubt)),
            }
        }
    }
    doubts
        .into_iter()
        .find(|(size, _)| best.is_none_or(|(moves, _)| *size < moves))
        .map_or(Ok(()), |(_, doubt)| Err(doubt))
}

/// The next as many positions below `count`, in lexical order.
fn next_subset(mut positions: Vec<usize>, count: usize) -> Option<Vec<usize>> {
    let size = positions.len();
    let raised = (0..size).rfind(|at| positions[*at] + size - at < count)?;
    let first = positions[raised] + 1;
    positions.splice(raised.., first..first + size - raised);
    Some(positions)
}
