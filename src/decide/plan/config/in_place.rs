//! Whether a restart alone is safe. The kubelet then admits each running pod again, on what it already holds, and kills
//! one that it refuses: `HandlePodAdditions` in `pkg/kubelet/kubelet.go`, 1.32 to 1.36.
//!
//! An object does not show which container holds what, so this errs toward a drain.

use crate::base::units::{CPU, MEMORY};
use crate::decide::admission::Kubelet;
use crate::decide::plan::ground::{Ground, PodId, Site};
use crate::model::kubelet::{Scope, TopologyPolicy};

/// Why it may not be. `restarted` knows no pods' totals yet.
pub(super) fn risk(ground: &Ground, site: &Site, restarted: &Kubelet, pods: &[PodId]) -> Option<String> {
    let has_shrunk = |resource: &&str| {
        let requested = pods.iter().map(|pod| ground.whole_pod(*pod).granted_requests(restarted.rules()));
        restarted.spare(resource) < requested.filter_map(|requests| requests.get(*resource).copied()).sum()
    };
    let short =
        [CPU, MEMORY].into_iter().find(has_shrunk).map(|name| format!("its pods request more {name} than is left"));
    short.or_else(|| {
        pods.iter()
            .find_map(|pod| Some(format!("{} {}", ground.pod(*pod).name, risk_to(ground, site, restarted, *pod)?)))
    })
}

fn risk_to(ground: &Ground, site: &Site, restarted: &Kubelet, id: PodId) -> Option<&'static str> {
    let (pod, now, next) = (ground.whole_pod(id), site.kubelet.rules(), restarted.rules());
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
