//! All that admission needs to know of one node.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::Unknown;
use super::coarse::Coarse;
use super::cpu::{CpuLayout, CpuStock};
use super::devices::DeviceStock;
use super::memory::MemoryStock;
use super::rules::NodeTotals;
use super::tenants::Tenant;
use crate::base::units::{CPU, MEMORY, NodeId, is_memory};
use crate::model::cluster::{Node, PodSpec};
use crate::model::kubelet::{Manager, Scope, TopologyPolicy};
use crate::model::managers::{Gap, ManagerState};
use crate::model::rules::Rules;
use crate::model::zone::Mask;

/// One node's kubelet at one moment. A clone shares every part until it changes that part.
#[derive(Clone)]
pub(crate) struct Kubelet {
    pub(super) setup: Arc<Setup>,
    /// What the managers may have left. There are several only if a placed pod's choice of devices was open.
    pub(super) stocks: Arc<[Stock]>,
    pub(super) tenants: Arc<Vec<Arc<Tenant>>>,
    pub(super) blind_spots: Arc<Vec<BlindSpot>>,
    pub(super) node: Option<Arc<Node>>,
    pub(super) totals: Arc<NodeTotals>,
    pub(super) view: View,
}

/// What no pod changes.
pub(super) struct Setup {
    pub name: String,
    /// As it was read, less its pods.
    pub state: ManagerState,
    pub policy: TopologyPolicy,
    pub scope: Scope,
    /// The distances between zones, if `prefer-closest-numa-nodes` is in force.
    pub closest_by: Option<Vec<Vec<u32>>>,
    /// `None` with the CPU manager off.
    pub cpus: Option<CpuLayout>,
    pub origin: Origin,
}

#[derive(Clone)]
pub(super) enum Origin {
    Snapshot {
        /// Whether some pod here has a DRA claim.
        has_claims: bool,
        /// Rules whose inputs are missing. A verdict is given all the same.
        unchecked: Vec<&'static str>,
    },
    /// An object that carries the managers' state.
    Object,
    /// An object that has only counts.
    Counts(Coarse),
}

/// How the node as a whole, as against its managers, is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    /// The kubelet's own account of its pods, which needs no comparing with the API server's.
    OnTheNode,
    /// An object, beside the API server's pods.
    WithPods,
    /// An object alone, which can show a refusal and never an admission.
    WithoutPods,
    /// Not at all.
    ManagersOnly,
}

/// What the managers have left to give.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stock {
    pub cpus: CpuStock,
    /// `None` with the memory manager off.
    pub memory: Option<MemoryStock>,
    pub devices: BTreeMap<String, DeviceStock>,
}

/// A reason to give no verdict on some pods.
#[derive(Clone, Debug)]
pub(super) struct BlindSpot {
    pub concern: Concern,
    pub why: Unknown,
}

/// All but the first are about what a manager would hand out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Concern {
    EveryPod,
    AnyResource,
    /// To a pod with one container, both scopes are the same.
    SeveralContainers,
    Manager(Manager),
    Resource(String),
    /// Hugepages of a size other than these.
    OtherPageSizes(BTreeSet<String>),
}

impl BlindSpot {
    /// `pod` has only the managers' share of its requests.
    pub fn hides(&self, pod: &PodSpec) -> bool {
        let mut resources = pod.all_containers().flat_map(|container| container.resources.requests.keys());
        match &self.concern {
            Concern::EveryPod => true,
            Concern::AnyResource => resources.next().is_some(),
            Concern::SeveralContainers => resources.next().is_some() && pod.all_containers().nth(1).is_some(),
            Concern::Manager(manager) => resources.any(|name| Manager::of(name) == *manager),
            Concern::Resource(resource) => resources.any(|name| name == resource),
            Concern::OtherPageSizes(sizes) => {
                resources.any(|name| is_memory(name) && name != MEMORY && !sizes.contains(name))
            }
        }
    }
}

