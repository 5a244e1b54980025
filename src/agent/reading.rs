//! One reading of the node, and whether the API server's pods bear it out.

use std::sync::Arc;

use crate::decide::ledger::Ledger;
use crate::decide::nrt::{self, Rendered};
use crate::model::cluster::Pod;
use crate::model::snapshot::Snapshot;

/// A snapshot and all that follows from it.
#[derive(Debug)]
pub(crate) struct Reading {
    pub snapshot: Snapshot,
    /// The status of its pod objects may be older than the snapshot's.
    pub ledger: Arc<Ledger>,
    pub rendered: Arc<Rendered>,
    /// No listed pod is coming or going.
    is_steady: bool,
    is_confirmed: bool,
}

impl Reading {
    pub(super) fn new(snapshot: Snapshot, ledger: Ledger, options: &nrt::Options) -> Self {
        let is_steady = ledger.holders.iter().all(|holder| holder.is_live() && !holder.may_be_in_flux());
        let is_confirmed = is_steady && snapshot.pods.as_ref().is_some_and(|pods| bear_out(pods, &ledger));
        let rendered = nrt::render(&snapshot, &ledger, options).into();
        Self { snapshot, ledger: ledger.into(), rendered, is_steady, is_confirmed }
    }

    /// Whether the kubelet lists every pod that it has reported as running, and none that is coming or going.
    pub(super) fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    pub(super) fn lacks_a_running_pod(&self) -> bool {
        let holders = &self.ledger.holders;
        let is_listed = |pod: &Pod| holders.binary_search_by(|holder| pod.cmp_name(holder.pod()).reverse()).is_ok();
        let is_lacking = |pod: &Arc<Pod>| pod.is_running() && !pod.is_being_deleted() && !is_listed(pod);
        !self.is_confirmed && self.snapshot.pods.iter().flatten().any(is_lacking)
    }

    pub(super) fn lists_an_unknown_pod(&self) -> bool {
        !self.is_steady && self.ledger.holders.iter().any(|holder| holder.object.is_none())
    }

    /// This reading with newer pods, if they tell only what the kubelet has told already, or has yet to act on.
    pub(super) fn confirmed_by(&self, pods: Vec<Arc<Pod>>) -> Option<Self> {
        (self.is_steady && bear_out(&pods, &self.ledger)).then(|| Self {
            snapshot: Snapshot { pods: Some(pods), ..self.snapshot.clone() },
            ledger: self.ledger.clone(),
            rendered: self.rendered.clone(),
            is_steady: true,
            is_confirmed: true,
        })
    }
}

/// Whether each holder's object is among the pods, and no other pod runs. Both go by namespace and name.
fn bear_out(pods: &[Arc<Pod>], ledger: &Ledger) -> bool {
    let mut known = ledger.holders.iter().map(|holder| holder.object.as_ref()).peekable();
    let is_borne_out = |pod: &Arc<Pod>| {
        let is_this = |known: &Arc<Pod>| Arc::ptr_eq(known, pod) || has_only_advanced(known, pod);
        known.next_if(|known| known.is_some_and(is_this)).is_some() || !pod.is_running()
    };
    pods.iter().all(is_borne_out) && known.next().is_none()
}

/// Whether a pod has changed in nothing that the ledger or the object depends on.
fn has_only_advanced(before: &Pod, now: &Pod) -> bool {
    before.metadata == now.metadata
        && before.spec == now.spec
        && !now.is_finished()
        && (now.is_acknowledged() || !before.is_acknowledged())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::cluster::Phase;
    use crate::testing::{base_node, cpus, nothing, pod_object};

    fn one_pod() -> Snapshot {
        base_node().running("a", cpus("1"))
    }

    fn is_confirmed_by(snapshot: Snapshot, change: impl FnOnce(&mut Vec<Pod>)) -> bool {
        let mut pods = snapshot.pods.iter().flatten().map(|pod| Pod::clone(pod)).collect();
        change(&mut pods);
        let read = |snapshot: Snapshot| Reading::new(snapshot.clone(), Ledger::of(&snapshot), &Default::default());
        let Some(newer) = read(snapshot).confirmed_by(pods.into_iter().map(Arc::new).collect()) else { return false };
        let afresh = read(newer.snapshot);
        assert!(afresh.is_confirmed() && afresh.rendered.object == newer.rendered.object);
        true
    }

    fn pod_in(phase: Phase) -> Pod {
        let mut pod = pod_object("b", json!({"cpu": 1, "memory": "1Gi"}));
        pod.status = Default::default();
        pod.status.phase = phase;
        pod
    }

    #[test]
    fn news_that_the_kubelet_gave_first_or_has_yet_to_hear_needs_no_reading() {
        assert!(is_confirmed_by(one_pod(), |pods| pods.push(pod_in(Phase::Pending))));
        assert!(is_confirmed_by(one_pod().with_object(pod_in(Phase::Running)), |pods| pods.truncate(1)));
    }

    #[test]
    fn only_a_running_pod_that_is_not_listed_is_lacking() {
        let lacks = |phase| {
            let snapshot = one_pod().running("c", cpus("2")).running("d", cpus("3")).with_object(pod_in(phase));
            // A pod with no object keeps the reading unconfirmed, so that each name is looked up.
            let snapshot = snapshot.listing("static", &[("app", nothing())]);
            Reading::new(snapshot.clone(), Ledger::of(&snapshot), &Default::default()).lacks_a_running_pod()
        };
        assert_eq!([Phase::Pending, Phase::Running, Phase::Succeeded].map(lacks), [false, true, false]);
    }

    #[test]
    fn a_listed_pod_may_change_its_status_but_not_its_spec() {
        assert!(is_confirmed_by(one_pod(), |pods| pods[0].status.container_statuses.push(Default::default())));
        assert!(!is_confirmed_by(one_pod(), |pods| pods[0].spec.priority = Some(1)));
        assert!(!is_confirmed_by(one_pod(), |pods| pods[0].metadata.uid.push('2')));
    }

    #[test]
    fn a_listed_pod_that_ends_or_goes_needs_a_reading() {
        assert!(!is_confirmed_by(one_pod(), |pods| pods[0].status.phase = Phase::Succeeded));
        assert!(!is_confirmed_by(one_pod(), |pods| pods[0].metadata.deletion_timestamp = Some(Default::default())));
        assert!(!is_confirmed_by(one_pod(), Vec::clear));
    }

    #[test]
    fn a_pod_that_runs_needs_a_reading_unless_it_was_listed_whole() {
        assert!(!is_confirmed_by(one_pod(), |pods| pods.push(pod_in(Phase::Running))));
        let half_admitted = one_pod().listing("b", &[("app", nothing())]).with_object(pod_in(Phase::Pending));
        assert!(!is_confirmed_by(half_admitted, |pods| pods[1].status.phase = Phase::Running));
    }
}
