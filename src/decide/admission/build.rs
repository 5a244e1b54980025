//! Making a [`Kubelet`]: from a snapshot of the node, or from its published object. Both go through [`ManagerState`].

use std::sync::Arc;

use super::coarse::Coarse;
use super::cpu::CpuStock;
use super::devices::DeviceStock;
use super::kubelet::{Concern, Kubelet, Origin, Setup, Stock, View};
use super::memory::MemoryStock;
use super::rules::NodeTotals;
use super::tenants::Tenant;
use super::{Unknown, options};
use crate::base::units::{CPU, Quantity, ResourceList};
use crate::decide::ledger::{self, Ledger, Trust};
use crate::model::cluster::Node;
use crate::model::managers::{Gap, ManagerState};
use crate::model::nrt::{Nrt, names};
use crate::model::rules::{Rules, Version};
use crate::model::snapshot::Snapshot;

impl Kubelet {
    pub(crate) fn observed(snapshot: &Snapshot, ledger: &Ledger) -> Self {
        let unchecked = [
            (snapshot.node.is_none(), "the Node's allocatable, labels and taints, as there was no API server to ask"),
            (snapshot.pods.is_none(), "what other pods request beyond their exclusive CPUs and pinned memory"),
            (
                snapshot.pods.is_none() && snapshot.lacks_a_checkpoint(),
                "what other pods' init containers hold, as the kubelet's checkpoints were not read",
            ),
        ];
        let origin = Origin::Snapshot {
            has_claims: snapshot.listed.iter().flat_map(|pod| &pod.containers).any(|each| !each.claims.is_empty()),
            unchecked: unchecked.into_iter().filter_map(|(applies, rule)| applies.then_some(rule)).collect(),
        };
        let mut kubelet = Self::new(&snapshot.node_name, ledger.manager_state(snapshot), origin, snapshot.node.clone());
        kubelet.view = View::OnTheNode;
        let named = ledger
            .counted_pods(snapshot)
            .map(|(holder, pod)| Tenant { name: Some(holder.pod().clone()), ..pod.into() });
        kubelet.tenants = Arc::new(named.map(Arc::new).collect());
        let totals = Arc::make_mut(&mut kubelet.totals);
        if snapshot.node.is_none() {
            totals.allocatable = most_allocatable(snapshot, ledger);
        }
        if let Some(pods) = &snapshot.pods {
            kubelet.add_pods(pods.iter().map(Arc::as_ref));
        }
        if ledger::readiness(snapshot, ledger, Trust::ONE_READING).is_err() {
            Arc::make_mut(&mut kubelet.blind_spots).clear();
            kubelet.cannot_predict(Concern::EveryPod, Unknown::Starting);
        }
        kubelet
    }

    /// From any exporter's object. It says yes only after [`Self::add_pods`] or [`Self::managers_only`].
    pub(crate) fn published(object: &Nrt, node: Option<Arc<Node>>) -> Self {
        Self::published_under(object, node, |rules| rules)
    }

    /// The same with its pods where they are, and other rules for the next.
    pub(crate) fn published_under(object: &Nrt, node: Option<Arc<Node>>, what_if: impl Fn(Rules) -> Rules) -> Self {
        let name = &object.metadata.name;
        let on_the_node = node.as_ref().map(|node| &node.status.node_info.kubelet_version);
        let version = object
            .metadata
            .annotations
            .get(names::KUBELET_VERSION)
            .or(on_the_node)
            .and_then(|text| Version::parse(text));
        let adjusted = |state: ManagerState| ManagerState {
            rules: what_if(Rules { version: version.or(state.rules.version), ..state.rules }),
            ..state
        };
        let unknown = match object.attribute(names::MANAGERS).map(ManagerState::decode) {
            Some(Ok(state)) => return Self::new(name, adjusted(state), Origin::Object, node),
            Some(Err(error)) => Some(Unknown::State(error)),
            None => object.unreadable().map(|resource| Unknown::Amount(resource.into())),
        };
        let (state, coarse) = Coarse::read(object, node.as_deref());
        let mut kubelet = Self::new(name, adjusted(state), Origin::Counts(coarse), node);
        if let Some(why) = unknown {
            Arc::make_mut(&mut kubelet.blind_spots).clear();
            kubelet.cannot_predict(Concern::EveryPod, why);
        }
        kubelet
    }

