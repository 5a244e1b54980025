//! Extended resources that DRA serves in place of a device plugin. The kubelet leaves those to the scheduler.

use super::Kubelet;
use crate::base::units::is_extended;
use crate::model::candidate::{Candidate, DEVICE_CLASS_PREFIX};
use crate::model::rules::Gate;

/// A scheduled pod's status says so: `removeMissingExtendedResources` in pkg/kubelet/lifecycle/predicate.go, 1.36.
/// For another, `shouldDelegateResourceToDRA` in pkg/scheduler/framework/plugins/noderesources/fit.go will decide.
pub(super) fn serves(kubelet: &Kubelet, pod: &Candidate, resource: &str) -> bool {
    let will_be_delegated = || {
        let allocatable = kubelet.node.as_ref().map(|node| node.status.allocatable.get(resource));
        (is_extended(resource) || resource.starts_with(DEVICE_CLASS_PREFIX))
            && pod.spec.node_name.is_empty()
            && allocatable.is_some_and(|count| count.is_none_or(|count| count.is_zero()))
            && pod.control_plane.dra_resources.as_ref().is_none_or(|served| served.contains(resource))
    };
    kubelet.rules().is_on(Gate::DRA_EXTENDED_RESOURCE)
        && (pod.traits.served_by_dra.contains(resource) || will_be_delegated())
}

pub(super) fn served(kubelet: &Kubelet, pod: &Candidate) -> impl Iterator<Item = String> {
    pod.spec.requests().into_keys().filter(|name| serves(kubelet, pod, name))
}

/// While the gate is alpha, `fitsRequest` passes over other resources than in 1.36, and differently in each release.
pub(super) fn is_alpha_for(kubelet: &Kubelet, pod: &Candidate) -> bool {
    let is_at_zero = |name: &String| kubelet.totals.allocatable.get(name).is_some_and(|count| count.is_zero());
    let matters = |name: &String| name.starts_with(DEVICE_CLASS_PREFIX) || (is_extended(name) && is_at_zero(name));
    let rules = kubelet.rules();
    rules.is_on(Gate::DRA_EXTENDED_RESOURCE) && !rules.is_at_least(36) && pod.spec.requests().keys().any(matters)
}

/// For five minutes after a plugin has gone, the device manager still gives hints for its devices, out of our sight.
///
/// `GetTopologyHints` in pkg/kubelet/cm/devicemanager/topology_hints.go, 1.36, does not look at the status.
pub(super) fn beside_a_plugin(kubelet: &Kubelet, pod: &Candidate) -> Option<String> {
    let mut limits = pod.spec.all_containers().flat_map(|container| container.resources.limits.keys());
    limits.find(|name| kubelet.stock().devices.contains_key(*name) && serves(kubelet, pod, name)).cloned()
}
