//! What a pod costs its node, which after an in-place resize is no longer what its spec asks.

use super::{ContainerStatus, Pod, PodSpec, raise};
use crate::base::units::ResourceList;

impl Pod {
    /// The spec as the kubelet counts it: with the larger of what it has granted and what is still in force.
    ///
    /// `getAllocatedPods` in `pkg/kubelet/allocation/allocation_manager.go` (1.33: `kubelet.go`), then `PodRequests` in
    /// `component-helpers/resource/helpers.go`. The pod's own status counts from 1.36.
    pub(crate) fn granted_spec(&self) -> PodSpec {
        let (mut spec, status) = (self.spec.clone(), &self.status);
        for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
            let mut statuses = status.init_container_statuses.iter().chain(&status.container_statuses);
            let reported = statuses.find(|status| status.name == container.name).map(ContainerStatus::granted);
            if let Some(granted) = reported.filter(|granted| !granted.is_empty()) {
                container.resources.requests = granted;
            }
        }
        if let Some(in_force) = &status.resources {
            let granted = larger(&status.allocated_resources, &in_force.requests);
            for (name, request) in &mut spec.resources.requests {
                *request = granted.get(name).copied().unwrap_or(*request);
            }
        }
        spec
    }

    /// Drops the amounts in the status that change nothing, as nearly all do.
    pub(crate) fn forget_settled_sizes(&mut self) {
        let status = &mut self.status;
        for reported in status.init_container_statuses.iter_mut().chain(&mut status.container_statuses) {
            let container = self.spec.all_containers().find(|container| container.name == reported.name);
            let granted = reported.granted();
            if granted.is_empty() || container.is_none_or(|container| container.resources.requests == granted) {
                (reported.allocated_resources, reported.resources) = Default::default();
            }
        }
        if self.spec.resources.requests.is_empty() {
            (status.allocated_resources, status.resources) = Default::default();
        }
    }
}

impl ContainerStatus {
    fn granted(&self) -> ResourceList {
        larger(&self.allocated_resources, self.resources.as_ref().map_or(&ResourceList::new(), |each| &each.requests))
    }
}

fn larger(one: &ResourceList, other: &ResourceList) -> ResourceList {
    let mut larger = one.clone();
    raise(&mut larger, other);
    larger
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::base::units::CPU;
    use crate::testing::parsed;

    /// The container asks for 4 CPUs.
    fn charged(pod_level: Value, status: Value) -> u64 {
        let app = json!({"name": "app", "resources": {"requests": {"cpu": 4}}});
        let mut pod: Pod = parsed(json!({"spec": {"containers": [app], "resources": pod_level}, "status": status}));
        pod.forget_settled_sizes();
        pod.granted_spec().requests()[CPU].value()
    }

    fn sizes(granted: u32, in_force: u32) -> Value {
        json!({"name": "app", "allocatedResources": {"cpu": granted}, "resources": {"requests": {"cpu": in_force}}})
    }

    #[test]
    fn a_container_costs_what_is_granted_or_in_force_and_its_spec_only_without_either() {
        let with = |status: Value| charged(json!({}), json!({"containerStatuses": [status]}));
        assert_eq!(with(sizes(2, 2)), 2, "an increase that waits");
        assert_eq!(with(sizes(4, 2)), 4, "an increase under way");
        assert_eq!(with(sizes(4, 6)), 6, "a decrease under way");
        assert_eq!(with(json!({"name": "app"})), 4);
    }

    #[test]
    fn pod_level_requests_follow_the_pods_own_status() {
        let six = json!({"requests": {"cpu": 6}});
        assert_eq!(charged(six.clone(), json!({})), 6);
        assert_eq!(charged(six, sizes(5, 5)), 5);
    }
}