    /// With none of its pods' totals yet.
    pub(crate) fn of_state(name: &str, state: ManagerState, node: Arc<Node>) -> Self {
        Self::new(name, state, Origin::Object, Some(node))
    }

    /// The same totals, with other labels, taints and conditions.
    pub(crate) fn with_node(self, node: Option<Arc<Node>>) -> Self {
        Self { node, ..self }
    }

    /// The same machine and managers with no pods, under other rules.
    pub(crate) fn emptied(&self, rules: Rules) -> Self {
        let mut state = ManagerState { rules, ..self.setup.state.clone() };
        state.cpu.iter_mut().for_each(|cpu| cpu.free = cpu.allocatable.clone());
        state.memory.iter_mut().flat_map(|memory| &mut memory.zones).for_each(|zone| zone.held.clear());
        state.devices.values_mut().flat_map(|devices| &mut devices.places).for_each(|at| at.free = at.healthy);
        state.gaps.retain(|gap| !matches!(gap, Gap::MemoryGroups | Gap::ReleaseOrder | Gap::InitContainers(_)));
        let mut emptied = Self::new(self.name(), state, self.setup.origin.clone(), self.node.clone());
        emptied.totals = Arc::new(NodeTotals {
            allocatable: self.totals.allocatable.clone(),
            knows_pods: true,
            ..NodeTotals::default()
        });
        emptied.view = if self.view == View::WithoutPods { View::WithPods } else { self.view };
        emptied
    }

    fn new(name: &str, mut state: ManagerState, origin: Origin, node: Option<Arc<Node>>) -> Self {
        let pods = std::mem::take(&mut state.pods);
        let policy = state.rules.policy.unwrap_or_default();
        let stock = Stock {
            cpus: CpuStock {
                free: state.cpu.as_ref().map(|cpu| cpu.free.clone()).unwrap_or_default(),
                ..CpuStock::default()
            },
            memory: state.memory.as_ref().map(|memory| MemoryStock::new(memory, &pods)),
            devices: state.devices.iter().map(|(name, devices)| (name.clone(), DeviceStock::new(devices))).collect(),
        };
        let mut blind_spots = options::blind_spots(&state);
        blind_spots.extend(state.gaps.iter().cloned().map(Into::into));
        let setup = Setup {
            name: name.into(),
            policy,
            scope: state.rules.scope.unwrap_or_default(),
            closest_by: options::closest_by(&state),
            cpus: state.cpu.as_ref().map(|cpu| options::cpu_layout(&state, cpu)),
            origin,
            state,
        };
        let allocatable = node.as_ref().map(|node| node.status.allocatable.clone()).unwrap_or_default();
        Self {
            setup: Arc::new(setup),
            stocks: [stock].into(),
            tenants: Arc::new(pods.into_iter().map(|pod| Arc::new(pod.into())).collect()),
            blind_spots: Arc::new(blind_spots),
            totals: Arc::new(NodeTotals { allocatable, ..NodeTotals::default() }),
            node,
            view: View::WithoutPods,
        }
    }
}

/// The Node's allocatable can be no more than this.
fn most_allocatable(snapshot: &Snapshot, ledger: &Ledger) -> ResourceList {
    let reserved =
        snapshot.kubelet_config.as_ref().map(|config| config.reserved_system_cpus.clone()).unwrap_or_default();
    let mut amounts = ResourceList::new();
    for zone in &ledger.zones {
        let cpus = (&zone.cpus.capacity - &reserved).len() as u64;
        let memory = zone.memory.iter().map(|(name, counts)| (name.as_str(), counts.allocatable));
        for (name, amount) in memory.chain([(CPU, cpus)]) {
            *amounts.entry(name.into()).or_default() += Quantity::whole(amount);
        }
    }
    amounts
}
