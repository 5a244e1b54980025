//! NodeResourceTopology v1alpha2, as we write it and as any exporter may have.

use serde::de::value::{self, StrDeserializer};
use serde::{Deserialize, Serialize};

use crate::base::input::{is_default, null_as_default};
use crate::base::units::{NodeId, Quantity};
use crate::model::cluster::Metadata;
use crate::model::kubelet::{Scope, TopologyPolicy};

/// A zone named `node-64` overruns an array in the scheduler.
pub(crate) const MAX_ZONES: usize = 64;

/// The names of attributes and annotations.
pub(crate) mod names {
    pub(crate) const POLICY: &str = "topologyManagerPolicy";
    pub(crate) const SCOPE: &str = "topologyManagerScope";
    pub(crate) const POLICY_OPTIONS: &str = "topologyManagerPolicyOptions";
    pub(crate) const MAX_NUMA_NODES: &str = "topologyManagerMaxNUMANodes";
    pub(crate) const CPU_POLICY: &str = "cpuManagerPolicy";
    pub(crate) const CPU_POLICY_OPTIONS: &str = "cpuManagerPolicyOptions";
    pub(crate) const MEMORY_POLICY: &str = "memoryManagerPolicy";
    pub(crate) const MANAGERS: &str = "numawatch.io/managers";
    pub(crate) const FINGERPRINT: &str = "nodeTopologyPodsFingerprint";
    pub(crate) const FINGERPRINT_METHOD: &str = "nodeTopologyPodsFingerprintMethod";
    pub(crate) const PLACEMENT: &str = "topology.node.k8s.io/numaplacement-metadata";
    pub(crate) const ZONE_PLACEMENT: &str = "topology.node.k8s.io/numaplacement-vector";
    pub(crate) const ZONE_KERNEL_ID: &str = "kernelNodeId";
    pub(crate) const KUBELET_VERSION: &str = "numawatch.io/kubelet-version";
    pub(crate) const FINGERPRINT_ANNOTATION: &str = "topology.node.k8s.io/fingerprint";
    pub(crate) const AGENT_VERSION: &str = "numawatch.io/version";
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Nrt {
    pub api_version: String,
    pub kind: String,
    pub metadata: Metadata,
    #[serde(deserialize_with = "null_as_default")]
    pub attributes: Vec<Attribute>,
    /// Deprecated, and written by NFD alone.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub topology_policies: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub zones: Vec<Zone>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "WrittenZone")]
pub(crate) struct Zone {
    pub name: String,
    pub r#type: String,
    #[serde(skip_serializing_if = "is_default")]
    pub parent: String,
    #[serde(skip_serializing_if = "is_default")]
    pub attributes: Vec<Attribute>,
    #[serde(skip_serializing_if = "is_default")]
    pub costs: Vec<Cost>,
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Vec<Resource>,
    /// The resources that are left out because an amount of theirs is no quantity.
    #[serde(skip)]
    pub unreadable: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Attribute {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub name: String,
    pub value: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Resource {
    pub name: String,
    pub capacity: Quantity,
    pub allocatable: Quantity,
    pub available: Quantity,
}

/// One resource in one zone: whole CPUs, bytes or devices. Each figure is at most the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// What the zone has.
    pub capacity: u64,
    /// What the kubelet would grant if no pod ran.
    pub allocatable: u64,
    /// What the kubelet would grant now.
    pub available: u64,
}

impl Counts {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            capacity: self.capacity.saturating_add(other.capacity),
            allocatable: self.allocatable.saturating_add(other.allocatable),
            available: self.available.saturating_add(other.available),
        }
    }
}

/// Which pods go into the fingerprint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FingerprintMethod {
    /// Pods with exclusive CPUs, pinned memory or devices.
    #[default]
    WithExclusiveResources,
    /// Every pod.
    All,
}

impl FingerprintMethod {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::WithExclusiveResources => "with-exclusive-resources",
            Self::All => "all",
        }
    }
}

/// A zone as any exporter may have written it. One bad amount must not fail a list of every node's object.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenZone {
    name: String,
    r#type: String,
    parent: String,
    attributes: Vec<Attribute>,
    costs: Vec<Cost>,
    resources: Vec<WrittenResource>,
}

#[derive(Deserialize)]
struct WrittenResource {
    name: String,
    #[serde(deserialize_with = "amount")]
    capacity: Option<Quantity>,
    #[serde(deserialize_with = "amount")]
    allocatable: Option<Quantity>,
    #[serde(deserialize_with = "amount")]
    available: Option<Quantity>,
}

/// NFD publishes negative amounts when it counts a CPU twice. They mean that nothing is left.
fn amount<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Quantity>, D::Error> {
    let text: String = crate::base::input::scalar(deserializer, "a quantity")?;
    Ok(text.strip_prefix('-').map_or_else(|| text.parse(), |size| size.parse().map(|_: Quantity| Quantity::ZERO)).ok())
}

