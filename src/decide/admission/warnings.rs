//! What a verdict does not say: resources that are silently left unaligned, and rules that were not checked.

use super::kubelet::{Kubelet, Origin};
use super::{Placement, dra, rules, support};
use crate::base::text;
use crate::base::units::{CPU, MEMORY, is_extended};
use crate::model::candidate::Candidate;
use crate::model::cluster::Container;
use crate::model::kubelet::TopologyPolicy;
use crate::model::rules::cpu_option;

/// Why a pod will not be aligned, though nothing fails. `placed` is empty unless it is admitted.
pub(crate) fn warnings(kubelet: &Kubelet, pod: &Candidate, placed: &[Placement]) -> Vec<String> {
    let spec = &pod.spec;
    let mut warnings = Vec::new();
    if !pod.is_pinned(kubelet.rules()) {
        warnings.extend(why_not_pinned(kubelet, pod));
    } else {
        if kubelet.setup.cpus.is_none() {
            warnings
                .push("the CPU manager is off (cpuManagerPolicy is not static), so it gets no exclusive CPUs".into());
        }
        for container in
            spec.lasting_containers().filter(|container| kubelet.setup.cpus.is_some() && container.whole_cpus() == 0)
        {
            let request = container.resources.request(CPU);
            warnings.push(format!(
                "container {} asks for {request} CPU, not a whole number, so it runs on the shared CPUs",
                container.name
            ));
        }
        if kubelet.stock().memory.is_none() {
            warnings.push(
                "the memory manager is off (memoryManagerPolicy is not Static), so its memory may lie in any zone"
                    .into(),
            );
        }
    }
    if kubelet.rules().policy == Some(TopologyPolicy::None)
        && placed.iter().any(|container| !container.resources.is_empty())
    {
        warnings.push(
            "the topology manager is off (topologyManagerPolicy is none), so nothing aligns its resources".into(),
        );
    }
    for container in placed.iter().filter(|_| kubelet.setup.policy == TopologyPolicy::BestEffort) {
        if container.resources.values().any(|share| !share.zones.is_empty() && share.zones != container.zones) {
            warnings.push(format!(
                "container {} does not get all its resources from the same zones, which best-effort allows",
                container.name
            ));
        }
    }
    for name in spec.requests().keys().filter(|name| is_extended(name)) {
        if kubelet.stock().devices.get(name).is_some_and(|devices| !devices.has_topology()) {
            warnings.push(format!("the plugin for {name} reports no topology, so these devices may be in any zone"));
        }
    }
    if let Some(name) = rules::absent_resource(kubelet, pod).filter(|_| kubelet.node.is_some()) {
        warnings.push(format!("the node has no {name}; the kubelet ignores the request, and the pod gets none"));
    }
    for name in dra::served(kubelet, pod) {
        warnings.push(format!("the topology manager ignores DRA, so {name} may be in any zone"));
    }
    if !spec.resource_claims.is_empty() {
        let claims = text::join(spec.resource_claims.iter().map(|claim| &claim.name), ", ");
        warnings
            .push(format!("the topology manager ignores DRA claims, so the devices of {claims} may be in any zone"));
    } else if matches!(kubelet.setup.origin, Origin::Snapshot { has_claims: true, .. }) {
        warnings.push("other pods here have DRA claims; the topology manager ignores those, and so does fit".into());
    }
    warnings
}

fn why_not_pinned(kubelet: &Kubelet, pod: &Candidate) -> Option<String> {
    const SO: &str = "so it gets no exclusive CPUs and no pinned memory";
    if !pod.keeps_pod_level_resources(kubelet.rules()) {
        let flaw = pod.spec.all_containers().find_map(why_not_guaranteed)?;
        Some(format!("it is {:?}, not Guaranteed, {SO}: {flaw}", pod.class(kubelet.rules())))
    } else if pod.spec.has_pod_level_resources() {
        Some(format!("it has pod-level resources, {SO}"))
    } else {
        Some(format!("its empty spec.resources makes it BestEffort, {SO}; remove that field"))
    }
}

fn why_not_guaranteed(container: &Container) -> Option<String> {
    [CPU, MEMORY].into_iter().find_map(|name| {
        match (container.resources.request(name), container.resources.limit(name)) {
            (_, limit) if limit.is_zero() => Some(format!("container {} has no {name} limit", container.name)),
            (request, limit) => {
                (request != limit).then(|| format!("container {} requests less {name} than its limit", container.name))
            }
        }
    })
}

/// The rules that could still refuse this pod here, because their inputs are not known.
pub(crate) fn unchecked(kubelet: &Kubelet, pod: &Candidate) -> Vec<String> {
    let constraints = &pod.constraints;
    let picks_by_version = kubelet.rules().has_cpu_option(cpu_option::BY_CACHE) && pod.is_pinned(kubelet.rules());
    let of_the_pod = [
        (picks_by_version && kubelet.rules().version.is_none(), "the kubelet's version; its CPUs are those of 1.34"),
        (constraints.uses_host_ports, "whether its host ports are free"),
        (constraints.sets_sysctls(), "whether its sysctls are allowed"),
        (constraints.runtime_class_name.is_some() && pod.spec.overhead.is_empty(), "the overhead of its RuntimeClass"),
        (constraints.depends_on_other_pods(), "pod affinity and spread constraints, which are the scheduler's"),
    ];
    let absent = rules::absent_resource(kubelet, pod).filter(|_| kubelet.node.is_none());
    let absent = absent.map(|name| format!("whether the node has {name}, which is in none of its zones"));
    let of_the_pod = of_the_pod.into_iter().filter(|(applies, _)| *applies).map(|(_, rule)| rule.into());
    let unscheduled = dra::served(kubelet, pod).filter(|name| !pod.traits.served_by_dra.contains(name));
    let of_dra = unscheduled.map(|name| format!("whether DRA can serve {name} here, which is the scheduler's to say"));
    let of_features = support::unchecked(kubelet, pod).map(Into::into);
    let of_the_node: &[&str] = match &kubelet.setup.origin {
        Origin::Snapshot { unchecked, .. } => unchecked,
        Origin::Counts(coarse) if !coarse.counts_init_containers => {
            &["policy options, which this exporter does not publish"]
        }
        Origin::Counts(_) | Origin::Object => &[],
    };
    of_the_node
        .iter()
        .map(ToString::to_string)
        .chain(absent)
        .chain(of_dra)
        .chain(of_features)
        .chain(of_the_pod)
        .collect()
}
