//! A kind of pod, and what a node does with one.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::base::units::{CPU, MEMORY, Quantity, ResourceList, is_extended};
use crate::decide::admission::{self, Budget, Kubelet, Verdict};
use crate::decide::fleet::{self, Fit, Scoring};
use crate::model::candidate::Candidate;
use crate::model::cluster::Taint;
use crate::model::rules::Rules;

/// The key of the taint with which steps keep pods off a node.
pub(crate) const HOLD: &str = "numawatch.io/plan";

pub(super) struct Shape {
    pub pod: Candidate,
    /// What it adds to a node's totals.
    pub charge: ResourceList,
    /// Whether the managers of some node might act on it.
    pub is_sensitive: bool,
    /// Its scheduler does not ask the extender, and so may send it to a kubelet that refuses it.
    pub is_unguarded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reception {
    /// No scheduler would send it there.
    PassedOver,
    /// The node as a whole has room, and its kubelet refuses.
    Refused,
    Unsure,
    Admitted(Appeal),
}

/// How much the scheduler likes a node: the extender's score, then its own taste for empty nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Appeal {
    pub merit: Option<(bool, u32)>,
    pub spare_cpu: Quantity,
}

impl Shape {
    /// `offered` has the resources of which some node has any.
    pub fn new(pod: Candidate, guarded: &[String], offered: &BTreeSet<&String>) -> Self {
        let is_sensitive = fleet::may_be_sensitive(&pod.spec, pod.class(&Rules::default()));
        let is_unguarded = is_sensitive && !guarded.iter().any(|name| name == pod.constraints.scheduler());
        let mut charge = admission::charge(pod.spec.requests());
        // A device that no node offers may yet come through DRA, or with a new node.
        charge.retain(|name, amount| !amount.is_zero() && (!is_extended(name) || offered.contains(name)));
        Self { pod, charge, is_sensitive, is_unguarded }
    }

    /// `is_known` says whether the kubelet's managers are.
    pub fn reception(&self, kubelet: &Kubelet, is_known: bool) -> Reception {
        if !self.has_room_on(kubelet) || !kubelet.suits(&self.pod) {
            return Reception::PassedOver;
        } else if self.is_sensitive && (!is_known || kubelet.leaves_to_dra(&self.pod)) {
            return Reception::Unsure;
        }
        match kubelet.screen(&self.pod, &Budget::default()) {
            Verdict::Refused(_) => Reception::Refused,
            Verdict::Unknown(_) => Reception::Unsure,
            Verdict::Admitted(containers) => Reception::Admitted(Appeal {
                merit: self
                    .is_sensitive
                    .then(|| Fit::of(kubelet, &self.pod.spec, &containers).rank(Scoring::default())),
                spare_cpu: kubelet.spare(CPU),
            }),
        }
    }

    pub fn has_room_on(&self, kubelet: &Kubelet) -> bool {
        self.charge.iter().all(|(resource, asked)| *asked <= kubelet.spare(resource))
    }

    pub fn priority(&self) -> i32 {
        self.pod.spec.priority.unwrap_or_default()
    }

    pub fn asks(&self, resource: &str) -> Quantity {
        self.charge.get(resource).copied().unwrap_or_default()
    }

    /// Sorts the harder to place first.
    pub fn bulk(&self) -> impl Ord + use<> {
        Reverse((self.is_sensitive, self.asks(CPU), self.asks(MEMORY)))
    }

    pub fn can_be_steered(&self) -> bool {
        self.pod.spec.node_name.is_empty() && !self.tolerates(HOLD)
    }

    pub fn tolerates(&self, key: &str) -> bool {
        let taint = Taint { key: key.into(), value: String::new(), effect: "NoSchedule".into() };
        self.pod.constraints.tolerates(&taint, &Rules::default())
    }

    /// What it has that a plan does not follow.
    pub fn unmodelled(&self) -> Vec<&'static str> {
        let mut found = self.pod.constraints.beyond_the_node();
        found.extend((!self.pod.spec.resource_claims.is_empty()).then_some("DRA claims"));
        let lacks_overhead = self.pod.constraints.runtime_class_name.is_some() && self.pod.spec.overhead.is_empty();
        found.extend(lacks_overhead.then_some("a RuntimeClass"));
        found.extend(
            (!self.can_be_steered()).then_some("a nodeName or a toleration of every taint, so no step steers it"),
        );
        found
    }
}

impl Reception {
    pub fn is_admitted(self) -> bool {
        matches!(self, Self::Admitted(_))
    }
}
