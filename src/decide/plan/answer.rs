//! A plan, as the JSON output has it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::effort::Doubt;
use super::ground::{Ground, PodId, ShapeId, SiteId};
use super::packing::tally;
use super::script::Who;
use super::shape::Reception;
use super::steering::{Landing, Steered};
use super::world::{Open, World};
use crate::base::input::is_default;
use crate::base::text;
use crate::base::units::{CPU, MEMORY, NodeId};
use crate::decide::admission::Kubelet;
use crate::model::kubelet::PodName;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Plan {
    pub found: bool,
    /// That no plan is smaller, or if none was found, that there is none.
    pub proven: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub why_unproven: Option<String>,
    /// It is unproven because some kubelet's verdict is not known.
    #[serde(skip)]
    pub lacks_a_verdict: bool,
    pub moves: Vec<Move>,
    /// Where the new pods go, and the Pending ones that `nodes` counts.
    pub placed: Vec<Placed>,
    pub stranded: Vec<Stranded>,
    /// How many pods `room` may not move, by reason. Only where it found no plan.
    #[serde(skip_serializing_if = "is_default")]
    pub held: BTreeMap<&'static str, usize>,
    pub steps: Vec<Step>,
    pub zones: Vec<ZoneChange>,
    /// What pods of the plan have that it does not follow, each with who has it.
    pub unmodelled: BTreeMap<&'static str, BTreeSet<String>>,
    /// Those of the plan whose scheduler does not ask the extender, so that the steps must do its work.
    pub unguarded: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Move {
    #[serde(flatten)]
    pub pod: PodName,
    pub from: String,
    pub to: String,
    /// The plan holds wherever the scheduler sends it, and `to` is the likeliest.
    pub may_go_elsewhere: bool,
    pub loses_empty_dir: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Placed {
    #[serde(flatten)]
    pub owner: Owner,
    pub to: String,
    pub replicas: usize,
    pub may_go_elsewhere: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct Stranded {
    #[serde(flatten)]
    pub owner: Owner,
    pub replicas: usize,
    pub cause: String,
}

/// A workload. A new one has no namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Owner {
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Debug, Serialize)]
#[serde(tag = "action", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Step {
    /// Makes new nodes, which the other steps call by these names.
    Add {
        nodes: Vec<String>,
        /// They must join with the taint, or pods that are Pending would take them.
        closed: bool,
        /// The DaemonSets that must first be given a toleration of it.
        shut_out: Vec<Owner>,
    },
    Cordon {
        nodes: Vec<String>,
    },
    /// Taints them.
    Close {
        nodes: Vec<String>,
    },
    /// Takes the taint away.
    Open {
        nodes: Vec<String>,
    },
    /// It is over once the pod has gone.
    Evict {
        #[serde(flatten)]
        pod: PodName,
    },
    Apply,
    /// Gives the node's taint this value, and one waiting pod a toleration of it.
    Pass {
        owner: Owner,
        node: String,
        token: String,
    },
    /// Until one more pod is ready on the node, or without a node, until none of these waits.
    Wait {
        owners: Vec<Owner>,
        node: Option<String>,
    },
    Drain {
        nodes: Vec<String>,
        /// kubectl refuses to, without a flag.
        deletes_empty_dirs: bool,
    },
}

/// What is free of one resource in one zone.
#[derive(Debug, Serialize)]
pub(crate) struct ZoneChange {
    pub node: String,
    pub numa: NodeId,
    pub resource: String,
    /// `None` while its manager is off.
    pub before: Option<u64>,
    pub after: Option<u64>,
}

/// One no is a no, whatever is not known.
pub(super) fn all_of(verdicts: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    verdicts.min_by_key(|verdict| (*verdict != Some(false), verdict.is_some())).unwrap_or(Some(true))
}

impl Plan {
    pub(crate) fn verdict(&self) -> Option<bool> {
        (self.found || !self.lacks_a_verdict).then_some(self.found)
    }

    pub(super) fn of(ground: &Ground, Steered { steps, landings, end }: Steered, doubt: Option<Doubt>) -> Self {
        let mut plan = Self { found: true, steps, ..Self::doubting(doubt) };
        let mut placed = BTreeMap::<(ShapeId, Owner, SiteId), (usize, bool)>::new();
        for Landing { who, to, may_go_elsewhere } in landings {
            match who {
                Who::Replacement(pod) if !ground.pod(pod).is_queued() => {
                    plan.moves.push(Move::new(ground, pod, to, may_go_elsewhere))
                }
                _ => {
                    let (replicas, is_free) =
                        placed.entry((who.shape(ground), Owner::of(ground, who), to)).or_default();
                    (*replicas, *is_free) = (*replicas + 1, *is_free || may_go_elsewhere);
                }
            }
            plan.note(ground, who, to);
        }
        for ((_, owner, to), (replicas, may_go_elsewhere)) in placed {
            let to = ground.sites[to].name().to_owned();
            plan.placed.push(Placed { owner, to, replicas, may_go_elsewhere });
        }
        for (site, after) in &end.changed {
            let site = &ground.sites[*site];
            plan.zones.extend(ZoneChange::all(site.name(), &site.kubelet, after));
        }
        plan
    }

