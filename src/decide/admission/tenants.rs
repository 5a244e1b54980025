//! The pods that a [`Kubelet`] has: learning of them, and letting them start and go.

use std::sync::Arc;

use super::Unknown;
use super::kubelet::{Concern, Kubelet, Stock, View};
use super::managers::Managers;
use super::rules;
use crate::base::units::{CPU, Quantity, ResourceList, is_extended};
use crate::decide::ledger;
use crate::model::cluster::{Pod, PodSpec, Qos};
use crate::model::kubelet::PodName;
use crate::model::managers::{CountedPod, Gap};

/// A pod that the managers count, or that was placed here.
#[derive(Clone, Debug)]
pub(super) struct Tenant {
    /// Its init containers' memory is in the stock.
    pub held: CountedPod,
    /// If not, `held` is only one of the ways in which the kubelet may have served it.
    pub is_certain: bool,
    pub is_placed: bool,
    /// Known once the API server's pod has been seen.
    pub name: Option<PodName>,
    /// What it adds to the node's totals.
    pub charge: ResourceList,
}

impl From<CountedPod> for Tenant {
    fn from(pod: CountedPod) -> Self {
        let held = CountedPod { init_memory: Vec::new(), ..pod };
        Self { held, is_certain: true, is_placed: false, name: None, charge: ResourceList::new() }
    }
}

impl Kubelet {
    /// Whether a manager of this node would give the pod something. Once admitted, such a pod is counted.
    pub(crate) fn is_sensitive(&self, pod: &PodSpec, class: Qos) -> bool {
        let pod = Managers::share_of(self, pod, class);
        pod.all_containers().flat_map(|container| container.resources.requests.values()).any(|amount| !amount.is_zero())
    }

    /// No cause will then name a pod.
    pub(crate) fn forget_names(&mut self) {
        Arc::make_mut(&mut self.tenants).iter_mut().for_each(|tenant| Arc::make_mut(tenant).name = None);
    }

    pub(crate) fn counts(&self, uid: &str) -> bool {
        self.position(uid).is_some()
    }

    /// The UIDs, as the kubelet knows them, of the pods that it counts.
    pub(crate) fn counted(&self) -> impl Iterator<Item = &Arc<str>> {
        self.tenants.iter().filter_map(|tenant| tenant.held.uid.as_ref())
    }

    /// The pods whose init containers hold memory that they will give back. One can come more than once.
    pub(crate) fn starting(&self) -> impl Iterator<Item = &Arc<str>> {
        let memories = self.stocks.iter().filter_map(|stock| stock.memory.as_ref());
        memories.flat_map(|memory| &memory.lent).filter_map(|(uid, _)| uid.as_ref())
    }

