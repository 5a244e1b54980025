//! What a search over many pods needs beside verdicts: bounds that are cheap, and states that can be compared.

use std::sync::Arc;

use super::kubelet::{Kubelet, Stock};
use super::managers::Managers;
use super::{Unknown, dra, rules};
use crate::base::units::{CPU, Quantity, ResourceList};
use crate::model::candidate::Candidate;
use crate::model::kubelet::{Manager, Scope, TopologyPolicy};
use crate::model::managers::CountedPod;
use crate::model::rules::{Gate, cpu_option};
use crate::model::zone::Mask;

/// An amount without which a pod is never admitted, however the other pods lie.
#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub resource: String,
    pub zone: usize,
    pub asked: u64,
    pub free: u64,
}

/// Equal for two states of one kubelet whose managers have the same left.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Leftovers(Arc<[Stock]>);

impl Kubelet {
    pub(crate) fn leftovers(&self) -> Leftovers {
        Leftovers(self.stocks.clone())
    }

    /// Whether its object counts other pods than it was given. No bound then holds.
    pub(crate) fn counts_other_pods(&self) -> bool {
        self.is_stale() || self.blind_spots.iter().any(|spot| matches!(spot.why, Unknown::Stale))
    }

    /// Whether the scheduler would consider this node for the pod, given room.
    pub(crate) fn suits(&self, pod: &Candidate) -> bool {
        self.node.as_ref().is_none_or(|node| rules::mismatch(node, pod, self.rules()).is_none())
            && rules::why_unschedulable(self, pod).is_none()
    }

    /// Whether the scheduler would look for some of the pod's devices through DRA.
    pub(crate) fn leaves_to_dra(&self, pod: &Candidate) -> bool {
        self.rules().is_on(Gate::DRA_EXTENDED_RESOURCE) && dra::served(self, pod).next().is_some()
    }

    /// What the node as a whole has left. Without its Node, what is not in a zone has no known limit.
    pub(crate) fn spare(&self, resource: &str) -> Quantity {
        match self.totals.allocatable.get(resource) {
            Some(allocatable) => allocatable.saturating_sub(self.requested(resource)),
            None if self.node.is_none() && !self.stock().devices.contains_key(resource) => Quantity::whole(u64::MAX),
            None if self.node.is_none() => Quantity::whole(self.stock().devices[resource].available()),
            None => Quantity::ZERO,
        }
    }

    /// A list for each zone, of which the pod needs one met in full. Empty unless the policy ties it to a zone.
    pub(crate) fn needs(&self, pod: &Candidate) -> Vec<Vec<Need>> {
        let share = Managers::share_of(self, &pod.spec, pod.class(self.rules()));
        let lasting = share.lasting_containers().map(|container| &container.resources.requests);
        let mut asked = ResourceList::new();
        match self.setup.scope {
            Scope::Pod => lasting.flatten().for_each(|(name, more)| *asked.entry(name.clone()).or_default() += *more),
            Scope::Container => asked.extend(lasting.max_by_key(|each| each.get(CPU)).cloned().unwrap_or_default()),
        }
        // Devices without topology give no hint.
        asked.retain(|name, amount| !amount.is_zero() && self.supply(name).any(|(.., allocatable)| allocatable > 0));
        let is_tied = match self.setup.policy {
            TopologyPolicy::SingleNumaNode => true,
            // The only preferred hints are then of one zone. Memory and devices may still spill over.
            TopologyPolicy::Restricted if !self.rules().has_cpu_option(cpu_option::BY_SOCKET) => {
                asked.retain(|name, cpus| name == CPU && self.supply(CPU).any(|(.., all)| cpus.value() <= all));
                true
            }
            _ => false,
        };
        let in_zone = |zone: usize| {
            let need = |(resource, asked): (&String, &Quantity)| {
                let free = self.stocks.iter().map(|stock| self.free(stock, resource, zone)).max().unwrap_or(0);
                Need { resource: resource.clone(), zone, asked: asked.value(), free }
            };
            asked.iter().map(need).collect()
        };
        self.all().iter().filter(|_| is_tied && !asked.is_empty()).map(in_zone).collect()
    }

    /// The most that a counted pod's leaving can add to each need.
    pub(crate) fn relief<'a>(&'a self, uid: &str) -> impl Fn(&Need) -> u64 + use<'a> {
        let held = self.holdings(uid);
        move |Need { resource, zone, .. }| match (held, Manager::of(resource)) {
            (None, _) => 0,
            (Some(held), Manager::Cpu) => held.cpus.count_in(&self.setup.state.zones[*zone].cpus) as u64,
            (Some(held), Manager::Memory) => {
                let blocks = held.memory.iter().filter(|block| block.resource == *resource && block.zones.has(*zone));
                blocks.fold(0, |sum, block| block.bytes.saturating_add(sum))
            }
            (Some(held), Manager::Devices) => {
                let devices = held.devices.iter().filter(|devices| devices.resource == *resource);
                let here = devices.filter(|devices| devices.zones.is_some_and(|zones| zones.has(*zone)));
                here.fold(0, |sum, devices| devices.count.saturating_add(sum))
            }
        }
    }

    /// Those in which a counted pod holds something.
    pub(crate) fn zones_of(&self, uid: &str) -> Option<Mask> {
        let held = self.holdings(uid)?;
        let of_cpus = self.all().iter().filter(|zone| !held.cpus.is_disjoint(&self.setup.state.zones[*zone].cpus));
        let of_others =
            held.memory.iter().map(|block| block.zones).chain(held.devices.iter().filter_map(|each| each.zones));
        Some(of_cpus.map(Mask::only).chain(of_others).collect())
    }

    /// Whether `full-pcpus-only`, if it is on, lets a container have this many CPUs.
    pub(crate) fn has_whole_cores_for(&self, cpus: u64) -> bool {
        let layout = self.setup.cpus.as_ref().filter(|layout| layout.whole_cores_outside.is_some() && cpus > 0);
        layout.is_none_or(|layout| layout.check(&self.stock().cpus, cpus).is_ok())
    }

    pub(crate) fn page_resources(&self) -> impl Iterator<Item = &str> {
        self.setup.state.memory.iter().flat_map(|memory| &memory.page_sizes).map(String::as_str)
    }

    fn holdings(&self, uid: &str) -> Option<&CountedPod> {
        self.position(uid).map(|position| &self.tenants[position].held)
    }
}