    /// `left` has an entry for each new pod that has no place as things are.
    pub(super) fn none(
        ground: &Ground,
        left: &[ShapeId],
        cause: impl Fn(ShapeId) -> String,
        doubt: Option<Doubt>,
    ) -> Self {
        let stranded =
            |(shape, replicas)| Stranded { owner: Owner::of(ground, Who::New(shape)), replicas, cause: cause(shape) };
        Self { stranded: tally(left).into_iter().map(stranded).collect(), ..Self::doubting(doubt) }
    }

    pub(super) fn doubting(doubt: Option<Doubt>) -> Self {
        Self {
            proven: doubt.is_none(),
            lacks_a_verdict: matches!(doubt, Some(Doubt::Unjudged { .. })),
            why_unproven: doubt.map(|doubt| doubt.to_string()),
            ..Self::default()
        }
    }

    pub(super) fn note(&mut self, ground: &Ground, who: Who, to: SiteId) {
        let (shape, name) = (&ground.shapes[who.shape(ground)], || Owner::of(ground, who).to_string());
        shape.unmodelled().into_iter().for_each(|what| _ = self.unmodelled.entry(what).or_default().insert(name()));
        self.unguarded.extend(shape.is_unguarded.then(name));
        let site = &ground.sites[to];
        if site.repels_pods {
            self.unmodelled.entry("other pods' anti-affinity").or_default().insert(format!("Node {}", site.name()));
        }
    }
}

/// What the nodes that may be used do with a pod, as they are.
pub(super) fn why_no_place(ground: &Ground, shape: ShapeId, open: Open) -> String {
    let mut counts = [0; 3];
    for (_, reception) in World::new(ground).receptions(shape, 1).into_iter().filter(|(site, _)| open(*site)) {
        match reception {
            Reception::Admitted(_) => return "other pods of the plan need the same room".into(),
            Reception::Refused => counts[0] += 1,
            Reception::Unsure => counts[1] += 1,
            Reception::PassedOver => {}
        }
    }
    counts[2] = (0..ground.sites.len()).filter(|site| open(*site)).count() - counts[0] - counts[1];
    let reasons = ["the kubelet would refuse it", "it cannot be judged", "it lacks room or a match"];
    let parts = counts.into_iter().zip(reasons).filter(|(count, _)| *count > 0);
    let worded =
        |(count, what): (usize, &str)| format!("{what} on {count} {}", if count == 1 { "node" } else { "nodes" });
    let parts = text::join(parts.map(worded), "; ");
    if parts.is_empty() { "there is no other node".into() } else { parts }
}

impl Move {
    pub(super) fn new(ground: &Ground, id: PodId, to: SiteId, may_go_elsewhere: bool) -> Self {
        let (pod, to) = (ground.pod(id), ground.sites[to].name().into());
        let loses_empty_dir = ground.shape_of(id).pod.constraints.has_empty_dir();
        Self { pod: pod.name.clone(), from: pod.node.clone(), to, may_go_elsewhere, loses_empty_dir }
    }
}

impl Owner {
    pub(super) fn of(ground: &Ground, who: Who) -> Self {
        let (kind, namespace, name) = match who {
            Who::New(shape) => {
                let workload = &ground.wanted[shape - ground.cluster.templates.len()];
                (&*workload.kind, None, &workload.name)
            }
            Who::Replacement(pod) => {
                let pod = ground.pod(pod);
                let (kind, name) = pod.controller.as_ref().map_or(("Pod", &pod.name.name), |by| (&by.kind, &by.name));
                (kind, Some(pod.name.namespace.clone()), name)
            }
        };
        Self { kind: kind.into(), namespace, name: name.clone() }
    }
}

impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, text::join(self.namespace.iter().chain([&self.name]), "/"))
    }
}

impl ZoneChange {
    /// CPUs and memory, and each other resource that changes.
    pub(super) fn all(node: &str, before: &Kubelet, after: &Kubelet) -> Vec<Self> {
        let mut changes = Vec::new();
        let others =
            BTreeSet::from_iter(after.device_resources().chain(before.page_resources()).chain(after.page_resources()));
        for resource in [CPU, MEMORY].into_iter().chain(others) {
            let free =
                |kubelet: &Kubelet| BTreeMap::from_iter(kubelet.supply(resource).map(|(id, free, _)| (id, free)));
            let (before, after) = (free(before), free(after));
            let zones =
                before.keys().chain(after.keys()).filter(|_| before != after || [CPU, MEMORY].contains(&resource));
            changes.extend(BTreeSet::from_iter(zones).into_iter().map(|id| Self {
                node: node.into(),
                numa: *id,
                resource: resource.into(),
                before: before.get(id).copied(),
                after: after.get(id).copied(),
            }));
        }
        changes.sort_by_key(|change| change.numa);
        changes
    }
}
