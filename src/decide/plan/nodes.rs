//! How many more nodes of one shape some workloads need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::HOLD;
use super::answer::{Owner, Plan, Step};
use super::effort::{Doubt, Effort};
use super::ground::{Ground, NoSuchNode, PodId, ShapeId, Site, SiteId};
use super::packing::{Packed, Packer};
use super::script::{Act, Who};
use super::shape::Reception;
use super::steering::{self, Start};
use super::world::{Event, Events, World};
use crate::decide::admission::{Budget, Kubelet, Stop};
use crate::decide::ledger::Ledger;
use crate::model::candidate::Candidate;
use crate::model::cluster::{Node, Pod};
use crate::model::cluster_snapshot::SavedPod;
use crate::model::snapshot::Snapshot;

const HOSTNAME: &str = "kubernetes.io/hostname";
const STEPS_TO_IMPROVE: u64 = 200_000;

pub(crate) enum Like<'a> {
    Node(&'a str),
    Snapshot(&'a Snapshot),
}

#[derive(Debug, Serialize)]
pub(crate) struct Purchase {
    /// `None` if no number will do.
    pub nodes: Option<usize>,
    pub like: String,
    /// How many Pending pods it counts beside the new ones.
    pub pending: usize,
    #[serde(flatten)]
    pub plan: Plan,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NoPattern {
    #[error(transparent)]
    Missing(#[from] NoSuchNode),
    #[error("{0} has no object that numawatch's agent wrote; give a snapshot of it")]
    Inexact(String),
    #[error("the object of {0} is stale: {1}")]
    Stale(String, String),
    #[error("a new node would not admit the DaemonSet and static pods of {0}: {1}")]
    Daemons(String, String),
}

pub(crate) fn nodes(mut ground: Ground, like: Like, effort: &Effort) -> Result<Purchase, NoPattern> {
    let mut shut_out = daemon_sets_that_the_taint_bars(&ground, &like)?;
    let (like, node, kubelet) = pattern(&ground, like)?;
    let fresh = |number| fresh_site(number, node.as_deref(), &kubelet);
    let (present, new) = (ground.sites.len(), fresh(1).kubelet);
    let is_tempted = |pod: &SavedPod| ground.shapes[pod.template].reception(&new, true) != Reception::PassedOver;
    let is_coveted = ground.cluster.pods.iter().any(|pod| may_come(pod) && is_tempted(pod));
    let rivals = if is_coveted { rivals(&ground, &new, effort) } else { Vec::new() };
    let pods = Vec::from_iter(rivals.iter().map(|pod| ground.pod(*pod).template).chain(ground.arrivals()));
    pods.iter().for_each(|shape| _ = ground.queued.remove(shape));
    ground.keep_first(present);
    ground.sites.extend((1..=pods.len()).map(fresh));
    let pending = rivals.len();
    let (count, events, doubt) = match fewest(&ground, present, &pods, effort) {
        (count, Packed { world, left }, doubt) if left.is_empty() => (count, world.events, doubt),
        (_, Packed { mut left, .. }, doubt) => {
            left.retain(|shape| ground.workload_of(*shape).is_some());
            let cause = |shape: ShapeId| why_not_there(&new, &ground.shapes[shape].pod, doubt.as_ref());
            return Ok(Purchase { nodes: None, like, pending, plan: Plan::none(&ground, &left, cause, doubt.clone()) });
        }
    };
    ground.keep_first(present + count);
    let added = BTreeSet::from_iter(present..present + count);
    shut_out.retain(|_| is_coveted);
    let add = Step::Add { nodes: ground.names(&added), closed: is_coveted, shut_out };
    let steps = Vec::from_iter((count > 0).then_some(add));
    let start = Start { steps, closed: if is_coveted { added } else { BTreeSet::new() }, drained: &[] };
    let acts = landings(&ground, events, &rivals);
    let steered = steering::steer(&ground, start, acts, &|site| ground.sites[site].is_selected, effort);
    Ok(Purchase { nodes: Some(count), like, pending, plan: Plan::of(&ground, steered, doubt) })
}

/// The Pending pods that lack room now and would take that of a `new` node, unless the workloads need none.
fn rivals(ground: &Ground, new: &Kubelet, effort: &Effort) -> Vec<PodId> {
    let packer = Packer { open: &|site| ground.sites[site].is_selected, choice: usize::MAX };
    if packer
        .pack_or_prove(&World::new(ground), &ground.arrivals(), &effort.at_most(STEPS_TO_IMPROVE))
        .0
        .left
        .is_empty()
    {
        return Vec::new();
    }
    let mut shapes = ground.queued.clone();
    shapes.retain(|&id| {
        let (shape, has_room) = (&ground.shapes[id], || ground.scan(id, 1).iter().any(|(_, how)| how.is_admitted()));
        !shape.pod.constraints.is_gated() && shape.reception(new, true).is_admitted() && !has_room()
    });
    let is_rival = |pod: &SavedPod| may_come(pod) && shapes.contains(&pod.template);
    (0..ground.cluster.pods.len()).filter(|pod| is_rival(ground.pod(*pod))).collect()
}

/// A DaemonSet's pod waits for its own node.
fn may_come(pod: &SavedPod) -> bool {
    pod.is_queued() && !pod.is_of_its_node()
}

fn landings(ground: &Ground, events: Events, rivals: &[PodId]) -> Vec<Act> {
    let mut by_shape = BTreeMap::<ShapeId, Vec<PodId>>::new();
    rivals.iter().for_each(|pod| by_shape.entry(ground.pod(*pod).template).or_default().push(*pod));
    let landing = |(to, event)| {
        let Event::Land(shape) = event else { return None };
        let who = by_shape.get_mut(&shape).and_then(Vec::pop).map_or(Who::New(shape), Who::Replacement);
        Some(Act::Land { who, to })
    };
    events.into_iter().filter_map(landing).collect()
}

/// How many of the sites after the `present` ones it takes. There is one for each pod, so if all are too few, none will do.
fn fewest<'a>(
    ground: &'a Ground,
    present: usize,
    pods: &[ShapeId],
    effort: &Effort,
) -> (usize, Packed<'a>, Option<Doubt>) {
    let world = World::new(ground);
    let with = |more: usize| move |site: SiteId| site < present + more && ground.sites[site].is_selected;
    let pack = |more| Packer { open: &with(more), choice: usize::MAX }.pack(&world, pods, effort);
    let prove =
        |more, effort: &Effort| Packer { open: &with(more), choice: usize::MAX }.pack_or_prove(&world, pods, effort);
    let (mut untried, mut enough) = (0, pods.len());
    let (mut best, doubt) = prove(enough, effort);
    if !best.left.is_empty() {
        return (enough, best, doubt);
    }
    let last_used = best.world.changed.keys().last();
    enough = last_used.map_or(0, |site| (site + 1).saturating_sub(present));
    while untried < enough && effort.step().is_ok() {
        let middle = untried.midpoint(enough);
        match pack(middle) {
            packed if packed.left.is_empty() => (best, enough) = (packed, middle),
            _ => untried = middle + 1,
        }
    }
    let limited = effort.at_most(STEPS_TO_IMPROVE);
    while enough > 0 {
        if let Err(doubt) = limited.step() {
            return (enough, best, Some(doubt));
        }
        match prove(enough - 1, &limited) {
            (packed, _) if packed.left.is_empty() => (best, enough) = (packed, enough - 1),
            (_, doubt) => return (enough, best, doubt),
        }
    }
    (0, best, None)
}

/// Its name, its Node, and its kubelet with only the pods that every such node has.
fn pattern(ground: &Ground, like: Like) -> Result<(String, Option<Arc<Node>>, Kubelet), NoPattern> {
    let (name, node, kubelet, daemons): (_, _, _, Vec<Pod>) = match like {
        Like::Node(name) => {
            let site = &ground.sites[ground.site_named(name)?];
            if let Some(why) = ground.cluster.neglected.get(name) {
                return Err(NoPattern::Stale(name.into(), why.clone()));
            }
            let daemons = site.pods.iter().filter(|pod| ground.pod(**pod).is_of_its_node());
            let kubelet =
                Some(site.kubelet.clone()).filter(Kubelet::is_exact).ok_or(NoPattern::Inexact(name.into()))?;
            (name.to_owned(), Some(site.node.clone()), kubelet, daemons.map(|pod| ground.whole_pod(*pod)).collect())
        }
        Like::Snapshot(snapshot) => {
            let is_daemon = |pod: &&Arc<Pod>| {
                !pod.is_finished()
                    && (pod.is_mirror() || pod.metadata.owner_references.iter().any(|by| by.kind == "DaemonSet"))
            };
            let daemons = snapshot.pods.iter().flatten().filter(is_daemon).map(|pod| Pod::clone(pod));
            let kubelet = Kubelet::observed(snapshot, &Ledger::of(snapshot));
            (snapshot.node_name.clone(), snapshot.node.clone(), kubelet, daemons.collect())
        }
    };
    let mut kubelet =
        kubelet.emptied(kubelet.rules().clone()).with_node(node.as_deref().map(|node| Arc::new(node.untroubled())));
    for daemon in daemons {
        let verdict = kubelet.place(daemon.kubelet_uid(), &Candidate::copy_of(&daemon), &Budget::default());
        verdict.into_result().map_err(|stop| NoPattern::Daemons(name.clone(), cause(stop)))?;
        kubelet.start(daemon.kubelet_uid());
    }
    Ok((name, node, kubelet))
}

/// A snapshot shows no tolerations, so all of its DaemonSets count.
fn daemon_sets_that_the_taint_bars(ground: &Ground, like: &Like) -> Result<Vec<Owner>, NoSuchNode> {
    let owners: BTreeSet<Owner> = match like {
        Like::Node(name) => {
            let pods = ground.sites[ground.site_named(name)?].pods.iter();
            let barred = pods.filter(|pod| !ground.shape_of(**pod).tolerates(HOLD));
            barred.map(|pod| Owner::of(ground, Who::Replacement(*pod))).collect()
        }
        Like::Snapshot(snapshot) => {
            let owner = |pod: &Arc<Pod>| {
                let (controller, namespace) = (pod.controller()?, Some(pod.metadata.namespace.clone()));
                Some(Owner { kind: controller.kind.clone(), namespace, name: controller.name.clone() })
            };
            snapshot.pods.iter().flatten().filter_map(owner).collect()
        }
    };
    Ok(owners.into_iter().filter(|owner| owner.kind == "DaemonSet").collect())
}

/// It has the pattern's labels, and those of its taints that are not about its condition.
fn fresh_site(number: usize, pattern: Option<&Node>, kubelet: &Kubelet) -> Site {
    let mut node = pattern.map(Node::untroubled).unwrap_or_default();
    node.metadata.name = format!("(new {number})");
    node.metadata.labels.insert(HOSTNAME.into(), node.metadata.name.clone());
    let taints = pattern.iter().flat_map(|pattern| &pattern.spec.taints);
    node.spec.taints.extend(taints.filter(|taint| !taint.key.starts_with("node.kubernetes.io/")).cloned());
    let node = Arc::new(node);
    let kubelet = kubelet.clone().with_node(pattern.map(|_| node.clone()));
    Site { node, object: None, kubelet, unknown: None, is_selected: true, pods: Vec::new(), repels_pods: false }
}

fn why_not_there(kubelet: &Kubelet, pod: &Candidate, doubt: Option<&Doubt>) -> String {
    let refusal = || kubelet.judge(pod, &Budget::default()).into_result().err().map(cause);
    let why = crate::decide::admission::why_unschedulable(kubelet, pod).or_else(refusal);
    match (why, doubt) {
        (None, Some(doubt)) => doubt.to_string(),
        (why, _) => format!("on a new node, {}", why.as_deref().unwrap_or("there is too little room")),
    }
}

fn cause(stop: Stop) -> String {
    match stop {
        Stop::Refused(refusal) => refusal.cause.to_string(),
        Stop::Unknown(why) => why.to_string(),
    }
}
