//! Which pods are reclaimed, which of those may never be evicted, and what each is charged.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::usage::Footprint;
use super::{Charge, Lent, Policy};
use crate::base::units::NodeId;
use crate::decide::pressure::{Amounts, Scope};
use crate::model::cluster::Pod;

pub(crate) const QOS_LEVEL: &str = "katalyst.kubewharf.io/qos_level";
pub(crate) const BOUND_ZONE: &str = "katalyst.kubewharf.io/numa_bind_result";
pub(crate) const TAKES_WARNINGS: &str = "katalyst.kubewharf.io/pod_soft_evict_notify";
pub(crate) const OPT_OUT: &str = "numawatch.io/never-evict";

const CRITICAL_PRIORITY: i32 = 2_000_000_000;
const USUAL_GRACE_SECONDS: i64 = 30;

/// Charges by zone ID.
pub(crate) type Shares = BTreeMap<String, Amounts>;

/// A reclaimed pod and its charges.
#[derive(Clone, Debug)]
pub(crate) struct Borrower {
    pub pod: Arc<Pod>,
    pub on_node: Amounts,
    pub in_zones: Shares,
    pub spared: Option<Spared>,
}

/// Why a pod is charged, and yet is no candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Spared {
    Static,
    DaemonSet,
    Critical,
    OptedOut,
    NoController,
    OtherNamespace,
    /// The API server would not evict it a moment ago.
    Refused,
}

/// Katalyst's class has the last word, so a pod that it calls anything else is safe whatever it requests.
pub(crate) fn is_reclaimed(pod: &Pod, policy: &Policy) -> bool {
    match pod.metadata.annotations.get(QOS_LEVEL) {
        Some(level) => level == "reclaimed_cores",
        None => Lent::BOTH.into_iter().any(|lent| request(pod, policy, lent) > 0),
    }
}

pub(crate) fn request(pod: &Pod, policy: &Policy, lent: Lent) -> u64 {
    pod.spec.requests().get(policy.resource(lent)).map_or(0, |request| request.value())
}

/// The pod's own grace period, within the limit. Never zero, which would be a forced delete.
pub(crate) fn grace_seconds(pod: &Pod, limit: Duration) -> i64 {
    let own = pod.spec.termination_grace_period_seconds.unwrap_or(USUAL_GRACE_SECONDS);
    own.min(limit.as_secs().cast_signed()).max(1)
}

impl Borrower {
    pub(crate) fn new(pod: Arc<Pod>, footprint: &Footprint, policy: &Policy) -> Self {
        let unmeasured = footprint.unmeasured();
        let footprint = if policy.charge == Charge::Measured { footprint } else { &unmeasured };
        let requested = |lent| request(&pod, policy, lent).max(footprint.pinned(lent));
        let charge = |lent| match (lent, requested(lent)) {
            // CPU time is given back as soon as it is wanted. Memory is not.
            (Lent::Cpu, requested @ 1..) => requested,
            (_, requested) => requested.max(footprint.used(lent)),
        };
        let on_node = Lent::BOTH.map(|lent| (policy.resource(lent).to_owned(), charge(lent) as f64)).into();
        let shares = |bytes: &BTreeMap<NodeId, u64>| -> Shares {
            let memory = |bytes: u64| [(policy.resource(Lent::Memory).to_owned(), bytes as f64)].into();
            bytes.iter().map(|(zone, bytes)| (zone.to_string(), memory(*bytes))).collect()
        };
        let assigned = assignment(&pod, &on_node, shares(&footprint.pinned_memory));
        let in_zones = assigned.or_else(|| footprint.memory.as_ref().map(shares)).unwrap_or_default();
        Self { spared: protection(&pod, policy), pod, on_node, in_zones }
    }

    /// Someone else's copy of a pod, with the charges from ours if we know it.
    pub(crate) fn told_of(pod: Arc<Pod>, known: Option<&Self>, policy: &Policy) -> Self {
        let told = Self::new(pod, &Footprint::default(), policy);
        let Some(known) = known else { return told };
        Self { on_node: known.on_node.clone(), in_zones: known.in_zones.clone(), ..told }
    }

    /// A pod that is on its way out has nothing more to give.
    pub(crate) fn is_staying(&self) -> bool {
        !self.pod.is_finished() && !self.pod.is_being_deleted()
    }

    pub(crate) fn charges(&self, zone: Option<&str>) -> Option<&Amounts> {
        zone.map_or(Some(&self.on_node), |zone| self.in_zones.get(zone))
    }

    pub(crate) fn charge(&self, scope: &Scope) -> f64 {
        let charges = self.charges(scope.zone.as_deref());
        charges.and_then(|charges| charges.get(&scope.resource)).copied().unwrap_or_default()
    }
}

/// Two are equal if they are the same pod.
impl PartialEq for Borrower {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pod, &other.pod)
    }
}

/// Where the pod was put: its recorded shares, or else all of it in the one zone that Katalyst bound it to.
pub(crate) fn assignment(pod: &Pod, whole: &Amounts, recorded: Shares) -> Option<Shares> {
    if !recorded.is_empty() {
        return Some(recorded);
    }
    let zone = pod.metadata.annotations.get(BOUND_ZONE)?.parse::<u32>().ok()?;
    Some([(zone.to_string(), whole.clone())].into())
}

fn protection(pod: &Pod, policy: &Policy) -> Option<Spared> {
    let metadata = &pod.metadata;
    let is_owned_by = |kind: &str| metadata.owner_references.iter().any(|owner| owner.kind == kind);
    // Any other value opts out, so that a slip of the pen errs on the pod's side.
    let opts_out = |keys: &BTreeMap<String, String>| keys.get(OPT_OUT).is_some_and(|value| value != "false");
    let has_controller = metadata.owner_references.iter().any(|owner| owner.controller == Some(true));
    let reasons = [
        (pod.is_mirror() || is_owned_by("Node"), Spared::Static),
        (is_owned_by("DaemonSet"), Spared::DaemonSet),
        (pod.spec.priority >= Some(CRITICAL_PRIORITY), Spared::Critical),
        (opts_out(&metadata.labels) || opts_out(&metadata.annotations), Spared::OptedOut),
        (!has_controller && !policy.takes_bare_pods, Spared::NoController),
        (policy.namespace.as_ref().is_some_and(|only| *only != metadata.namespace), Spared::OtherNamespace),
    ];
    reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

impl fmt::Display for Spared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Static => "static pod",
            Self::DaemonSet => "DaemonSet pod",
            Self::Critical => "critical pod",
            Self::OptedOut => "opted out",
            Self::NoController => "no controller",
            Self::OtherNamespace => "outside --namespace",
            Self::Refused => "eviction refused",
        })
    }
}
