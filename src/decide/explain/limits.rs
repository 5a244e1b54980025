//! What the limits bound, and what they leave open.

use serde::Serialize;

use super::measured::Workloads;
use super::{Evidence, Resource};
use crate::model::cluster::Pod;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Limits {
    /// The sum that `kubectl describe node` shows, in which a missing limit counts as zero.
    pub total: i128,
    /// The node's use with every limit reached and all else as it is now.
    pub worst_case: i128,
    /// Largest first.
    pub unlimited: Vec<Unlimited>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Unlimited {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub request: i128,
    pub used: Option<i128>,
    /// Its pod comes from a file on the node, where no LimitRange reaches it.
    #[serde(skip)]
    pub is_static: bool,
}

impl Limits {
    pub(super) fn new(resource: Resource, node_use: i128, workloads: &Workloads, evidence: &Evidence) -> Self {
        let mut limits = Self { total: 0, worst_case: node_use, unlimited: Vec::new() };
        for pod in evidence.active_pods() {
            limits.add(resource, pod, workloads);
        }
        limits.unlimited.sort_by_key(|container| std::cmp::Reverse(container.used));
        limits
    }

    /// The containers that a LimitRange would give a limit.
    pub(super) fn within_reach(&self) -> impl Iterator<Item = &Unlimited> {
        self.unlimited.iter().filter(|container| !container.is_static)
    }

    fn add(&mut self, resource: Resource, pod: &Pod, workloads: &Workloads) {
        self.total += resource.listed(&pod.spec.limits()).unwrap_or(0);
        let measured = workloads.pod(pod);
        let used_by = |name: &str| measured.and_then(|pod| pod.containers.get(name)?.of(resource));
        let pod_limit = resource.amount(pod.spec.resources.limit(resource.name()));
        if pod_limit > 0 {
            self.worst_case += headroom(pod_limit, measured.and_then(|pod| pod.total(|used| used.of(resource))));
            return;
        }
        let still_initialising =
            pod.spec.init_containers.iter().filter(|init| !init.is_sidecar() && used_by(&init.name).is_some());
        for container in pod.spec.lasting_containers().chain(still_initialising) {
            let used = used_by(&container.name);
            match resource.amount(container.resources.limit(resource.name())) {
                0 => self.unlimited.push(Unlimited {
                    namespace: pod.metadata.namespace.clone(),
                    pod: pod.metadata.name.clone(),
                    container: container.name.clone(),
                    request: resource.amount(container.resources.request(resource.name())),
                    used,
                    is_static: pod.is_mirror(),
                }),
                limit => self.worst_case += headroom(limit, used),
            }
        }
    }
}

/// How much more something may take. With its use unknown that is, at worst, all of its limit.
pub(super) fn headroom(limit: i128, used: Option<i128>) -> i128 {
    (limit - used.unwrap_or(0)).max(0)
}
