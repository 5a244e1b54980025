//! Whether a restart alone is safe. The kubelet then admits each running pod again, on what it already holds, and kills
//! one that it refuses: `HandlePodAdditions` in `pkg/kubelet/kubelet.go`, 1.32 to 1.36.
//!
//! An object does not show which container holds what, so this errs toward a drain.

use super::reborn::Restarted;
use crate::decide::admission::{Budget, Kubelet, Verdict};
use crate::decide::plan::ground::{Ground, PodId, Site};
use crate::model::candidate::Candidate;
use crate::model::cluster::Pod;
use crate::model::kubelet::{Scope, TopologyPolicy};

/// Why it may not be.
pub(super) fn risk(ground: &Ground, site: &Site, restarted: &Restarted, pods: &[PodId]) -> Option<String> {
    let mut whole_node = restarted.unmanaged.clone();
    pods.iter().find_map(|&id| {
        let (pod, name) = (ground.whole_pod(id), &ground.pod(id).name);
        let as_granted = Candidate { spec: pod.granted_spec(), ..ground.shape_of(id).pod.clone() };
        match whole_node.place(pod.kubelet_uid(), &as_granted, &Budget::default()) {
            Verdict::Admitted(_) => Some(format!("{name} {}", risk_to(&pod, site, &restarted.kubelet)?)),
            Verdict::Refused(refusal) => Some(format!("{name} would be refused: {}", refusal.cause.brief())),
            Verdict::Unknown(why) => Some(format!("{name} may be refused: {}", why.brief())),
        }
    })
}

/// From the managers.
fn risk_to(pod: &Pod, site: &Site, restarted: &Kubelet) -> Option<&'static str> {
    let (now, next) = (site.kubelet.rules(), restarted.rules());
    if !restarted.is_sensitive(&pod.spec, pod.qos()) {
        return None;
    }
    let Some(zones) = site.kubelet.zones_of(pod.kubelet_uid()) else { return Some("has yet to be pinned") };
    let can_refuse = matches!(next.policy, Some(TopologyPolicy::Restricted | TopologyPolicy::SingleNumaNode));
    let is_each_in_one = now.policy == Some(TopologyPolicy::SingleNumaNode) && next.scope == Some(Scope::Container);
    // `Allocate` in `cpumanager/policy_static.go` wants whole cores free even for a container that has its own.
    let needs_cores = pod.spec.all_containers().any(|container| !restarted.has_whole_cores_for(container.whole_cpus()));
    if !pod.spec.init_containers.iter().all(|container| container.is_sidecar()) {
        Some("has init containers, which are served anew")
    } else if can_refuse && zones.len() > 1 && !is_each_in_one {
        Some("spans zones")
    } else {
        (needs_cores && next.pins(pod.qos(), &pod.spec)).then_some("would fail full-pcpus-only")
    }
}
