//! Who goes first when memory runs out: by the kubelet's ranking, and by the kernel's.

use std::cmp::Reverse;

use serde::Serialize;

use super::measured::Workloads;
use super::{Account, Evidence, Resource, Source};
use crate::base::units::MEMORY;
use crate::model::cluster::{Container, Pod, PodSpec, Qos};

const CRITICAL_PRIORITY: i32 = 2_000_000_000;
/// Only the class `system-node-critical` has this priority.
const NODE_CRITICAL_PRIORITY: i32 = CRITICAL_PRIORITY + 1000;
const PROTECTED: i128 = -997;

#[derive(Debug, Serialize)]
pub(crate) struct Victims {
    /// The pods that the kubelet may evict, first to last.
    pub kubelet: Vec<Eviction>,
    /// The containers as the OOM killer would take them. `None` on Windows, which has none.
    pub kernel: Option<Vec<Kill>>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Eviction {
    pub namespace: String,
    pub pod: String,
    pub priority: i32,
    pub request: i128,
    pub used: Option<i128>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Kill {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub oom_score_adj: i128,
    pub resident: i128,
}

impl Victims {
    pub(super) fn new(source: Source, memory: &Account, workloads: &Workloads, evidence: &Evidence) -> Self {
        let capacity = memory.capacity.capacity.filter(|capacity| *capacity > 0 && !evidence.is_windows());
        Self {
            kubelet: evictions(source, workloads, evidence),
            kernel: capacity.map(|capacity| kills(capacity, workloads, evidence)),
        }
    }
}

/// Pods without figures, then those above their request, then by priority, then by excess. The QoS class plays no part.
fn evictions(source: Source, workloads: &Workloads, evidence: &Evidence) -> Vec<Eviction> {
    let candidate = |pod: &Pod| Eviction {
        namespace: pod.metadata.namespace.clone(),
        pod: pod.metadata.name.clone(),
        priority: pod.spec.priority.unwrap_or(0),
        request: eviction_request(&pod.spec),
        used: workloads.pod(pod).and_then(|pod| pod.total(|used| used.working_set)),
    };
    let mut ranked: Vec<Eviction> = evidence.active_pods().filter(|pod| !pod.is_mirror()).map(candidate).collect();
    // A pod that the metrics API lacks has figures in the kubelet, so its place is unknown rather than first.
    ranked.retain(|pod| pod.priority < CRITICAL_PRIORITY && (pod.used.is_some() || source != Source::MetricsApi));
    ranked.sort_by_key(|pod| {
        (pod.used.map(|used| used <= pod.request), pod.priority, pod.used.map(|used| pod.request - used))
    });
    ranked
}

/// Overhead raises a request, and never makes one.
fn eviction_request(spec: &PodSpec) -> i128 {
    let amount = |list| Resource::Memory.listed(list).unwrap_or(0);
    let requests = spec.requests();
    let in_pod = if spec.has_pod_level_resources() {
        amount(&spec.resources.requests)
    } else {
        amount(&requests) - amount(&spec.overhead)
    };
    if in_pod == 0 { 0 } else { in_pod + amount(&spec.overhead) }
}

/// The kernel scores processes. This takes each container for one process, so it overrates one that runs many.
fn kills(capacity: i128, workloads: &Workloads, evidence: &Evidence) -> Vec<Kill> {
    let mut ranked = Vec::new();
    for (pod, measured) in evidence.active_pods().filter_map(|pod| Some((pod, workloads.pod(pod)?))) {
        ranked.extend(pod.spec.all_containers().filter_map(|container| {
            let used = measured.containers.get(&container.name)?;
            Some(Kill {
                namespace: pod.metadata.namespace.clone(),
                pod: pod.metadata.name.clone(),
                container: container.name.clone(),
                oom_score_adj: oom_score_adj(pod, container, capacity),
                resident: used.anon.or(used.working_set)?,
            })
        }));
    }
    ranked.sort_by_key(|kill| Reverse(kill.resident * 1000 + kill.oom_score_adj * capacity));
    ranked
}

fn oom_score_adj(pod: &Pod, container: &Container, capacity: i128) -> i128 {
    let spec = &pod.spec;
    match pod.qos() {
        _ if spec.priority == Some(NODE_CRITICAL_PRIORITY) => PROTECTED,
        Qos::Guaranteed => PROTECTED,
        Qos::BestEffort => 1000,
        Qos::Burstable => {
            let request = |container: &Container| Resource::Memory.amount(container.resources.request(MEMORY));
            // A sidecar must not die before the containers that it serves.
            let floor = spec.containers.iter().map(request).min().filter(|_| container.is_sidecar()).unwrap_or(0);
            (1000 - 1000 * (request(container).max(floor) + share_of_pod_request(spec)) / capacity)
                .clamp(1000 + PROTECTED, 999)
        }
    }
}

/// What a pod-level request has beyond its containers' is split evenly among them all.
fn share_of_pod_request(spec: &PodSpec) -> i128 {
    let Some(whole) = Resource::Memory.listed(&spec.resources.requests).filter(|whole| *whole > 0) else { return 0 };
    let in_containers = Resource::Memory.listed(&spec.peak(|container| &container.resources.requests)).unwrap_or(0);
    (whole - in_containers) / spec.all_containers().count().max(1) as i128
}
