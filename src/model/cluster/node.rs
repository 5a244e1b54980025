//! A Node, as far as we read it.

use serde::{Deserialize, Serialize};

use super::Metadata;
use crate::base::input::is_default;
use crate::base::units::ResourceList;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    pub metadata: Metadata,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

impl Node {
    /// With no cordon, taint or pressure.
    pub(crate) fn untroubled(&self) -> Self {
        let status = NodeStatus { conditions: Vec::new(), ..self.status.clone() };
        Self { metadata: self.metadata.clone(), spec: NodeSpec::default(), status }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSpec {
    #[serde(skip_serializing_if = "is_default")]
    pub unschedulable: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeStatus {
    pub capacity: ResourceList,
    pub allocatable: ResourceList,
    pub conditions: Vec<Condition>,
    pub node_info: NodeInfo,
    #[serde(skip_serializing_if = "is_default")]
    pub features: Features,
    #[serde(skip_serializing_if = "is_default")]
    pub declared_features: Vec<String>,
    /// Kept out of snapshots, like the endpoints.
    #[serde(skip_serializing)]
    pub addresses: Vec<Address>,
    #[serde(skip_serializing)]
    pub daemon_endpoints: DaemonEndpoints,
}

/// Without its heartbeat time, so that a heartbeat is not a change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Condition {
    pub r#type: String,
    pub status: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

impl Condition {
    /// Only the message tells: `ShutdownStatus` in `pkg/kubelet/nodeshutdown/nodeshutdown_manager_linux.go`, 1.32 to 1.36.
    pub(crate) fn is_shutdown(&self) -> bool {
        self.r#type == "Ready" && self.message.contains("node is shutting down")
    }
}

/// What the container runtime can do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Features {
    pub supplemental_groups_policy: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeInfo {
    pub kubelet_version: String,
    pub operating_system: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Address {
    pub r#type: String,
    pub address: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DaemonEndpoints {
    pub kubelet_endpoint: Endpoint,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Endpoint {
    pub port: u16,
}
