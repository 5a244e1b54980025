//! Whether a pod may be bound now. Only here is the scheduler's choice known, and the pod assumed.

use super::node::{Resident, Stage};
use super::{Fleet, Obstacle, Outlook, Slot};
use crate::decide::admission::Budget;

/// The pod is assumed from now on, and its Binding is to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clearance {
    /// The pod or the node is none of our business.
    Unjudged,
    Certain,
    Open,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Holdup {
    #[error("no unbound pod has this UID")]
    NoSuchPod,
    #[error("the node's NodeResourceTopology has yet to show the pods that were bound before this one")]
    Behind,
    #[error("another bind of this pod is under way")]
    UnderWay,
    #[error(transparent)]
    Barred(Obstacle),
}

impl Holdup {
    /// Whether to ask again at the next change.
    pub(crate) fn may_pass(self) -> bool {
        matches!(self, Self::NoSuchPod | Self::Behind)
    }
}

impl Fleet {
    /// Whether binding this pod needs the nodes' objects.
    pub(crate) fn has_demand(&self, uid: &str) -> bool {
        self.unbound(uid).is_some_and(|pod| pod.demand.is_some())
    }

    /// Queues the pod for the node, or asks again. Whoever gives up must call [`Self::leave_queue`].
    pub(crate) fn clear_to_bind(&mut self, uid: &str, node: &str) -> Result<Clearance, Holdup> {
        let pod = self.unbound(uid).ok_or(Holdup::NoSuchPod)?.clone();
        let Some(demand) = pod.demand else { return Ok(Clearance::Unjudged) };
        let slot = self.slot(node);
        if pod.headed_to.is_none() {
            let queued =
                Resident { demand: demand.clone(), namespace: pod.namespace, static_uid: None, stage: Stage::Queued };
            self.change(slot, |node| drop(node.residents.insert(uid.into(), queued)));
            self.unbound_mut(uid).into_iter().for_each(|pod| pod.headed_to = Some(slot));
        } else if self.heading(uid) != Some((slot, Stage::Queued)) {
            return Err(Holdup::UnderWay);
        }
        let outlook = self.nodes[slot].turn_of(uid, &demand, &Budget::default()).ok_or(Holdup::Behind)?;
        let clearance = match self.by_policy(outlook) {
            Outlook::Unwatched | Outlook::Untouched => Clearance::Unjudged,
            Outlook::Admitted(_) => Clearance::Certain,
            Outlook::Open if pod.had_certain_node => return Err(Holdup::Barred(Obstacle::Uncertain)),
            Outlook::Open => Clearance::Open,
            Outlook::Barred(obstacle) | Outlook::Clearing(obstacle) => return Err(Holdup::Barred(obstacle)),
        };
        self.change(slot, |node| node.residents.get_mut(uid).into_iter().for_each(|pod| pod.stage = Stage::Sent));
        Ok(clearance)
    }

    /// It does nothing to a pod that has been cleared.
    pub(crate) fn leave_queue(&mut self, uid: &str) {
        self.turn_back(uid, Stage::Queued);
    }

    /// For a cleared pod that is known not to have been bound.
    pub(crate) fn unassume(&mut self, uid: &str) {
        self.turn_back(uid, Stage::Sent);
    }

    fn turn_back(&mut self, uid: &str, from: Stage) {
        if let Some((slot, _)) = self.heading(uid).filter(|(_, stage)| *stage == from) {
            self.change(slot, |node| drop(node.residents.remove(uid)));
            self.unbound_mut(uid).into_iter().for_each(|pod| pod.headed_to = None);
        }
    }

    fn heading(&self, uid: &str) -> Option<(Slot, Stage)> {
        let slot = self.unbound(uid)?.headed_to?;
        Some((slot, self.nodes[slot].residents.get(uid)?.stage))
    }
}
