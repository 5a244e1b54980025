//! Where things really are, by the kernel's account and not the kubelet's.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId};

/// Bytes by resource (`memory`, `hugepages-2Mi`), then by zone.
pub(crate) type Bytes = BTreeMap<String, BTreeMap<NodeId, u64>>;

/// What was not read is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Locality {
    /// What the kernel could still hand out. For `memory` that includes the cache that it would drop.
    #[serde(skip_serializing_if = "is_default")]
    pub really_free: Bytes,
    /// By address, without the bridges.
    #[serde(skip_serializing_if = "is_default")]
    pub pci: BTreeMap<String, PciDevice>,
    /// By the runtime's container ID.
    #[serde(skip_serializing_if = "is_default")]
    pub cpusets: BTreeMap<String, Cpuset>,
    /// Bytes by pod UID, then by resource. The kernel tells no zone for those that have outlived their container.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_hugepages: BTreeMap<String, BTreeMap<String, u64>>,
    #[serde(skip_serializing_if = "is_default")]
    pub interrupts: BTreeMap<u32, Interrupt>,
    /// Why some of this could not be read.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PciDevice {
    /// `None` where the firmware does not say.
    pub numa_node: Option<NodeId>,
    /// Such as `pci0000:00`.
    pub root: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_disk: bool,
    /// The ID that its device plugin gives it, if that is not its address.
    #[serde(skip_serializing_if = "is_default")]
    pub alias: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub interrupts: BTreeSet<u32>,
}

/// What one container's cgroup allows, and where its pages are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Cpuset {
    pub cpus: Option<CpuSet>,
    pub numa_nodes: Option<BTreeSet<NodeId>>,
    /// `memory` is the anonymous pages alone, since cache lies wherever it was first read.
    pub pages: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Interrupt {
    /// Its handlers, such as `mlx5_comp3`.
    pub name: String,
    /// Where it may be sent.
    pub allowed: CpuSet,
    /// Where it is sent.
    pub cpus: CpuSet,
    /// How often it has fired since the boot.
    pub counts: Option<ByCpu>,
    pub per_second: Option<ByCpu>,
}

/// A CPU with none is absent.
pub(crate) type ByCpu = BTreeMap<u32, u64>;

impl Interrupt {
    /// As these CPUs see it.
    pub(crate) fn on(&self, cpus: &CpuSet) -> Self {
        let mut seen = Self { cpus: &self.cpus & cpus, ..self.clone() };
        for by_cpu in [&mut seen.counts, &mut seen.per_second].into_iter().flatten() {
            by_cpu.retain(|cpu, _| seen.cpus.contains(*cpu));
        }
        seen
    }

    pub(crate) fn may_have_fired(&self) -> bool {
        self.counts.as_ref().is_none_or(|counts| !counts.is_empty()) || self.rate() > Some(0)
    }

    pub(crate) fn rate(&self) -> Option<u64> {
        Some(self.per_second.as_ref()?.values().copied().fold(0, u64::saturating_add))
    }
}

impl Locality {
    pub(crate) fn really_free(&self, resource: &str, zone: NodeId) -> Option<u64> {
        self.really_free.get(resource)?.get(&zone).copied()
    }

    /// The address and device behind a plugin's ID. The shares of a GPU have `::N` after its ID.
    pub(crate) fn pci_device(&self, id: &str) -> Option<(&String, &PciDevice)> {
        let id = id.split("::").next().unwrap_or(id);
        let by_alias = || self.pci.iter().find(|(_, device)| device.alias.as_deref() == Some(id));
        self.pci.get_key_value(&id.to_ascii_lowercase()).or_else(by_alias)
    }

    /// The zone of a PCIe root, if all the devices under it agree.
    pub(crate) fn zone_of_root(&self, root: &str) -> Option<NodeId> {
        let mut zones = self.pci.values().filter(|each| each.root.as_deref() == Some(root)).map(|each| each.numa_node);
        let first = zones.next()?;
        first.filter(|_| zones.all(|zone| zone == first))
    }
}
