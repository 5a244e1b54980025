//! Would the kubelet admit this pod? A model of its admission, as a pure function of a node's state.
//!
//! The kubelet asks in this order, and its first "no" is the reason: node pressure ([`rules`]), the resource
//! managers ([`managers`]), then whether the node as a whole has room and matches the pod ([`rules`] again).

mod cause;
mod cpu;
mod devices;
mod hints;
mod managers;
mod mask;
mod memory;
mod node;
mod observed;
mod published;
mod rules;
mod search;
mod shrink;
#[cfg(test)]
mod tests;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use managers::{Grant, Grants, Managers};
pub(crate) use node::NodeState;
use node::Stock;
use rules::Room;
pub(crate) use rules::why_unschedulable;
use search::{Budget, Unknown};
pub(crate) use shrink::{Change, largest_fit};
pub(crate) use warnings::{unchecked, warnings};

use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId};
use crate::model::candidate::Candidate;
use crate::model::cluster::Container;

/// What becomes of some replicas of a pod that are sent to one node, each after the last has started.
#[derive(Debug)]
pub(crate) struct Forecast {
    /// The containers of each replica that is admitted.
    pub admitted: Vec<Vec<Placement>>,
    /// What stops the next one, unless all are admitted.
    pub stop: Option<Stop>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Refused(Refusal),
    /// The outcome cannot be predicted, for this reason.
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    /// The pod's `status.reason`.
    pub reason: String,
    /// What the kubelet may say instead, where that is up to chance.
    pub other_reasons: BTreeSet<String>,
    pub cause: String,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Placement {
    pub name: String,
    /// Those of all its resources.
    pub zones: BTreeSet<NodeId>,
    pub resources: BTreeMap<String, Share>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Share {
    pub amount: u64,
    pub zones: BTreeSet<NodeId>,
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: Option<CpuSet>,
    /// If not, the container gets some of the `zones`.
    pub certain: bool,
}

impl Refusal {
    fn new(reason: impl Into<String>, cause: String) -> Self {
        Self { reason: reason.into(), other_reasons: BTreeSet::new(), cause }
    }
}

impl From<Unknown> for Stop {
    fn from(Unknown(why): Unknown) -> Self {
        Self::Unknown(why)
    }
}

pub(crate) fn forecast(node: &NodeState, pod: &Candidate, replicas: usize) -> Forecast {
    let budget = Budget::new();
    let mut trial = Trial::new(node, &budget);
    let mut admitted = Vec::new();
    while admitted.len() < replicas {
        match trial.admit(pod, admitted.len() + 1 < replicas) {
            Ok(grants) => admitted.push(placements(node, pod, grants)),
            Err(stop) => return Forecast { admitted, stop: Some(stop) },
        }
    }
    Forecast { admitted, stop: None }
}

/// A node while pods are tried on it.
struct Trial<'a> {
    node: &'a NodeState,
    /// What the managers may have left. There are several only if the choice of devices was open.
    stocks: BTreeSet<Stock>,
    room: Room,
    budget: &'a Budget,
}

impl<'a> Trial<'a> {
    fn new(node: &'a NodeState, budget: &'a Budget) -> Self {
        Self { node, stocks: [node.stock.clone()].into(), room: node.room.clone(), budget }
    }

    /// Whether the pod is sure to be admitted. It is quicker than `admit`, which explains a refusal.
    fn fits(&self, pod: &Candidate) -> bool {
        let has_room = |stock: &Stock| rules::check_node(self.node, &self.room, stock, pod).is_ok();
        let outcomes = Managers::new(self.node, &pod.spec, self.budget).admit(&self.stocks, false);
        rules::check_pressure(self.node, pod).is_ok()
            && outcomes.is_ok_and(|outcomes| outcomes.refused.is_empty() && outcomes.admitted.iter().all(has_room))
    }

    fn admit(&mut self, pod: &Candidate, more_follow: bool) -> Result<Vec<Grants>, Stop> {
        rules::check_pressure(self.node, pod).map_err(Stop::Refused)?;
        let outcomes = Managers::new(self.node, &pod.spec, self.budget).admit(&self.stocks, more_follow)?;
        let mut refusals: Vec<_> =
            outcomes.refused.iter().take(1).map(|failure| cause::explain(self.node, failure)).collect();
        if let Some(stock) = outcomes.admitted.first() {
            match (rules::check_node(self.node, &self.room, stock, pod), refusals.first()) {
                (Ok(()), None) => {}
                (Ok(()), Some(refusal)) => {
                    return Err(Stop::Unknown(format!(
                        "it depends on which devices the kubelet picks; at worst, {}",
                        refusal.cause
                    )));
                }
                (Err(Stop::Refused(refusal)), _) => refusals.push(refusal),
                (Err(unknown), _) => return Err(unknown),
            }
        }
        if let Some(mut refusal) = refusals.pop() {
            refusal.other_reasons.extend(outcomes.refused.iter().flat_map(cause::reasons).map(ToString::to_string));
            refusal.other_reasons.remove(&refusal.reason);
            return Err(Stop::Refused(refusal));
        }
        self.stocks = outcomes.admitted;
        self.room.add(&pod.spec);
        Ok(outcomes.grants)
    }
}

fn placements(node: &NodeState, pod: &Candidate, grants: Vec<Grants>) -> Vec<Placement> {
    let share = |grant: Grant| Share {
        amount: grant.amount,
        zones: node.ids(grant.zones).collect(),
        cpus: grant.cpus.filter(|_| node.knows_cpu_numbers),
        certain: grant.is_exact,
    };
    let placement = |(container, grants): (&Container, Grants)| Placement {
        name: container.name.clone(),
        zones: node.ids(grants.values().map(|grant| grant.zones).collect()).collect(),
        resources: grants.into_iter().map(|(resource, grant)| (resource, share(grant))).collect(),
    };
    pod.spec.all_containers().zip(grants).map(placement).collect()
}
