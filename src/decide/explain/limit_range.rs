//! A LimitRange for each namespace whose containers lack a memory limit.
//!
//! CPU gets no default: a CPU limit throttles, and leaving it out is often deliberate.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::limits::{Unlimited, headroom};
use super::{Evidence, Limits, Resource};
use crate::base::units::MEMORY;

const MI: i128 = 1 << 20;
/// Sizes are rounded up to this, which is also the least that is offered.
const STEP: i128 = 16 * MI;
const LEAST_DEFAULT: i128 = 64 * MI;

/// What people get wrong about a LimitRange. It goes wherever the offer goes.
pub(crate) const CAVEATS: [&str; 3] = [
    "The default is per container, not a budget for the namespace (that is a ResourceQuota).",
    "It reaches only pods that are recreated; running pods keep what they have.",
    "It is sized from this node now, yet holds on every node: a container with no limit that requests more is refused.",
];

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Offer {
    pub namespaces: BTreeMap<String, Defaults>,
    /// What this node would come to once its pods are recreated.
    pub after: Effect,
    caveats: [&'static str; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Defaults {
    pub default: i128,
    pub default_request: i128,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Effect {
    pub limits: i128,
    pub added_requests: i128,
    pub worst_case: i128,
}

impl Offer {
    /// `None` if no container that was measured lacks a limit.
    pub(super) fn new(limits: &Limits, evidence: &Evidence) -> Option<Self> {
        let mut by_namespace = BTreeMap::<&str, Vec<&Unlimited>>::new();
        for container in limits.within_reach() {
            by_namespace.entry(&container.namespace).or_default().push(container);
        }
        by_namespace.retain(|name, _| evidence.offer_only_to.as_deref().is_none_or(|only| only == *name));
        let sized = by_namespace
            .iter()
            .filter_map(|(name, containers)| Some((name.to_string(), size(name, containers, evidence)?)));
        let namespaces: BTreeMap<String, Defaults> = sized.collect();
        (!namespaces.is_empty()).then(|| Self { after: effect(limits, &namespaces), namespaces, caveats: CAVEATS })
    }
}

impl Defaults {
    /// Both values are always written, as a missing `defaultRequest` takes the `default`.
    pub(crate) fn manifest(self, namespace: &str) -> Value {
        let memory = |bytes: i128| json!({MEMORY: format!("{}Mi", bytes / MI)});
        json!({
            "apiVersion": "v1",
            "kind": "LimitRange",
            "metadata": {"name": "default-memory", "namespace": namespace},
            "spec": {"limits": [{"type": "Container", "default": memory(self.default), "defaultRequest": memory(self.default_request)}]},
        })
    }
}

/// The limit is twice the largest use, and no less than any request that it would meet. The request is the median use.
fn size(namespace: &str, containers: &[&Unlimited], evidence: &Evidence) -> Option<Defaults> {
    let mut uses: Vec<i128> = containers.iter().filter_map(|container| container.used).collect();
    uses.sort_unstable();
    // Init containers that have finished get the default too when their pod is recreated.
    let specs = evidence
        .active_pods()
        .filter(|pod| pod.metadata.namespace == namespace && !pod.is_mirror())
        .flat_map(|pod| pod.spec.all_containers());
    let requests =
        specs.filter(|spec| spec.resources.limit(MEMORY).is_zero()).map(|spec| spec.resources.request(MEMORY));
    let largest_request = Resource::Memory.amount(requests.max().unwrap_or_default());
    let round_up = |bytes: i128| (bytes.max(1) + STEP - 1) / STEP * STEP;
    Some(Defaults {
        default: round_up((uses.last()? * 2).max(largest_request).max(LEAST_DEFAULT)),
        default_request: round_up(uses[(uses.len() - 1) / 2]),
    })
}

pub(super) fn effect(limits: &Limits, namespaces: &BTreeMap<String, Defaults>) -> Effect {
    let mut after = Effect { limits: limits.total, added_requests: 0, worst_case: limits.worst_case };
    for (container, defaults) in
        limits.within_reach().filter_map(|container| Some((container, namespaces.get(&container.namespace)?)))
    {
        after.limits += defaults.default;
        after.added_requests += if container.request == 0 { defaults.default_request } else { 0 };
        after.worst_case += headroom(defaults.default, container.used);
    }
    after
}
