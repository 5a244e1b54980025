//! The pod to be judged.

mod constraints;
mod traits;

use std::collections::BTreeSet;

pub(crate) use constraints::Constraints;
pub(crate) use traits::Traits;

use crate::base::units::ResourceList;
use crate::model::cluster::{Pod, PodSpec, Qos};
use crate::model::rules::{Gate, Rules, Version};

/// With a DeviceClass's name after it, this asks for one of its devices.
pub(crate) const DEVICE_CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";
const CRITICAL_PRIORITY: i32 = 2_000_000_000;
const CRITICAL_CLASSES: [&str; 2] = ["system-cluster-critical", "system-node-critical"];

/// A pod as the API server would store it, with its defaults filled in.
#[derive(Clone, Debug, Default)]
pub(crate) struct Candidate {
    pub spec: PodSpec,
    pub constraints: Constraints,
    pub traits: Traits,
    pub control_plane: ControlPlane,
}

/// What decides how a pod reaches the kubelet. Each part is `None` unless the API server was asked.
#[derive(Clone, Debug, Default)]
pub(crate) struct ControlPlane {
    pub version: Option<Version>,
    /// The extended resources that some DeviceClass serves.
    pub dra_resources: Option<BTreeSet<String>>,
}

impl Candidate {
    /// Of a slim pod, which has no constraints. A resize that the kubelet has not granted is left out.
    pub(crate) fn copy_of(pod: &Pod) -> Self {
        // The API server has settled the class, so it no longer matters whether `spec.resources` is empty or absent.
        let traits = Traits { stored_class: Some(pod.qos()), has_resources_field: true, ..Traits::default() };
        Self { spec: PodSpec { node_name: String::new(), ..pod.granted_spec() }, traits, ..Self::default() }
    }

    /// The kubelet evicts other pods rather than refuse a critical one for lack of room.
    ///
    /// `IsCriticalPod` in `pkg/kubelet/types/pod_update.go`, 1.32 to 1.36.
    pub(crate) fn is_critical(&self) -> bool {
        self.spec.priority.is_some_and(|priority| priority >= CRITICAL_PRIORITY)
            || self.constraints.priority_class_name.as_deref().is_some_and(|class| CRITICAL_CLASSES.contains(&class))
    }

    /// `spec.resources` decides the class, even when empty, unless the API server drops it.
    ///
    /// `ComputePodQOS` in `pkg/apis/core/v1/helper/qos/qos.go`, 1.32 to 1.36.
    pub(crate) fn class(&self, rules: &Rules) -> Qos {
        if self.keeps_pod_level_resources(rules) {
            self.traits.stored_class.unwrap_or_else(|| Qos::of(&[&self.spec.resources]))
        } else {
            self.spec.qos_of_containers()
        }
    }

    /// An API server is no older than its kubelets, and has the gates that they were given.
    ///
    /// `dropDisabledPodLevelResources` in `pkg/api/pod/util.go` drops the field up to 1.33.
    pub(crate) fn keeps_pod_level_resources(&self, rules: &Rules) -> bool {
        self.traits.has_resources_field
            && (self.traits.stored_class.is_some()
                || self.control_plane.version >= Some(Version(34))
                || rules.is_at_least(34)
                || rules.is_on(Gate::POD_LEVEL_RESOURCES))
    }

    /// Whether it is worth asking the API server for the [`ControlPlane`].
    pub(crate) fn depends_on_control_plane(&self, rules: &Rules) -> bool {
        let mut names = self.spec.all_containers().flat_map(|container| container.resources.requests.keys());
        (self.traits.has_resources_field && !self.keeps_pod_level_resources(rules))
            || (rules.is_on(Gate::DRA_EXTENDED_RESOURCE) && names.any(|name| name.contains('/')))
    }

    /// Whether the CPU and memory managers act on it.
    pub(crate) fn is_pinned(&self, rules: &Rules) -> bool {
        rules.pins(self.class(rules), &self.spec)
    }

    /// What the kubelet charges the node for it.
    pub(crate) fn requests(&self, rules: &Rules) -> ResourceList {
        self.spec.requests_counting(rules.is_on(Gate::POD_LEVEL_RESOURCES))
    }
}
