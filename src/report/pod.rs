//! A pod as it arrives, and what it costs its node.

use serde::Deserialize;

use super::amount::{Amounts, values};
use super::sizing::Requirements;
use crate::base::input::null_as_default;
use crate::base::units::{Quantity, ResourceList};
use crate::model::cluster::{self, Metadata, Phase};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

/// Of a pod, or of a template.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub node_name: String,
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "null_as_default")]
    init_containers: Vec<Container>,
    ephemeral_containers: Vec<Container>,
    #[serde(deserialize_with = "null_as_default")]
    pub volumes: Vec<Volume>,
    overhead: Amounts,
    resources: Requirements,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: String,
    pub image: String,
    #[serde(deserialize_with = "null_as_default")]
    pub resources: Requirements,
    restart_policy: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Volume {
    pub name: String,
    pub persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClaimSource {
    pub claim_name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub phase: Phase,
    conditions: Vec<Condition>,
    /// Where kubelets before 1.33 say that a resize is infeasible.
    resize: String,
    pub container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    pub name: String,
    pub image: String,
    #[serde(rename = "imageID")]
    pub image_id: String,
    pub resources: Option<Requirements>,
    allocated_resources: Amounts,
}

impl Spec {
    pub(super) fn every_container(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers).chain(&self.ephemeral_containers)
    }
}

impl Status {
    pub(super) fn every_container(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses.iter().chain(&self.init_container_statuses).chain(&self.ephemeral_container_statuses)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True")
    }

    fn is_resize_infeasible(&self) -> bool {
        let pending = self.conditions.iter().find(|condition| condition.r#type == "PodResizePending");
        pending.map_or(&self.resize, |condition| &condition.reason) == "Infeasible"
    }
}

impl Pod {
    pub(super) fn requests(&self) -> Amounts {
        self.spelled(self.charged_spec().requests(), |resources| &resources.requests)
    }

    pub(super) fn limits(&self) -> Amounts {
        self.spelled(self.charged_spec().limits(), |resources| &resources.limits)
    }

    /// Writes each total like the amount that it was taken from, or else like the first that went into it.
    fn spelled(&self, totals: ResourceList, side: fn(&Requirements) -> &Amounts) -> Amounts {
        let containers = self.spec.every_container().map(|container| &container.resources);
        let applied = self.status.every_container().filter_map(|status| status.resources.as_ref());
        let written = std::iter::once(&self.spec.resources).chain(containers).chain(applied).map(side);
        let written: Vec<&Amounts> = written.chain([&self.spec.overhead]).collect();
        let spell = |(name, total): (String, Quantity)| {
            let terms = written.iter().filter_map(|amounts| amounts.get(&name)).filter(|term| !term.value.is_zero());
            let model = terms.min_by_key(|term| term.value != total).copied().unwrap_or_default();
            (name, model.with(total))
        };
        totals.into_iter().map(spell).collect()
    }

    /// The spec with each request as the scheduler counts it during a resize.
    fn charged_spec(&self) -> cluster::PodSpec {
        let plain = |resources: &Requirements| cluster::Requirements {
            requests: values(&resources.requests),
            limits: values(&resources.limits),
        };
        let charged = |container: &Container, is_init: bool| {
            let mut charged = cluster::Container {
                name: String::new(),
                resources: plain(&container.resources),
                restart_policy: container.restart_policy.clone(),
            };
            if !is_init || charged.is_sidecar() {
                self.apply_resize(&container.name, &mut charged.resources.requests);
            }
            charged
        };
        cluster::PodSpec {
            containers: self.spec.containers.iter().map(|container| charged(container, false)).collect(),
            init_containers: self.spec.init_containers.iter().map(|container| charged(container, true)).collect(),
            overhead: values(&self.spec.overhead),
            resources: plain(&self.spec.resources),
            ..cluster::PodSpec::default()
        }
    }

    /// Until a resize is over, the node keeps room for both the old and the new size.
    fn apply_resize(&self, container: &str, requests: &mut ResourceList) {
        let status = self.status.every_container().find(|status| status.name == container);
        let Some(ContainerStatus { resources: Some(applied), allocated_resources, .. }) = status else { return };
        if self.status.is_resize_infeasible() {
            requests.clear();
        }
        cluster::raise(requests, &values(&applied.requests));
        cluster::raise(requests, &values(allocated_resources));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn asking(name: &str, cpu: &str) -> Value {
        json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
    }

    fn cpu_request(spec: &Value, status: Value) -> String {
        Pod::deserialize(json!({"spec": spec, "status": status})).unwrap().requests()["cpu"].to_string()
    }

    #[test]
    fn an_init_container_adds_to_earlier_sidecars_and_to_overhead() {
        let mut sidecar = asking("sidecar", "100m");
        sidecar["restartPolicy"] = "Always".into();
        let spec = json!({
            "initContainers": [sidecar, asking("init", "550m")],
            "containers": [asking("app", "500m")],
            "overhead": {"cpu": "50m"},
        });
        assert_eq!(cpu_request(&spec, json!({})), "700m");
    }

    #[test]
    fn a_resize_is_charged_at_its_largest_unless_it_is_infeasible() {
        let spec = |cpu| json!({"containers": [asking("app", cpu)]});
        let mut status = json!({"containerStatuses": [asking("app", "2")]});
        assert_eq!(cpu_request(&spec("1"), status.clone()), "2");
        status["containerStatuses"][0]["allocatedResources"] = json!({"cpu": "3"});
        assert_eq!(cpu_request(&spec("1"), status.clone()), "3");
        assert_eq!(cpu_request(&spec("64"), status.clone()), "64");
        status["conditions"] = json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
        assert_eq!(cpu_request(&spec("64"), status), "3");
    }

    #[test]
    fn pod_level_resources_replace_the_containers_sum() {
        let spec = json!({"containers": [asking("app", "1")], "resources": {"requests": {"cpu": "4"}}});
        assert_eq!(cpu_request(&spec, json!({})), "4");
    }
}
