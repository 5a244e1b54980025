//! Kubernetes' arithmetic on a pod's requests and limits.

use super::pod::Requirements;
use super::{Container, PodSpec};
use crate::base::units::{CPU, MEMORY, Quantity, ResourceList, is_memory};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) enum Qos {
    BestEffort,
    Burstable,
    Guaranteed,
}

impl Qos {
    pub(crate) fn of(deciding: &[&Requirements]) -> Self {
        let pairs =
            || deciding.iter().flat_map(|each| [CPU, MEMORY].map(|name| (each.request(name), each.limit(name))));
        if pairs().all(|(request, limit)| request.is_zero() && limit.is_zero()) {
            Self::BestEffort
        } else if pairs().all(|(request, limit)| request == limit && !limit.is_zero()) {
            Self::Guaranteed
        } else {
            Self::Burstable
        }
    }
}

impl Requirements {
    pub(crate) fn request(&self, resource: &str) -> Quantity {
        self.requests.get(resource).copied().unwrap_or_default()
    }

    pub(crate) fn limit(&self, resource: &str) -> Quantity {
        self.limits.get(resource).copied().unwrap_or_default()
    }
}

impl Container {
    /// How many CPUs of its own this container gets, if its pod can be pinned at all.
    pub(crate) fn whole_cpus(&self) -> u64 {
        let cpus = self.resources.request(CPU);
        if cpus.millis().is_multiple_of(1000) { cpus.value() } else { 0 }
    }
}

impl PodSpec {
    /// Pod-level resources decide the class, and keep the CPU and memory managers away.
    pub(crate) fn has_pod_level_resources(&self) -> bool {
        self.resources.requests.keys().chain(self.resources.limits.keys()).any(|name| name == CPU || is_memory(name))
    }

    pub(crate) fn qos(&self) -> Qos {
        if self.has_pod_level_resources() { Qos::of(&[&self.resources]) } else { self.qos_of_containers() }
    }

    pub(crate) fn qos_of_containers(&self) -> Qos {
        Qos::of(&Vec::from_iter(self.all_containers().map(|container| &container.resources)))
    }

    /// The most that the containers need at one time: all lasting ones, or an init container and the sidecars before it.
    pub(crate) fn peak(&self, amounts: impl Fn(&Container) -> &ResourceList) -> ResourceList {
        let mut peak = ResourceList::new();
        let mut running = ResourceList::new();
        for container in &self.init_containers {
            let mut during = running.clone();
            add(&mut during, amounts(container));
            raise(&mut peak, &during);
            if container.is_sidecar() {
                running = during;
            }
        }
        self.containers.iter().for_each(|container| add(&mut running, amounts(container)));
        raise(&mut peak, &running);
        peak
    }

    /// What the scheduler and the kubelet charge the node for this pod, overhead included.
    pub(crate) fn requests(&self) -> ResourceList {
        self.requests_counting(true)
    }

    /// `PodRequests` in `component-helpers/resource/helpers.go`, 1.32 to 1.36.
    pub(crate) fn requests_counting(&self, pod_level: bool) -> ResourceList {
        let mut requests = self.peak(|container| &container.resources.requests);
        if pod_level {
            requests.extend(self.resources.requests.clone());
        }
        add(&mut requests, &self.overhead);
        requests
    }

    /// The pod's limits. Overhead raises a limit, and never makes one.
    pub(crate) fn limits(&self) -> ResourceList {
        let mut limits = self.peak(|container| &container.resources.limits);
        limits.extend(self.resources.limits.clone());
        for (name, limit) in limits.iter_mut().filter(|(_, limit)| !limit.is_zero()) {
            *limit += self.overhead.get(name).copied().unwrap_or_default();
        }
        limits
    }
}

fn add(total: &mut ResourceList, more: &ResourceList) {
    for (name, amount) in more {
        *total.entry(name.clone()).or_default() += *amount;
    }
}

pub(crate) fn raise(peak: &mut ResourceList, to: &ResourceList) {
    for (name, amount) in to {
        let highest = peak.entry(name.clone()).or_default();
        *highest = (*highest).max(*amount);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(spec: Value) -> PodSpec {
        serde_json::from_value(spec).unwrap()
    }

    #[test]
    fn an_init_container_runs_beside_the_sidecars_before_it() {
        let asking = |cpus: u32, restart: Option<&str>| json!({"resources": {"requests": {"cpu": cpus}}, "restartPolicy": restart});
        let pod = spec(json!({
            "initContainers": [asking(1, Some("Always")), asking(6, None), asking(2, Some("Always"))],
            "containers": [asking(2, None)],
            "overhead": {"cpu": "250m"},
        }));
        assert_eq!(pod.requests()[CPU].millis(), 7250);
    }

    #[test]
    fn one_loose_init_container_costs_the_guaranteed_class() {
        let full = json!({"cpu": 1, "memory": "1Gi"});
        let app = json!({"resources": {"requests": full, "limits": full}});
        assert_eq!(spec(json!({"containers": [app]})).qos(), Qos::Guaranteed);
        assert_eq!(spec(json!({"containers": [app], "initContainers": [{}]})).qos(), Qos::Burstable);
        assert_eq!(spec(json!({"containers": [{}]})).qos(), Qos::BestEffort);
    }
}
