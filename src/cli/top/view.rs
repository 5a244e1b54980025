//! What `top` shows, as plain data. It is also the JSON output.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::dra::{self, DraView};
use crate::base::units::{CPU, CpuSet, MEMORY, NodeId, Quantity, ResourceList, is_memory};
use crate::cli::survey::Tally;
use crate::decide::alignment::{Alignment, Shortage};
use crate::decide::ledger::{Holder, Ledger};
use crate::decide::stranding::Stranding;
use crate::model::cgroups::Zones;
use crate::model::cluster::{Node, Pod};
use crate::model::kubelet::{MemoryBlock, PodName};
use crate::model::machine::Machine;
use crate::model::nrt::{self, Counts, Nrt};
use crate::model::rules::Rules;
use crate::model::snapshot::Snapshot;

#[derive(Debug, Default, Serialize)]
pub(super) struct View {
    pub nodes: Vec<NodeView>,
    /// What is missing or doubtful, for standard error.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct NodeView {
    pub name: String,
    /// The topology manager's, where known.
    pub policy: Option<String>,
    pub scope: Option<String>,
    /// Empty for a node that has no object.
    pub zones: Vec<ZoneView>,
    /// The zones' resources on the node as a whole, where every pod's requests count. Empty if those are not known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub totals: Vec<ResourceView>,
    /// What is free, yet of no use to a pod that must fit in one zone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stranded: BTreeMap<String, u64>,
    /// Why the figures may be out of date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<String>,
    /// Known only from the node itself or its agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<Vec<PodView>>,
    /// The kubelet does not align these, so they are no zone's resources.
    #[serde(rename = "draDevices", skip_serializing_if = "Vec::is_empty")]
    pub dra_devices: Vec<DraView>,
    /// The pools, as `driver/pool`, that have more devices than those.
    #[serde(rename = "incompleteDraPools", skip_serializing_if = "BTreeSet::is_empty")]
    pub incomplete_dra_pools: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ZoneView {
    pub numa_node: NodeId,
    /// CPUs, memory, hugepages, then devices.
    pub resources: Vec<ResourceView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free_cpus: Option<CpuSet>,
    /// Known only from the node itself or its agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<UseView>,
}

/// A zone's real use, whoever the user is and whatever was allocated.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct UseView {
    pub memory_bytes: u64,
    pub nanocores: Option<u64>,
}

#[derive(Debug, Serialize)]
pub(super) struct ResourceView {
    pub name: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// Of hugepages, if the kernel has fewer free than the kubelet would grant.
    #[serde(rename = "reallyFree", skip_serializing_if = "Option::is_none")]
    pub really_free: Option<u64>,
}

