//! Every node's kubelet, as it will be when a pod that is bound now reaches it.
//!
//! A node's object trails its pods. A pod that is bound and not yet in the object is *assumed*, whoever bound it, so all
//! of this can be rebuilt from the API server. Times are spans since any fixed moment.

mod binding;
mod demand;
mod futures;
mod node;
mod outlook;
mod pods;
mod preemption;
mod score;
mod sieve;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use binding::{Clearance, Holdup};
use demand::Demands;
pub(crate) use demand::{Demand, may_be_sensitive};
use node::{Node, Object};
pub(crate) use outlook::{Obstacle, Outlook};
use pods::Whereabouts;
pub(crate) use preemption::{Preemptor, Victims};
pub(crate) use score::{Fit, Scoring, scores};
pub(crate) use sieve::{Sieve, Sleeper};

use super::admission::{Budget, Kubelet};
use crate::model::cluster::Pod;

/// What a question about every node may cost in all, and the least that one node gets of it.
const STEPS_FOR_ALL: usize = 200_000_000;
const LEAST_STEPS: usize = 40_000;
const SMALL_CLUSTER: usize = 50;

/// A pod's UID in the API.
type Uid = Arc<str>;
/// A node's place in [`Fleet::nodes`].
type Slot = usize;

#[derive(Clone, Default)]
pub(crate) struct Fleet {
    /// An open verdict bars its node.
    is_strict: bool,
    nodes: Vec<Node>,
    slots: HashMap<String, Slot>,
    free_slots: Vec<Slot>,
    /// The nodes that have changed since the [`Sieve`] last looked.
    changed: BTreeSet<Slot>,
    /// Every unbound pod. Of the others, the agents and those with a demand.
    pods: HashMap<Uid, Whereabouts>,
    demands: Demands,
    now: Duration,
    version: u64,
}

/// How many nodes are in each state, and how many pods are assumed.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Census {
    pub exact: usize,
    pub stale: usize,
    pub coarse: usize,
    pub unpublished: usize,
    pub assumed_pods: usize,
}

impl Fleet {
    pub(crate) fn new(is_strict: bool) -> Self {
        Self { is_strict, ..Self::default() }
    }

    /// Grows with each change.
    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    /// `None` for a pod that no manager of any node would touch.
    pub(crate) fn demand_of(&mut self, pod: &Pod) -> Option<Arc<Demand>> {
        self.demands.of(pod)
    }

    pub(crate) fn set_object(&mut self, name: &str, kubelet: Kubelet) {
        let object = if kubelet.is_exact() { Object::Exact(kubelet.managers_only()) } else { Object::Coarse };
        let slot = self.slot(name);
        self.change(slot, |node| node.object = object);
    }

    pub(crate) fn remove_object(&mut self, name: &str) {
        if let Some(&slot) = self.slots.get(name) {
            self.change(slot, |node| node.object = Object::Missing);
        }
    }

    /// After a list, which shows no deletions.
    pub(crate) fn retain_objects(&mut self, is_listed: impl Fn(&str) -> bool) {
        let has_object = |slot: Slot| !matches!(self.nodes[slot].object, Object::Missing);
        let gone = self.slots.iter().filter(|(name, slot)| has_object(**slot) && !is_listed(name));
        for slot in Vec::from_iter(gone.map(|(_, slot)| *slot)) {
            self.change(slot, |node| node.object = Object::Missing);
        }
    }

    /// Lets time pass: objects go stale, and what nothing refers to is dropped.
    pub(crate) fn advance_to(&mut self, now: Duration) {
        self.now = now;
        self.drop_lapsed_nominations();
        for slot in 0..self.nodes.len() {
            if self.nodes[slot].is_stale() != self.nodes[slot].is_overdue(now) {
                self.change(slot, |_| ());
            }
        }
        let vacated = self.slots.extract_if(|_, slot| self.nodes[*slot].is_vacant());
        self.free_slots.extend(vacated.map(|(_, slot)| slot));
        self.demands.drop_unused();
    }

    pub(crate) fn census(&self) -> Census {
        let mut census = Census::default();
        for node in &self.nodes {
            census.assumed_pods += node.assumed();
            match node.object {
                Object::Missing => census.unpublished += usize::from(!node.agents.is_empty()),
                Object::Coarse => census.coarse += 1,
                Object::Exact(_) if node.is_stale() => census.stale += 1,
                Object::Exact(_) => census.exact += 1,
            }
        }
        census
    }

    fn outlook(&self, slot: Slot, demand: &Demand) -> Outlook {
        self.by_policy(self.nodes[slot].outlook(demand, &self.budget()))
    }

    fn by_policy(&self, outlook: Outlook) -> Outlook {
        if self.is_strict && outlook == Outlook::Open { Outlook::Barred(Obstacle::Uncertain) } else { outlook }
    }

    /// For one node. In a small cluster it is what `fit` has.
    fn budget(&self) -> Budget {
        Budget::new((STEPS_FOR_ALL / self.slots.len().max(SMALL_CLUSTER)).max(LEAST_STEPS))
    }

    fn slot(&mut self, name: &str) -> Slot {
        if let Some(&slot) = self.slots.get(name) {
            return slot;
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            self.nodes.len() - 1
        });
        self.slots.insert(name.to_owned(), slot);
        slot
    }

    fn change(&mut self, slot: Slot, change: impl FnOnce(&mut Node)) {
        change(&mut self.nodes[slot]);
        self.nodes[slot].refresh(self.now);
        self.changed.insert(slot);
        self.version += 1;
    }
}
