//! All that was read from one node at one moment. Every decision starts from this, live or replayed.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::input::{self, InputError, MIB, is_default};
use crate::model::cgroups::Cgroups;
use crate::model::cluster::{Node, Pod};
use crate::model::cluster_snapshot;
use crate::model::dra::Dra;
use crate::model::kubelet::{Checkpoints, KubeletConfig, ListedPod, Manager, Resources};
use crate::model::locality::Locality;
use crate::model::machine::Machine;
use crate::model::next_start::NextStart;
use crate::model::rules::{Rules, Version};

/// Rises only when an older program would misread a newer file. Adding an optional field does not raise it.
pub(crate) const VERSION: u32 = 1;
pub(crate) const LIMIT: usize = 32 * MIB;

/// An optional part is `None` when it could not be read, which is not the same as empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Snapshot {
    pub version: u32,
    pub node_name: String,
    pub taken_at: Timestamp,
    pub machine: Arc<Machine>,
    /// The kubelet's `GetAllocatableResources` reply.
    pub allocatable: Resources,
    /// The kubelet's `List` reply.
    pub listed: Vec<Arc<ListedPod>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoints: Option<Arc<Checkpoints>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubelet_config: Option<Arc<KubeletConfig>>,
    /// The API server's pods on this node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pods: Option<Vec<Arc<Pod>>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<Arc<Node>>,
    /// Real use. Only those who need it read it, so it is never in the agent's way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cgroups: Option<Arc<Cgroups>>,
    /// These three are read only on request too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub locality: Option<Arc<Locality>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dra: Option<Arc<Dra>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_start: Option<Arc<NextStart>>,
    /// Set if this is the node as a pod found it that the kubelet rejected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rejected: Option<Arc<Pod>>,
}

impl Snapshot {
    pub(crate) fn parse(origin: &Path, text: &str) -> Result<Self, InputError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
            kind: Option<String>,
        }
        let versioned = input::parse_json::<Versioned>(origin, text).map_err(|error| match error {
            InputError::Malformed { problem, .. } => InputError::malformed(
                origin,
                format!("{problem}; a snapshot is the JSON that `numawatch capture` writes"),
            ),
            other => other,
        })?;
        if versioned.kind.as_deref() == Some(cluster_snapshot::KIND) {
            return Err(InputError::malformed(origin, "this is a whole cluster, which only `plan --from` reads"));
        } else if versioned.version != VERSION {
            let problem = format!(
                "snapshot version {} is not {VERSION}, which this numawatch reads; upgrade it",
                versioned.version
            );
            return Err(InputError::malformed(origin, problem));
        }
        input::parse_json(origin, text)
    }

    /// Put together from the parts that hold them, so that a flag that changes one of those changes the rules too.
    pub(crate) fn rules(&self) -> Rules {
        Rules {
            version: self.node.as_ref().and_then(|node| Version::parse(&node.status.node_info.kubelet_version)),
            has_app_armor: self.machine.has_app_armor,
            ..self.kubelet_config.as_deref().map(Rules::of).unwrap_or_default()
        }
    }

    /// Whether the static CPU manager is on. The checkpoint knows best, as a file can be newer than the kubelet.
    pub(crate) fn pins_cpus(&self) -> bool {
        !self.allocatable.cpus.is_empty()
            || self.policy(|state| &state.cpu_policy, |config| &config.cpu_manager_policy) == Some("static")
    }

    /// Whether the static memory manager is on.
    pub(crate) fn pins_memory(&self) -> bool {
        !self.allocatable.memory.is_empty()
            || self.policy(|state| &state.memory_policy, |config| &config.memory_manager_policy) == Some("Static")
    }

    /// Whether one of the kubelet's managers hands this resource out.
    pub(crate) fn hands_out(&self, resource: &str) -> bool {
        match Manager::of(resource) {
            Manager::Cpu => self.pins_cpus(),
            Manager::Memory => self.pins_memory(),
            Manager::Devices => self.allocatable.devices.contains_key(resource),
        }
    }

    pub(crate) fn lacks_checkpoint(&self, manager: Manager) -> bool {
        self.checkpoints.as_ref().is_none_or(|checkpoints| checkpoints.damaged.contains_key(&manager))
    }

    pub(crate) fn lacks_a_checkpoint(&self) -> bool {
        self.checkpoints.as_ref().is_none_or(|checkpoints| !checkpoints.damaged.is_empty())
    }

    fn policy(
        &self,
        saved: fn(&Checkpoints) -> &Option<String>,
        set: fn(&KubeletConfig) -> &Option<String>,
    ) -> Option<&str> {
        let saved = self.checkpoints.as_deref().and_then(|checkpoints| saved(checkpoints).as_deref());
        saved.or_else(|| set(self.kubelet_config.as_deref()?).as_deref())
    }
}
