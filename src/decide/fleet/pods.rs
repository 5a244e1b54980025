//! Following the API server's pods.

use std::sync::Arc;
use std::time::Duration;

use super::node::{Resident, Stage};
use super::{Demand, Fleet, Slot, Uid};
use crate::model::cluster::Pod;

/// The scheduler clears a nomination if it asks before the object shows the room. The claim outlasts its longest backoff.
pub(super) const CLAIM_OUTLASTS_NOMINATION: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub(super) enum Whereabouts {
    Unbound(Box<Unbound>),
    On(Slot),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Unbound {
    pub namespace: Arc<str>,
    pub demand: Option<Arc<Demand>>,
    pub nominated_to: Option<Slot>,
    pub nomination_cleared_at: Option<Duration>,
    /// Where it is queued or has been sent.
    pub headed_to: Option<Slot>,
    /// Its last filter found a node that was certain, so an open verdict will not do.
    pub had_certain_node: bool,
}

impl Fleet {
    /// A pod that is new or has changed. `is_agent` shows that its node is meant to have an object.
    pub(crate) fn set_pod(&mut self, pod: &Pod, is_agent: bool) {
        let is_bound = !pod.spec.node_name.is_empty();
        if pod.is_finished() || (pod.is_being_deleted() && !is_bound) {
            self.remove_pod(&pod.metadata.uid);
        } else if is_bound {
            self.set_bound(pod, is_agent);
        } else {
            self.set_unbound(pod);
        }
    }

    pub(crate) fn remove_pod(&mut self, uid: &str) {
        self.leave_all_but(None, uid);
    }

    /// After a list, which shows no deletions.
    pub(crate) fn retain_pods(&mut self, is_listed: impl Fn(&str) -> bool) {
        for uid in Vec::from_iter(self.pods.keys().filter(|uid| !is_listed(uid)).cloned()) {
            self.remove_pod(&uid);
        }
    }

    pub(super) fn unbound(&self, uid: &str) -> Option<&Unbound> {
        match self.pods.get(uid)? {
            Whereabouts::Unbound(pod) => Some(pod),
            Whereabouts::On(_) => None,
        }
    }

    pub(super) fn unbound_mut(&mut self, uid: &str) -> Option<&mut Unbound> {
        match self.pods.get_mut(uid)? {
            Whereabouts::Unbound(pod) => Some(pod),
            Whereabouts::On(_) => None,
        }
    }

    fn set_bound(&mut self, pod: &Pod, is_agent: bool) {
        let (uid, demand) = (Uid::from(pod.metadata.uid.as_str()), self.demands.of(pod));
        if demand.is_none() && !is_agent {
            return self.remove_pod(&uid);
        }
        let slot = self.slot(&pod.spec.node_name);
        let resident = demand.map(|demand| Resident {
            demand,
            namespace: pod.metadata.namespace.as_str().into(),
            static_uid: pod.is_mirror().then(|| pod.kubelet_uid().into()),
            stage: if pod.is_being_deleted() { Stage::Terminating } else { Stage::Bound },
        });
        let node = &self.nodes[slot];
        let gist = |pod: &Resident| (pod.demand.id, pod.stage);
        // Most changes to a pod are of its status, and must not cost the node's verdicts.
        if node.residents.get(&uid).map(gist) == resident.as_ref().map(gist) && node.agents.contains(&uid) == is_agent {
            return;
        }
        self.leave_all_but(Some(slot), &uid);
        self.pods.insert(uid.clone(), Whereabouts::On(slot));
        self.change(slot, |node| {
            node.forget(&uid);
            node.agents.extend(is_agent.then(|| uid.clone()));
            node.residents.extend(resident.map(|resident| (uid, resident)));
        });
    }

    fn set_unbound(&mut self, pod: &Pod) {
        let (uid, demand) = (Uid::from(pod.metadata.uid.as_str()), self.demands.of(pod));
        let nomination = Some(&pod.status.nominated_node_name).filter(|name| !name.is_empty() && demand.is_some());
        let earlier = self.unbound(&uid).cloned().unwrap_or_default();
        let nomination_cleared_at = nomination.is_none().then(|| earlier.nomination_cleared_at.unwrap_or(self.now));
        let nominated_to = nomination.map(|name| self.slot(name)).or(earlier.nominated_to);
        if earlier.nominated_to != nominated_to {
            if let Some(slot) = earlier.nominated_to {
                self.change(slot, |node| drop(node.nominees.remove(&uid)));
            }
            if let Some((slot, demand)) = nominated_to.zip(demand.clone()) {
                self.change(slot, |node| drop(node.nominees.insert(uid.clone(), demand)));
            }
        }
        let namespace = pod.metadata.namespace.as_str().into();
        let unbound = Unbound { namespace, demand, nominated_to, nomination_cleared_at, ..earlier };
        self.pods.insert(uid, Whereabouts::Unbound(Box::new(unbound)));
        self.version += 1;
    }

    pub(super) fn drop_lapsed_nominations(&mut self) {
        let cleared_at = |uid: &str| self.unbound(uid)?.nomination_cleared_at;
        let has_lapsed = |uid: &&Uid| cleared_at(uid).is_some_and(|at| self.now > at + CLAIM_OUTLASTS_NOMINATION);
        for uid in Vec::from_iter(self.nodes.iter().flat_map(|node| node.nominees.keys()).filter(has_lapsed).cloned()) {
            if let Some(slot) = self.unbound_mut(&uid).and_then(|pod| pod.nominated_to.take()) {
                self.change(slot, |node| drop(node.nominees.remove(&uid)));
            }
        }
    }

    /// The node that is spared keeps the pod's place among its arrivals.
    fn leave_all_but(&mut self, spared: Option<Slot>, uid: &str) {
        let slots = match self.pods.remove(uid) {
            Some(Whereabouts::Unbound(pod)) => [pod.nominated_to, pod.headed_to],
            Some(Whereabouts::On(slot)) => [Some(slot), None],
            None => return,
        };
        self.version += 1;
        for slot in slots.into_iter().flatten().filter(|slot| Some(*slot) != spared) {
            self.change(slot, |node| node.forget(uid));
        }
    }
}
