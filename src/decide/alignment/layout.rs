//! One pod's containers, each with what it was granted and where that really is.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId};
use crate::decide::ledger::{Holder, Ledger};
use crate::model::cluster::Pod;
use crate::model::dra::{Dra, DraId};
use crate::model::kubelet::{IdSet, ListedContainer, ListedPod, MemoryBlock, PodName};
use crate::model::locality::{Cpuset, Locality};
use crate::model::snapshot::Snapshot;

const MOST_IDS_NAMED: u64 = 64;

/// A running pod. Its plain init containers have ended, and are left out.
#[derive(Debug)]
pub(crate) struct Layout<'a> {
    pub holder: &'a Holder,
    pub containers: Vec<Container<'a>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Container<'a> {
    pub name: &'a str,
    /// Its exclusive CPUs.
    pub cpus: &'a CpuSet,
    pub memory: &'a [MemoryBlock],
    pub devices: Vec<Device>,
    /// Only a claim tells whether it works on a DRA device, or has `adminAccess` to watch over it.
    #[serde(skip)]
    pub has_unread_claims: bool,
    /// `None` if its cgroup was not read.
    pub real: Option<&'a Cpuset>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Device {
    /// For a DRA device, its driver.
    pub resource: String,
    pub id: String,
    /// Above 1 for a crowd of IDs that stands as one, and for a partition that is cut from several wholes.
    #[serde(skip)]
    pub count: u64,
    /// It is local to each of these. Empty if nothing tells.
    pub numa_nodes: BTreeSet<NodeId>,
    pub pci_address: Option<String>,
    pub pcie_root: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub dra: bool,
}

impl<'a> Layout<'a> {
    /// Every pod that the kubelet has admitted and that has not ended.
    pub(crate) fn all(snapshot: &'a Snapshot, ledger: &'a Ledger) -> impl Iterator<Item = Self> {
        snapshot.listed.iter().filter_map(|listed| Self::new(snapshot, ledger, listed))
    }

    pub(crate) fn of(snapshot: &'a Snapshot, ledger: &'a Ledger, pod: &PodName) -> Option<Self> {
        Self::new(snapshot, ledger, snapshot.listed.iter().find(|listed| listed.pod == *pod)?)
    }

    fn new(snapshot: &'a Snapshot, ledger: &'a Ledger, listed: &'a ListedPod) -> Option<Self> {
        let at = ledger.holders.binary_search_by(|holder| holder.pod().cmp(&listed.pod)).ok()?;
        let holder = Some(&ledger.holders[at]).filter(|holder| holder.is_live())?;
        let (object, locality) = (holder.object.as_deref(), snapshot.locality.as_deref());
        let container = |shown: &'a ListedContainer| {
            let held = &shown.resources;
            let plugged =
                held.device_groups().flat_map(|(resource, ids, zones)| Device::group(resource, ids, zones, locality));
            let claimed = claimed(snapshot, listed, shown, object).into_iter().map(|id| Device::claimed(id, snapshot));
            let is_read = |(pod, dra): (&Pod, &Dra)| dra.has_claims_for(&pod.metadata.uid, &shown.claimed);
            Container {
                has_unread_claims: !shown.claimed.is_empty()
                    && !object.zip(snapshot.dra.as_deref()).is_some_and(is_read),
                name: &shown.name,
                cpus: &held.cpus,
                memory: &held.memory,
                devices: plugged.chain(claimed).collect(),
                real: object.and_then(|pod| locality?.cpusets.get(pod.status.id_of(&shown.name)?)),
            }
        };
        Some(Self { holder, containers: listed.containers.iter().map(container).collect() })
    }
}

/// Kubelets before 1.34 need a gate to list DRA devices. A claim then tells the pod, though not the container.
fn claimed<'a>(
    snapshot: &'a Snapshot,
    listed: &ListedPod,
    shown: &'a ListedContainer,
    object: Option<&Pod>,
) -> BTreeSet<&'a DraId> {
    let allocations = snapshot.dra.iter().flat_map(|dra| &dra.allocations);
    let own = allocations.filter(|each| object.is_some_and(|pod| each.pods.contains(&pod.metadata.uid)));
    let mut ids: BTreeSet<&DraId> = shown.claimed.iter().collect();
    if ids.is_empty() && listed.containers.len() == 1 {
        ids.extend(own.clone().map(|allocation| &allocation.id));
    }
    own.filter(|allocation| allocation.admin_access).for_each(|allocation| _ = ids.remove(&allocation.id));
    ids
}

impl Device {
    /// A plugin that shares a GPU by the megabyte gives one container thousands of IDs.
    fn group(resource: &str, ids: &IdSet, zones: &BTreeSet<NodeId>, locality: Option<&Locality>) -> Vec<Self> {
        match ids.len() {
            ..=MOST_IDS_NAMED => ids.iter().map(|id| Self::plugged(resource, &id, zones, locality)).collect(),
            count => vec![Self { count, ..Self::plugged(resource, &format!("({count} IDs)"), zones, None) }],
        }
    }

    /// Where its plugin and the kernel disagree, the kernel is right.
    fn plugged(resource: &str, id: &str, reported: &BTreeSet<NodeId>, locality: Option<&Locality>) -> Self {
        let (address, pci) = locality.and_then(|locality| locality.pci_device(id)).unzip();
        let other_zone = pci.and_then(|pci| pci.numa_node).filter(|zone| !reported.contains(zone));
        Self {
            resource: resource.to_owned(),
            id: id.to_owned(),
            count: 1,
            numa_nodes: other_zone.map_or_else(|| reported.clone(), |zone| [zone].into()),
            pci_address: address.cloned(),
            pcie_root: pci.and_then(|pci| pci.root.clone()),
            dra: false,
        }
    }

    /// Its zone is the driver's word, or else that of its PCI address, or else that of its PCIe root.
    pub(crate) fn claimed(id: &DraId, snapshot: &Snapshot) -> Self {
        let said = snapshot.dra.as_ref().and_then(|dra| dra.device(id)).cloned().unwrap_or_default();
        let locality = snapshot.locality.as_deref();
        let (address, pci) = said.pci_address.as_ref().and_then(|address| locality?.pci_device(address)).unzip();
        let pcie_root = said.pcie_root.or_else(|| pci?.root.clone());
        let zone = said.numa_node.or_else(|| pci?.numa_node).or_else(|| locality?.zone_of_root(pcie_root.as_ref()?));
        Self {
            resource: id.driver.clone(),
            id: id.device.clone(),
            count: said.counter_sets.len().max(1) as u64,
            numa_nodes: zone.into_iter().collect(),
            pci_address: address.cloned().or(said.pci_address),
            pcie_root,
            dra: true,
        }
    }

    /// This DRA driver hands out CPUs, in place of the CPU manager.
    pub(crate) fn is_cpu(&self) -> bool {
        self.dra && self.resource == "dra.cpu"
    }
}

impl Container<'_> {
    pub(crate) fn has_own_cpus(&self) -> bool {
        !self.cpus.is_empty() || self.devices.iter().any(Device::is_cpu)
    }

    pub(crate) fn holds_something(&self) -> bool {
        !self.cpus.is_empty() || !self.memory.is_empty() || !self.devices.is_empty()
    }
}
