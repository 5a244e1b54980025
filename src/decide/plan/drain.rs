//! Where the pods of some nodes would go.

use serde::Serialize;

use super::answer::{Move, Owner, Plan, Step, Stranded, all_of, why_no_place};
use super::effort::{Doubt, Effort};
use super::ground::{Ground, NoSuchNode, PodId, Site, SiteId};
use super::packing::{Packed, Packer};
use super::room::SURE_CONTROLLERS;
use super::script::{Act, Who};
use super::steering::{self, Start};
use super::world::{Event, World};
use crate::model::cluster_snapshot::Stage;

const CORDON: &str = "node.kubernetes.io/unschedulable";
/// So that one hard node does not use up the time of all the others.
const STEPS_FOR_EACH: u64 = 100_000;

/// Each node, drained by itself.
#[derive(Debug, Serialize)]
pub(crate) struct Drains {
    pub nodes: Vec<Drain>,
    /// Of all of them. Each `to` is one that would do.
    pub moves: Vec<Move>,
}

/// Its plan has no steps and no zones.
#[derive(Debug, Serialize)]
pub(crate) struct Drain {
    pub name: String,
    #[serde(flatten)]
    pub plan: Plan,
}

impl Drains {
    pub(crate) fn verdict(&self) -> Option<bool> {
        all_of(self.nodes.iter().map(|node| node.plan.verdict()))
    }
}

pub(crate) fn drain(ground: &Ground, nodes: &[String], effort: &Effort) -> Result<Plan, NoSuchNode> {
    let mut drained = nodes.iter().map(|name| ground.site_named(name)).collect::<Result<Vec<_>, _>>()?;
    drained.sort_unstable();
    drained.dedup();
    let (acts, outline) = outline(ground, &drained, usize::MAX, effort);
    if !outline.found {
        return Ok(outline);
    }
    let open = |site: SiteId| ground.sites[site].is_selected && !drained.contains(&site);
    // A pod that tolerates the cordon would come straight back.
    let needs_taint =
        acts.iter().filter_map(|act| act.departure()).any(|(pod, _)| ground.shape_of(pod).tolerates(CORDON));
    let nodes = || ground.names(&drained);
    let first =
        [Step::Cordon { nodes: nodes() }].into_iter().chain(needs_taint.then(|| Step::Close { nodes: nodes() }));
    let start = Start { steps: first.collect(), drained: &drained, ..Start::default() };
    let mut plan = Plan::of(ground, steering::steer(ground, start, acts, &open, effort), None);
    plan.steps.extend(needs_taint.then(|| Step::Open { nodes: nodes() }));
    outline.unmodelled.into_iter().for_each(|(what, who)| plan.unmodelled.entry(what).or_default().extend(who));
    Ok(plan)
}

pub(crate) fn drain_any_one(ground: &Ground, effort: &Effort) -> Drains {
    let drain = |(id, site): (SiteId, &Site)| Drain {
        name: site.name().into(),
        plan: match effort.step() {
            // With a taker for each pod beside the node itself, more cannot help.
            Ok(()) => outline(ground, &[id], site.pods.len() + 1, &effort.at_most(STEPS_FOR_EACH)).1,
            Err(doubt) => Plan { lacks_a_verdict: true, ..Plan::doubting(Some(doubt)) },
        },
    };
    let nodes = Vec::from_iter(ground.sites.iter().enumerate().filter(|(_, site)| site.is_selected).map(drain));
    Drains { moves: nodes.iter().flat_map(|node| &node.plan.moves).cloned().collect(), nodes }
}

/// The moves, and a plan that has no steps.
fn outline(ground: &Ground, drained: &[SiteId], choice: usize, effort: &Effort) -> (Vec<Act>, Plan) {
    let (mut leaving, mut stranded) = (Vec::new(), Vec::new());
    for (from, id) in drained.iter().flat_map(|site| ground.sites[*site].pods.iter().map(|pod| (*site, *pod))) {
        let pod = ground.pod(id);
        let is_lost = pod.controller.is_none().then(|| "no controller would recreate it".to_owned());
        match is_lost.or_else(|| ground.blocking_budget(id)) {
            _ if pod.is_of_its_node() || pod.stage == Stage::Leaving => {}
            Some(cause) => stranded.push(strand(ground, id, cause)),
            None => leaving.push((id, from)),
        }
    }
    let open = |site: SiteId| ground.sites[site].is_selected && !drained.contains(&site);
    let (packer, world) = (Packer { open: &open, choice }, World::new(ground));
    let shapes = Vec::from_iter(leaving.iter().map(|(pod, _)| ground.pod(*pod).template));
    let (Packed { world, .. }, doubt): (_, Option<Doubt>) = match stranded.is_empty() {
        true => packer.pack_or_prove(&world, &shapes, effort),
        false => (packer.pack(&world, &shapes, effort), None),
    };

    let (mut acts, mut plan) = (Vec::new(), Plan::doubting(doubt));
    for (to, event) in world.events {
        let Some(at) = leaving.iter().position(|(pod, _)| event == Event::Land(ground.pod(*pod).template)) else {
            continue;
        };
        let (id, from) = leaving.remove(at);
        acts.push(Act::Move { pod: id, from, to });
        let (pod, who) = (ground.pod(id), Who::Replacement(id));
        plan.note(ground, who, to);
        plan.moves.push(Move::new(ground, id, to, true));
        let is_unsure = pod.controller.as_ref().is_some_and(|owner| !SURE_CONTROLLERS.contains(&owner.kind.as_str()));
        let doubts = [
            (is_unsure, "a controller that may not recreate it"),
            (ground.may_wait_for_a_sibling(id), "a StatefulSet that may first wait for a pod that is not ready"),
        ];
        for (_, what) in doubts.into_iter().filter(|(applies, _)| *applies) {
            plan.unmodelled.entry(what).or_default().insert(Owner::of(ground, who).to_string());
        }
    }
    let homeless =
        |(pod, _): (PodId, SiteId)| strand(ground, pod, why_no_place(ground, ground.pod(pod).template, &open));
    stranded.extend(leaving.into_iter().map(homeless));
    plan.moves.iter_mut().for_each(|each| each.may_go_elsewhere = stranded.is_empty());
    (acts, Plan { found: stranded.is_empty(), stranded, ..plan })
}

fn strand(ground: &Ground, pod: PodId, cause: String) -> Stranded {
    let pod = ground.pod(pod).name.clone();
    Stranded { owner: Owner { kind: "Pod".into(), namespace: Some(pod.namespace), name: pod.name }, replicas: 1, cause }
}
