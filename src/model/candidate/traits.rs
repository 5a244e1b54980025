//! What a pod has that only some kubelets accept, and what the control plane has already settled for it.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::model::cluster::Qos;

const APP_ARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

#[derive(Clone, Debug, Default)]
pub(crate) struct Traits {
    /// The pod's own label `kubernetes.io/os`.
    pub os_label: Option<String>,
    /// Whether it has `spec.resources`, which may be empty.
    pub has_resources_field: bool,
    pub needs_strict_groups: bool,
    pub needs_app_armor: bool,
    pub restarts_all_containers: bool,
    pub has_own_users_on_host_network: bool,
    pub stored_class: Option<Qos>,
    /// The extended resources that the scheduler has given it through DRA.
    pub served_by_dra: BTreeSet<String>,
}

impl Traits {
    /// `pod` is a Pod or a pod template.
    pub(crate) fn of(pod: &Value) -> Self {
        let (metadata, spec, status) = (&pod["metadata"], &pod["spec"], &pod["status"]);
        let containers = || items(&spec["initContainers"]).chain(items(&spec["containers"]));
        // `isRequired` in `pkg/security/apparmor/helpers.go`, 1.32 to 1.36.
        let has_profile = |owner: &Value| {
            owner["securityContext"]["appArmorProfile"]["type"].as_str().is_some_and(|kind| kind != "Unconfined")
        };
        let mut annotations = metadata["annotations"].as_object().into_iter().flatten();
        Self {
            os_label: metadata["labels"]["kubernetes.io/os"].as_str().map(Into::into),
            has_resources_field: spec["resources"].is_object(),
            needs_strict_groups: spec["securityContext"]["supplementalGroupsPolicy"] == "Strict",
            needs_app_armor: containers().chain([spec]).any(has_profile)
                || annotations.any(|(key, profile)| key.starts_with(APP_ARMOR_ANNOTATION) && profile != "unconfined"),
            restarts_all_containers: containers()
                .flat_map(|container| items(&container["restartPolicyRules"]))
                .any(|rule| rule["action"] == "RestartAllContainers"),
            has_own_users_on_host_network: spec["hostNetwork"] == true && spec["hostUsers"] == false,
            stored_class: Qos::deserialize(&status["qosClass"]).ok(),
            served_by_dra: items(&status["extendedResourceClaimStatus"]["requestMappings"])
                .filter_map(|mapping| mapping["resourceName"].as_str().map(Into::into))
                .collect(),
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