impl ResourceView {
    fn new(name: &str, counts: Counts) -> Self {
        Self { name: name.to_owned(), counts, really_free: None }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodView {
    #[serde(flatten)]
    pub pod: PodName,
    pub numa_nodes: BTreeSet<NodeId>,
    pub straddles: bool,
    pub containers: Vec<ContainerView>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ContainerView {
    /// Empty for what the pod holds as a whole.
    pub name: String,
    pub init: bool,
    pub numa_nodes: BTreeSet<NodeId>,
    pub cpus: CpuSet,
    pub memory: Vec<MemoryBlock>,
    /// IDs by resource name.
    pub devices: BTreeMap<String, Vec<String>>,
}

impl NodeView {
    pub(super) fn without_object(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Takes any exporter's object. Others write zones and resources in no fixed order.
    pub(super) fn from_object(object: &Nrt) -> Self {
        let mut zones: Vec<ZoneView> = object.numa_zones().filter_map(ZoneView::from_object).collect();
        zones.sort_by_key(|zone| zone.numa_node);
        Self {
            name: object.metadata.name.clone(),
            policy: object.policy().map(|policy| policy.name().into()),
            scope: object.scope().map(|scope| scope.name().into()),
            zones,
            ..Self::default()
        }
    }

    /// `namespace` narrows the pods, and never the zones' figures.
    pub(super) fn from_ledger(snapshot: &Snapshot, ledger: &Ledger, namespace: Option<&str>) -> Self {
        let shortages = Shortage::all(snapshot, ledger);
        let is_short = |name, zone| shortages.iter().any(|each| each.resource == name && each.zones.contains(&zone));
        let zones = ledger.zones.iter().map(|zone| ZoneView {
            numa_node: zone.id,
            resources: zone
                .counts()
                .map(|(name, counts)| ResourceView {
                    really_free: snapshot
                        .locality
                        .as_ref()
                        .and_then(|locality| locality.really_free(name, zone.id))
                        .filter(|free| name != MEMORY && *free < counts.available && is_short(name, zone.id)),
                    ..ResourceView::new(name, counts)
                })
                .collect(),
            free_cpus: Some(zone.cpus.available.clone()),
            used: None,
        });
        let holders =
            ledger.live_holders().filter(|holder| namespace.is_none_or(|name| name == holder.pod().namespace));
        let pods = holders.map(|holder| PodView::new(holder, &snapshot.machine));
        let config = snapshot.kubelet_config.as_deref();
        let mut requested = Requested::default();
        snapshot.pods.iter().flatten().for_each(|pod| requested.add(pod));
        let whole = snapshot.node.as_deref().filter(|_| snapshot.pods.is_some()).map(|node| (node, &requested));
        let view = Self {
            name: snapshot.node_name.clone(),
            policy: config.and_then(|config| Some(config.topology_manager_policy?.name().to_owned())),
            scope: config.and_then(|config| Some(config.topology_manager_scope?.name().to_owned())),
            zones: zones.collect(),
            pods: Some(pods.filter(|pod| !pod.containers.is_empty()).collect()),
            dra_devices: dra::views(snapshot, ledger, namespace),
            incomplete_dra_pools: snapshot.dra.iter().flat_map(|dra| dra.incomplete.clone()).collect(),
            ..Self::default()
        };
        view.with_totals(whole)
    }

    /// Adds the figures for the node as a whole. CPUs are rounded down, as only whole ones are pinned.
    pub(super) fn with_totals(mut self, whole: Option<(&Node, &Requested)>) -> Self {
        let mut seen = BTreeSet::new();
        let names = self.zones.iter().flat_map(|zone| &zone.resources).map(|each| &each.name);
        for name in names.filter(|name| seen.insert(*name)) {
            let counts = whole.and_then(|(node, requested)| requested.left_of(node, name));
            let unrequested = counts.map_or(u64::MAX, |counts| counts.available);
            let stranded = Stranding::of(name, &self.zones, ZoneView::counts).within(unrequested);
            self.totals.extend(counts.map(|counts| ResourceView::new(name, counts)));
            self.stranded.extend((stranded > 0).then(|| (name.clone(), stranded)));
        }
        self
    }

    pub(super) fn with_use(mut self, measured: &Zones) -> Self {
        for zone in &mut self.zones {
            zone.used = measured.get(&zone.numa_node).and_then(|measured| {
                Some(UseView { memory_bytes: measured.working_set()?, nanocores: measured.cpu.nanocores })
            });
        }
        self
    }
}

/// The sum of the requests of a node's pods.
#[derive(Default)]
pub(super) struct Requested(ResourceList);

impl Tally for Requested {
    fn add(&mut self, pod: &Pod) {
        if !pod.is_finished() {
            pod.granted_requests(&Rules::default())
                .into_iter()
                .for_each(|(name, amount)| *self.0.entry(name).or_default() += amount);
        }
    }
}

impl Requested {
    fn left_of(&self, node: &Node, resource: &str) -> Option<Counts> {
        let (allocatable, capacity) = (*node.status.allocatable.get(resource)?, *node.status.capacity.get(resource)?);
        let requested = self.0.get(resource).copied().unwrap_or_default();
        Some(Counts {
            capacity: capacity.whole_units_above(Quantity::default()),
            allocatable: allocatable.whole_units_above(Quantity::default()),
            available: allocatable.whole_units_above(requested),
        })
    }
}

impl ZoneView {
    pub(super) fn counts(&self, resource: &str) -> Option<Counts> {
        self.resources.iter().find(|each| each.name == resource).map(|each| each.counts)
    }

    fn from_object(zone: &nrt::Zone) -> Option<Self> {
        let mut resources: Vec<&nrt::Resource> = zone.resources.iter().collect();
        resources.sort_by_key(|each| (each.name != CPU, each.name != MEMORY, !is_memory(&each.name), &each.name));
        // The peers list every hugepage size that the kernel knows, even with no pages.
        let present =
            resources.into_iter().filter(|each| !each.name.starts_with("hugepages-") || !each.capacity.is_zero());
        let resources = present.map(|each| ResourceView::new(&each.name, each.counts())).collect();
        Some(Self { numa_node: zone.kernel_id()?, resources, free_cpus: None, used: None })
    }
}

impl PodView {
    fn new(holder: &Holder, machine: &Machine) -> Self {
        let own = holder.containers.iter().map(|each| (each.container.as_str(), each.is_init, &each.resources));
        let holdings = std::iter::once(("", false, &holder.pod_level)).chain(own).filter(|(.., held)| !held.is_empty());
        let containers = holdings.map(|(name, init, held)| ContainerView {
            name: name.to_owned(),
            init,
            numa_nodes: held.nodes(machine),
            cpus: held.cpus.clone(),
            memory: held.memory.clone(),
            devices: held.devices.iter().map(|(name, ids)| (name.clone(), ids.ids().iter().collect())).collect(),
        });
        let Alignment { zones, straddles, .. } = Alignment::of(holder, machine);
        Self { pod: holder.pod().clone(), numa_nodes: zones, straddles, containers: containers.collect() }
    }
}