    /// Learns of the API server's pods on this node, all at once or some at a time.
    pub(crate) fn add_pods<'a>(&mut self, pods: impl IntoIterator<Item = &'a Pod>) {
        if self.view == View::WithoutPods {
            self.view = View::WithPods;
        }
        Arc::make_mut(&mut self.totals).knows_pods = true;
        for pod in pods {
            if !self.is_charged(pod) {
                continue;
            }
            let charge = rules::charge(pod.granted_requests(self.rules()));
            let totals = Arc::make_mut(&mut self.totals);
            totals.add(&charge);
            totals.has_claims |= !pod.spec.resource_claims.is_empty();
            if let Some(position) = self.position(pod.kubelet_uid()) {
                let tenant = Arc::make_mut(&mut Arc::make_mut(&mut self.tenants)[position]);
                (tenant.name, tenant.charge) = (Some(pod.name()), charge);
            } else if self.view == View::WithPods
                && pod.is_acknowledged()
                && self.is_sensitive(&pod.granted_spec(), pod.qos())
            {
                self.note_uncounted(pod);
            }
        }
    }

    /// An exact object should have counted this running pod. One with only counts must at least leave room for it.
    fn note_uncounted(&mut self, pod: &Pod) {
        let Some(coarse) = self.coarse() else {
            // A pod that is being deleted leaves the managers before it leaves the API server.
            if !pod.is_being_deleted() && !self.blind_spots.iter().any(|spot| matches!(spot.why, Unknown::Stale)) {
                self.cannot_predict(Concern::AnyResource, Unknown::Stale);
            }
            return;
        };
        let hidden =
            if coarse.counts_init_containers { Vec::new() } else { ledger::unlisted_at_most(pod, self.rules()) };
        hidden.into_iter().for_each(|(resource, _)| self.lacks(Gap::InitContainers(resource)));
        if !pod.is_being_deleted() {
            let share = Managers::share_of(self, &pod.granted_spec(), pod.qos());
            let totals = Arc::make_mut(&mut self.totals);
            for (name, amount) in share.lasting_containers().flat_map(|container| &container.resources.requests) {
                *totals.pinned.entry(name.clone()).or_default() += *amount;
            }
        }
    }

    /// Whether the object counts a pod that the API server no longer has, or less than the running pods must hold.
    pub(super) fn is_stale(&self) -> bool {
        let has_gone = |tenant: &Arc<Tenant>| {
            !tenant.is_placed
                && tenant.name.is_none()
                && tenant.held.uid.as_deref().is_some_and(|uid| !Pod::is_static_uid(uid))
        };
        self.view == View::WithPods
            && (self.tenants.iter().any(has_gone)
                || self.coarse().is_some_and(|coarse| !coarse.accounts_for(&self.totals.pinned)))
    }

    /// The node's totals. Without its pods, what is pinned for them is the least that they can have requested.
    pub(super) fn requested(&self, resource: &str) -> Quantity {
        let known = self.totals.requested.get(resource).copied().unwrap_or_default();
        if self.totals.knows_pods {
            return known;
        }
        if let Some(coarse) = self.coarse().filter(|_| !is_extended(resource)) {
            return coarse.in_use.get(resource).copied().unwrap_or_default() + known;
        }
        let listed = self.tenants.iter().filter(|tenant| !tenant.is_placed).map(|tenant| &tenant.held);
        let pinned = |pod: &CountedPod| match resource {
            CPU => pod.cpus.len() as u64,
            _ => pod
                .memory
                .iter()
                .filter(|block| block.resource == resource)
                .fold(0, |sum, block| block.bytes.saturating_add(sum)),
        };
        listed.map(|pod| Quantity::whole(pinned(pod))).sum::<Quantity>() + known
    }

    /// Its init containers have finished, and give their memory back. Their CPUs and devices stay with the pod.
    pub(crate) fn start(&mut self, uid: &str) {
        if self.starting().any(|starting| **starting == *uid) {
            self.change_stocks(|stock| stock.memory.iter_mut().for_each(|memory| memory.give_back(uid)));
        }
    }

    /// Frees all that a counted or placed pod holds. This does not undo [`Self::place`]: the memory manager credits
    /// the lowest zone first.
    pub(crate) fn release(&mut self, uid: &str) -> Result<(), Unknown> {
        let Some(position) = self.position(uid) else { return Ok(()) };
        if !self.tenants[position].is_certain {
            return Err(Unknown::DevicesHeld);
        }
        let tenant = Arc::make_mut(&mut self.tenants).remove(position);
        Arc::make_mut(&mut self.totals).subtract(&tenant.charge);
        let cpus = self.setup.state.cpu.as_ref().map(|cpu| &tenant.held.cpus & &cpu.allocatable).unwrap_or_default();
        let mut is_sure = true;
        self.change_stocks(|stock| {
            stock.cpus.free.extend(cpus.iter());
            if let Some(memory) = &mut stock.memory {
                is_sure &= memory.release(uid, &tenant.held.memory);
            }
            for held in &tenant.held.devices {
                stock.devices.get_mut(&held.resource).into_iter().for_each(|devices| devices.release(held));
            }
        });
        if !is_sure {
            self.lacks(Gap::ReleaseOrder);
        }
        Ok(())
    }

    /// Like [`Self::release`], for any pod that [`Self::add_pods`] was given.
    pub(crate) fn remove_pod(&mut self, pod: &Pod) -> Result<(), Unknown> {
        if !self.counts(pod.kubelet_uid()) && self.is_charged(pod) && self.totals.knows_pods {
            let charge = rules::charge(pod.granted_requests(self.rules()));
            Arc::make_mut(&mut self.totals).subtract(&charge);
        }
        self.release(pod.kubelet_uid())
    }

    fn is_charged(&self, pod: &Pod) -> bool {
        !pod.is_finished() && (!pod.is_about_to_fail() || self.counts(pod.kubelet_uid()))
    }

    pub(super) fn position(&self, uid: &str) -> Option<usize> {
        self.tenants.iter().rposition(|tenant| tenant.held.uid.as_deref() == Some(uid))
    }

    fn change_stocks(&mut self, mut change: impl FnMut(&mut Stock)) {
        let mut stocks = self.stocks.to_vec();
        stocks.iter_mut().for_each(&mut change);
        stocks.sort_unstable();
        stocks.dedup();
        self.stocks = stocks.into();
    }
}
