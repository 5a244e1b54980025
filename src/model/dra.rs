//! Devices of dynamic resource allocation. The topology manager ignores them, so they are never a zone's resources.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::input::is_default;
use crate::base::units::NodeId;

/// What the API server says of one node's devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Dra {
    /// From the node's ResourceSlices, ordered by ID.
    pub devices: Vec<DraDevice>,
    /// The pools, as `driver/pool`, of which some slices are missing.
    #[serde(skip_serializing_if = "is_default")]
    pub incomplete: BTreeSet<String>,
    /// From its pods' ResourceClaims, where those may be read.
    #[serde(skip_serializing_if = "is_default")]
    pub allocations: Vec<Allocation>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DraId {
    pub driver: String,
    pub pool: String,
    pub device: String,
}

/// A device with whatever its driver says of its place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DraDevice {
    pub id: DraId,
    pub numa_node: Option<NodeId>,
    pub pci_address: Option<String>,
    pub pcie_root: Option<String>,
    /// For a partition, the wholes of its pool that it is cut from. The partitions of one whole overlap.
    #[serde(skip_serializing_if = "is_default")]
    pub counter_sets: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Allocation {
    pub id: DraId,
    /// The UIDs of the pods that may use it.
    pub pods: BTreeSet<String>,
    /// The pods watch over the device, and do no work on it.
    pub admin_access: bool,
}

impl Dra {
    pub(crate) fn device(&self, id: &DraId) -> Option<&DraDevice> {
        self.devices.iter().find(|device| device.id == *id)
    }

    /// Whether the claims have been read by which the pod of this UID has these devices.
    pub(crate) fn has_claims_for(&self, uid: &str, ids: &[DraId]) -> bool {
        ids.iter().all(|id| self.allocations.iter().any(|each| each.id == *id && each.pods.contains(uid)))
    }
}

impl fmt::Display for DraId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.driver, self.device)
    }
}
