//! All that admission needs to know of one node.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cause;
use super::cpu::{CpuLayout, CpuStock};
use super::devices::DeviceStock;
use super::mask::Mask;
use super::memory::MemoryStock;
use super::rules::Room;
use crate::base::units::{CPU, NodeId, ResourceList};
use crate::model::cluster::Node;
use crate::model::kubelet::{Scope, TopologyPolicy};

const PREFER_CLOSEST: &str = "prefer-closest-numa-nodes";
const FULL_CORES: &str = "full-pcpus-only";

/// A manager's policy options.
pub(super) type Options = BTreeMap<String, String>;

/// Built from a snapshot by [`NodeState::observed`], or from an NRT object by [`NodeState::published`].
#[derive(Default)]
pub(crate) struct NodeState {
    pub name: String,
    pub policy: TopologyPolicy,
    pub scope: Scope,
    /// In ascending order. A [`Mask`] holds positions in this list.
    pub(super) zones: Vec<NodeId>,
    /// The distances between zones, if `prefer-closest-numa-nodes` is in force.
    pub(super) closest_by: Option<Vec<Vec<u32>>>,
    /// `None` with the CPU manager off.
    pub(super) cpus: Option<CpuLayout>,
    pub(super) knows_cpu_numbers: bool,
    pub(super) stock: Stock,
    pub(super) holdings: Vec<Holding>,
    /// Whether some pod here has a DRA claim.
    pub(super) has_claims: bool,
    pub(super) room: Room,
    pub(super) object: Option<Arc<Node>>,
    pub(super) blind_spots: Vec<BlindSpot>,
    /// Rules whose inputs are missing. A verdict is given all the same.
    pub(super) unchecked: Vec<String>,
}

/// What the managers have left to give.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stock {
    pub cpus: CpuStock,
    /// `None` with the memory manager off.
    pub memory: Option<MemoryStock>,
    pub devices: BTreeMap<String, DeviceStock>,
}

/// What a pod holds in some zones, kept to name it in a cause.
pub(super) struct Holding {
    pub pod: String,
    pub resource: String,
    pub zones: Mask,
    pub amount: u64,
}

/// A reason to give no verdict on pods for which a manager would hand out certain resources.
pub(super) struct BlindSpot {
    concerns: Box<dyn Fn(&str) -> bool>,
    pub why: String,
}

impl BlindSpot {
    pub fn hides(&self, request: &ResourceList) -> bool {
        request.keys().any(|resource| (self.concerns)(resource))
    }
}

impl Stock {
    /// Init containers give their memory back when the app starts. Their CPUs and devices stay with the pod.
    pub fn once_started(mut self) -> Self {
        self.cpus.reusable = Default::default();
        self.devices.values_mut().for_each(|devices| devices.reusable.clear());
        self.memory.iter_mut().for_each(MemoryStock::release_reusable);
        self
    }
}

impl NodeState {
    /// A node without resources yet.
    pub(super) fn new(
        name: &str,
        zones: impl IntoIterator<Item = NodeId>,
        policy: TopologyPolicy,
        scope: Scope,
    ) -> Self {
        let mut node = Self { name: name.into(), policy, scope, zones: zones.into_iter().collect(), ..Self::default() };
        if node.zones.len() > Mask::MAX_ZONES {
            node.zones.truncate(Mask::MAX_ZONES);
            node.cannot_predict(
                |_| true,
                format!("the node has more zones than the {} that the kubelet can align", Mask::MAX_ZONES),
            );
        }
        node
    }

    /// Applies the topology manager's options. `distance` is asked only if they need it.
    pub(super) fn set_topology_options(&mut self, options: &Options, distance: impl Fn(usize, usize) -> Option<u32>) {
        if self.policy == TopologyPolicy::None {
            return;
        }
        self.refuse_to_guess("topology manager", options, &[PREFER_CLOSEST, "max-allowable-numa-nodes"], |_| true);
        if is_on(options, PREFER_CLOSEST) && self.policy != TopologyPolicy::SingleNumaNode {
            let count = self.zones.len();
            self.closest_by = (0..count).map(|from| (0..count).map(|to| distance(from, to)).collect()).collect();
            if self.zones.last().is_some_and(|last| last.0 as usize >= count) {
                self.cannot_predict(
                    |_| true,
                    format!("{PREFER_CLOSEST} misreads distances when the NUMA node IDs have gaps"),
                );
            } else if self.closest_by.is_none() {
                self.cannot_predict(
                    |_| true,
                    format!("{PREFER_CLOSEST} is on, and the distances between zones are not known"),
                );
            }
        }
    }

    /// Applies the CPU manager's options, and says whether `full-pcpus-only` is among them.
    pub(super) fn set_cpu_options(&mut self, options: &Options) -> bool {
        self.refuse_to_guess("CPU manager", options, &[FULL_CORES, "strict-cpu-reservation"], |resource| {
            resource == CPU
        });
        is_on(options, FULL_CORES)
    }

    fn refuse_to_guess(&mut self, manager: &str, options: &Options, modelled: &[&str], concerns: fn(&str) -> bool) {
        let is_off = |value: &str| matches!(value, "0" | "f" | "F" | "false" | "False" | "FALSE");
        for (option, _) in
            options.iter().filter(|(option, value)| !modelled.contains(&option.as_str()) && !is_off(value))
        {
            self.cannot_predict(
                concerns,
                format!("the {manager}'s option {option} is on, and numawatch does not model it"),
            );
        }
    }

    pub(super) fn cannot_predict(&mut self, concerns: impl Fn(&str) -> bool + 'static, why: impl Into<String>) {
        self.blind_spots.push(BlindSpot { concerns: Box::new(concerns), why: why.into() });
    }

    pub(super) fn set_devices(&mut self, devices: BTreeMap<String, DeviceStock>) {
        self.stock.devices = devices;
        if self.policy == TopologyPolicy::None {
            self.stock.devices.values_mut().for_each(DeviceStock::blur);
        }
    }

    pub(super) fn all(&self) -> Mask {
        (0..self.zones.len()).collect()
    }

    /// Leaves out IDs that the machine lacks.
    pub(super) fn mask<'a>(&self, ids: impl IntoIterator<Item = &'a NodeId>) -> Mask {
        ids.into_iter().filter_map(|id| self.zones.binary_search(id).ok()).collect()
    }

    pub(super) fn ids(&self, mask: Mask) -> impl Iterator<Item = NodeId> {
        mask.iter().map(|zone| self.zones[zone])
    }

    pub(super) fn names(&self, mask: Mask) -> String {
        cause::listed(self.ids(mask).map(|id| format!("node-{id}")))
    }
}

fn is_on(options: &Options, option: &str) -> bool {
    options.get(option).is_some_and(|value| matches!(value.as_str(), "1" | "t" | "T" | "true" | "True" | "TRUE"))
}
