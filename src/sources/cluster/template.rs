//! The fields of a Pod that bear on placing it. What is not named here is never kept, and so never saved.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::base::input::{is_default, null_as_default};
use crate::model::cluster::{Pod, Qos, Requirements, ResourceClaim};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Template {
    #[serde(skip_deserializing)]
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Serialize)]
struct Metadata {
    labels: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(deserialize_with = "null_as_default")]
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    overhead: Value,
    resources: Option<Requirements>,
    #[serde(deserialize_with = "null_as_default")]
    resource_claims: Vec<ResourceClaim>,
    priority: Value,
    preemption_policy: Value,
    scheduler_name: Value,
    scheduling_gates: Vec<Present>,
    node_selector: Value,
    affinity: Option<Affinity>,
    tolerations: Value,
    topology_spread_constraints: Vec<Spread>,
    os: Value,
    host_network: Value,
    host_users: Value,
    security_context: Option<Security>,
    volumes: Vec<Volume>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    resources: Requirements,
    restart_policy: Value,
    restart_policy_rules: Value,
    ports: Vec<Port>,
    security_context: Option<Security>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Port {
    host_port: Option<u16>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Security {
    app_armor_profile: Option<Profile>,
    supplemental_groups_policy: Value,
    sysctls: Vec<Present>,
}

#[derive(Serialize, Deserialize)]
struct Profile {
    r#type: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    node_affinity: Option<Required<Value>>,
    pod_affinity: Option<Required<Vec<Present>>>,
    pod_anti_affinity: Option<Required<Vec<Present>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Required<T> {
    required_during_scheduling_ignored_during_execution: Option<T>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spread {
    when_unsatisfiable: String,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<Present>,
    ephemeral: Option<Present>,
    host_path: Option<Present>,
    empty_dir: Option<Present>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    qos_class: Option<Qos>,
}

/// Something of which only its presence is kept.
#[derive(PartialEq, Deserialize)]
struct Present(IgnoredAny);

impl Serialize for Present {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        BTreeMap::<(), ()>::new().serialize(serializer)
    }
}

impl Template {
    /// Text that is the same for replicas. A pod that `stays` on its node needs no affinity, which would name the node.
    pub(super) fn into_key(mut self, pod: &Pod, stays: bool) -> serde_json::Result<String> {
        let os = pod.metadata.labels.get_key_value("kubernetes.io/os");
        self.metadata.labels.extend(os.map(|(key, value)| (key.clone(), value.clone())));
        self.spec.volumes.retain(|volume| !is_default(volume));
        self.spec.affinity.iter_mut().filter(|_| stays).for_each(|affinity| affinity.node_affinity = None);
        serde_json::to_string(&self)
    }
}