impl From<WrittenZone> for Zone {
    fn from(WrittenZone { name, r#type, parent, attributes, costs, resources }: WrittenZone) -> Self {
        let mut zone = Self { name, r#type, parent, attributes, costs, ..Self::default() };
        for WrittenResource { name, capacity, allocatable, available } in resources {
            match (capacity, allocatable, available) {
                (Some(capacity), Some(allocatable), Some(available)) => {
                    zone.resources.push(Resource { name, capacity, allocatable, available })
                }
                _ => zone.unreadable.push(name),
            }
        }
        zone
    }
}

impl Nrt {
    pub(crate) const API_VERSION: &str = "topology.node.k8s.io/v1alpha2";
    pub(crate) const KIND: &str = "NodeResourceTopology";

    pub(crate) fn attribute(&self, name: &str) -> Option<&str> {
        find(&self.attributes, name)
    }

    /// The topology manager's policy, found as the scheduler finds it: a valid attribute, or else the deprecated field.
    pub(crate) fn policy(&self) -> Option<TopologyPolicy> {
        self.named(names::POLICY).or_else(|| Some(self.deprecated_policy()?.0))
    }

    pub(crate) fn scope(&self) -> Option<Scope> {
        self.named(names::SCOPE).or_else(|| Some(self.deprecated_policy()?.1))
    }

    fn named<'a, T: Deserialize<'a>>(&'a self, attribute: &str) -> Option<T> {
        T::deserialize(StrDeserializer::<value::Error>::new(self.attribute(attribute)?)).ok()
    }

    fn deprecated_policy(&self) -> Option<(TopologyPolicy, Scope)> {
        Some(match self.topology_policies.first()?.as_str() {
            "None" => (TopologyPolicy::None, Scope::Container),
            "BestEffortContainerLevel" => (TopologyPolicy::BestEffort, Scope::Container),
            "BestEffortPodLevel" => (TopologyPolicy::BestEffort, Scope::Pod),
            "RestrictedContainerLevel" => (TopologyPolicy::Restricted, Scope::Container),
            "RestrictedPodLevel" => (TopologyPolicy::Restricted, Scope::Pod),
            "SingleNUMANodeContainerLevel" => (TopologyPolicy::SingleNumaNode, Scope::Container),
            "SingleNUMANodePodLevel" => (TopologyPolicy::SingleNumaNode, Scope::Pod),
            _ => return None,
        })
    }

    /// A resource that some zone has an unreadable amount of. The node's figures are then unknown.
    pub(crate) fn unreadable(&self) -> Option<&str> {
        self.zones.iter().find_map(|zone| zone.unreadable.first()).map(String::as_str)
    }

    pub(crate) fn fingerprint(&self) -> Option<&str> {
        self.attribute(names::FINGERPRINT)
            .or_else(|| self.metadata.annotations.get(names::FINGERPRINT_ANNOTATION).map(String::as_str))
    }

    /// An object that names no method, like NFD's, stands for every pod.
    pub(crate) fn fingerprint_method(&self) -> FingerprintMethod {
        let exclusive = FingerprintMethod::WithExclusiveResources;
        if self.attribute(names::FINGERPRINT_METHOD) == Some(exclusive.name()) {
            exclusive
        } else {
            FingerprintMethod::All
        }
    }

    /// The format also allows zones for sockets and caches.
    pub(crate) fn numa_zones(&self) -> impl Iterator<Item = &Zone> {
        self.zones.iter().filter(|zone| zone.r#type == "Node")
    }
}

impl Zone {
    pub(crate) fn attribute(&self, name: &str) -> Option<&str> {
        find(&self.attributes, name)
    }

    /// From our attribute, or else from the name, which is all that other exporters give.
    pub(crate) fn kernel_id(&self) -> Option<NodeId> {
        self.attribute(names::ZONE_KERNEL_ID).or_else(|| self.name.strip_prefix("node-"))?.parse().ok().map(NodeId)
    }

    pub(crate) fn counts(&self, resource: &str) -> Option<Counts> {
        self.resources.iter().find(|each| each.name == resource).map(Resource::counts)
    }
}

impl Resource {
    pub(crate) fn counts(&self) -> Counts {
        Counts {
            capacity: self.capacity.value(),
            allocatable: self.allocatable.value(),
            available: self.available.value(),
        }
    }
}

impl Attribute {
    pub(crate) fn new(name: &str, value: impl ToString) -> Self {
        Self { name: name.to_owned(), value: value.to_string() }
    }
}

fn find<'a>(attributes: &'a [Attribute], name: &str) -> Option<&'a str> {
    attributes.iter().find(|attribute| attribute.name == name).map(|attribute| attribute.value.as_str())
}
