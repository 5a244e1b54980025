//! A Pod, as far as we read it. It has no environment, arguments or volumes, so it is safe in a snapshot.

use std::cmp::Ordering;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::node::Condition;
use super::{Metadata, OwnerReference, Qos};
use crate::base::input::{is_default, null_as_default};
use crate::base::units::ResourceList;
use crate::model::kubelet::PodName;

/// The reasons for which the kubelet's resource managers reject a pod.
pub(crate) const MANAGERS_REASONS: [&str; 3] =
    ["TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError"];
const STATIC_POD_HASH: &str = "kubernetes.io/config.hash";
const MIRROR: &str = "kubernetes.io/config.mirror";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    #[serde(skip_serializing_if = "is_default")]
    pub node_name: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub overhead: ResourceList,
    /// Pod-level resources.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub resources: Requirements,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub resource_claims: Vec<ResourceClaim>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub termination_grace_period_seconds: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub name: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub resources: Requirements,
    #[serde(skip_serializing_if = "is_default")]
    pub restart_policy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Requirements {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub requests: ResourceList,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub limits: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ResourceClaim {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodStatus {
    pub phase: Phase,
    /// Why the kubelet rejected or evicted the pod.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    /// A mirror keeps it only for a pod that was rejected.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// Set with the kubelet's first status, so only once admission is over.
    #[serde(skip_serializing_if = "is_default")]
    pub start_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub init_container_statuses: Vec<ContainerStatus>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub container_statuses: Vec<ContainerStatus>,
    #[serde(skip_serializing_if = "is_default")]
    pub qos_class: Option<Qos>,
    /// Where the scheduler is making room for the pod.
    #[serde(skip_serializing_if = "is_default")]
    pub nominated_node_name: String,
    /// What the kubelet has granted.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub allocated_resources: ResourceList,
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<Box<Applied>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContainerStatus {
    pub name: String,
    /// Such as `containerd://<id>`.
    #[serde(rename = "containerID", skip_serializing_if = "is_default")]
    pub container_id: String,
    /// What the kubelet has granted.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub allocated_resources: ResourceList,
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<Box<Applied>>,
}

/// The size that is in force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Applied {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub requests: ResourceList,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

impl Pod {
    pub(crate) fn name(&self) -> PodName {
        PodName { namespace: self.metadata.namespace.clone(), name: self.metadata.name.clone() }
    }

    /// Compares as `name()` would, without copying it.
    pub(crate) fn cmp_name(&self, other: &PodName) -> Ordering {
        (&self.metadata.namespace, &self.metadata.name).cmp(&(&other.namespace, &other.name))
    }

    /// The UID in checkpoints and cgroups. A static pod's is not that of its mirror in the API.
    pub(crate) fn kubelet_uid(&self) -> &str {
        self.metadata.annotations.get(STATIC_POD_HASH).filter(|_| self.is_mirror()).unwrap_or(&self.metadata.uid)
    }

    /// The API server's word stands, for the kubelet and the scheduler alike.
    ///
    /// `GetPodQOS` in `pkg/apis/core/v1/helper/qos/qos.go`, 1.32 to 1.36.
    pub(crate) fn qos(&self) -> Qos {
        self.status.qos_class.unwrap_or_else(|| self.spec.qos())
    }

    /// The kubelet's UID for a static pod is a hash, with no dash.
    pub(crate) fn is_static_uid(uid: &str) -> bool {
        uid.len() == 32 && !uid.contains('-')
    }

    pub(crate) fn is_mirror(&self) -> bool {
        self.metadata.annotations.contains_key(MIRROR)
    }

    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    /// The kubelet's reason, if it turned the pod away: `rejectPod` in `pkg/kubelet/kubelet.go`, 1.32 to 1.36.
    pub(crate) fn rejection(&self) -> Option<&str> {
        let PodStatus { phase, reason, message, .. } = &self.status;
        (*phase == Phase::Failed && (message.starts_with("Pod was rejected") || self.lacked_resources()))
            .then_some(reason)
    }

    /// Whether its `reason` is one that follows from its resources alone.
    pub(crate) fn lacked_resources(&self) -> bool {
        MANAGERS_REASONS.contains(&&*self.status.reason) || self.status.reason.starts_with("OutOf")
    }

    pub(crate) fn controller(&self) -> Option<&OwnerReference> {
        self.metadata.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// Such as `ReplicaSet shop/web`. A namespace's pods without a controller have it as their owner.
    pub(crate) fn owner(&self) -> String {
        let namespace = &self.metadata.namespace;
        let named = |owner: &OwnerReference| format!("{} {namespace}/{}", owner.kind, owner.name);
        self.controller().map_or_else(|| format!("namespace {namespace}"), named)
    }

    /// A slim pod has no conditions, and so never is.
    pub(crate) fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|each| each.r#type == "Ready" && each.status == "True")
    }

    pub(crate) fn is_being_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether the kubelet has reported its verdict on the pod. A start time alone does not tell which it was.
    pub(crate) fn is_acknowledged(&self) -> bool {
        self.status.phase != Phase::Pending || !self.status.container_statuses.is_empty()
    }

    /// A kubelet that has just started holds back a refusal's phase and reason for some seconds, and reports only this.
    ///
    /// `mergePodStatus` in `pkg/kubelet/status/status_manager.go`, 1.32 to 1.36.
    pub(crate) fn is_about_to_fail(&self) -> bool {
        self.status.start_time.is_some() && !self.is_acknowledged()
    }

    /// Whether the kubelet has taken the pod on, and it has not ended.
    pub(crate) fn is_running(&self) -> bool {
        self.is_acknowledged() && !self.is_finished()
    }
}

impl PodStatus {
    /// The ID by which the runtime, and its cgroup, know a container.
    pub(crate) fn id_of(&self, container: &str) -> Option<&str> {
        let mut statuses = self.init_container_statuses.iter().chain(&self.container_statuses);
        statuses.find(|status| status.name == container)?.container_id.rsplit("://").next()
    }

    /// The name of the container that the runtime, and its cgroup, know by this ID.
    pub(crate) fn container_with_id(&self, id: &str) -> Option<&str> {
        let mut statuses = self.init_container_statuses.iter().chain(&self.container_statuses);
        Some(&statuses.find(|status| status.container_id.rsplit("://").next() == Some(id))?.name)
    }
}

impl Container {
    /// Meaningful for init containers only.
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

impl PodSpec {
    /// Init containers and sidecars, then app containers: the order in which the kubelet admits them.
    pub(crate) fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// Sidecars, then app containers: those that `List` shows.
    pub(crate) fn lasting_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().filter(|container| container.is_sidecar()).chain(&self.containers)
    }
}