impl From<Gap> for BlindSpot {
    fn from(gap: Gap) -> Self {
        let concern = match &gap {
            Gap::Zones => Concern::AnyResource,
            Gap::Cores => Concern::Manager(Manager::Cpu),
            Gap::MemoryGroups | Gap::ReleaseOrder => Concern::Manager(Manager::Memory),
            Gap::InitContainers(name) | Gap::DevicePlaces(name) => Concern::Resource(name.clone()),
        };
        Self { concern, why: Unknown::Lacks(gap) }
    }
}

impl Kubelet {
    pub(crate) fn name(&self) -> &str {
        &self.setup.name
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.setup.state.rules
    }

    /// Whether it knows the managers' state, and so which pods they count.
    pub(crate) fn is_exact(&self) -> bool {
        self.coarse().is_none()
    }

    /// Leaves out pressure, totals, labels and taints, for a caller whose scheduler has seen to those.
    pub(crate) fn managers_only(self) -> Self {
        Self { view: View::ManagersOnly, ..self }
    }

    pub(crate) fn device_resources(&self) -> impl Iterator<Item = &str> {
        self.setup.state.devices.keys().map(String::as_str)
    }

    /// Each zone's kernel ID, with what is free and what is allocatable there. Empty if no manager hands the resource out.
    pub(crate) fn supply(&self, resource: &str) -> impl Iterator<Item = (NodeId, u64, u64)> {
        let state = &self.setup.state;
        let allocatable = move |zone: usize| match Manager::of(resource) {
            Manager::Cpu => Some(state.zones[zone].cpus.count_in(&state.cpu.as_ref()?.allocatable) as u64),
            Manager::Memory => Some(self.stock().memory.as_ref()?.tallies.allocatable(resource, zone)),
            Manager::Devices => {
                let here = state
                    .devices
                    .get(resource)?
                    .places
                    .iter()
                    .filter(|at| at.zones.is_some_and(|zones| zones.has(zone)));
                Some(here.fold(0, |sum, at| at.healthy.saturating_add(sum)))
            }
        };
        let zones = state.zones.iter().enumerate();
        zones.filter_map(move |(rank, zone)| {
            Some((zone.id, self.free(self.stock(), resource, rank), allocatable(rank)?))
        })
    }

    /// What a container could get of a resource in one zone.
    pub(super) fn free(&self, stock: &Stock, resource: &str, zone: usize) -> u64 {
        match (&self.setup.cpus, &stock.memory, stock.devices.get(resource)) {
            (Some(layout), _, _) if resource == CPU => layout.zones[zone].count_in(&stock.cpus.pool()) as u64,
            (_, Some(memory), _) if is_memory(resource) => memory.available(resource, Mask::only(zone)),
            (_, _, devices) => devices.map_or(0, |devices| devices.need(0).supply(Mask::only(zone))),
        }
    }

    /// One of the stocks, for what all of them have in common.
    pub(super) fn stock(&self) -> &Stock {
        &self.stocks[0]
    }

    pub(super) fn coarse(&self) -> Option<&Coarse> {
        match &self.setup.origin {
            Origin::Counts(coarse) => Some(coarse),
            Origin::Snapshot { .. } | Origin::Object => None,
        }
    }

    pub(super) fn cannot_predict(&mut self, concern: Concern, why: Unknown) {
        Arc::make_mut(&mut self.blind_spots).push(BlindSpot { concern, why });
    }

    pub(super) fn lacks(&mut self, gap: Gap) {
        if !self.blind_spots.iter().any(|spot| matches!(&spot.why, Unknown::Lacks(known) if *known == gap)) {
            Arc::make_mut(&mut self.blind_spots).push(gap.into());
        }
    }

    pub(super) fn all(&self) -> Mask {
        Mask::first(self.setup.state.zones.len())
    }

    pub(super) fn ids(&self, mask: Mask) -> impl Iterator<Item = NodeId> {
        mask.iter().map(|zone| self.setup.state.zones[zone].id)
    }
}

impl fmt::Debug for Kubelet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kubelet").field("name", &self.name()).field("stocks", &self.stocks).finish_non_exhaustive()
    }
}
