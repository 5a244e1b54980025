//! One reading of the node, and whether the API server's pods bear it out.

use std::sync::Arc;

use crate::cluster::Pod;
use crate::ledger::Ledger;
use crate::nrt::{self, Rendered};
use crate::snapshot::Snapshot;

/// A snapshot and all that follows from it.
#[derive(Debug)]
pub(crate) struct Reading {
    pub snapshot: Snapshot,
    pub ledger: Ledger,
    pub rendered: Rendered,
}

impl Reading {
    /// Whether the kubelet lists every pod that it has reported as running, and none that is coming or going.
    pub(super) fn is_confirmed(&self) -> bool {
        let Some(pods) = &self.snapshot.pods else { return false };
        let is_running = |pod: &&Arc<Pod>| pod.is_acknowledged() && !pod.is_finished();
        let listed = self.ledger.holders.iter().filter_map(|holder| holder.object.as_ref());
        self.is_steady() && listed.filter(is_running).count() == pods.iter().filter(is_running).count()
    }

    /// This reading with newer pods, if they tell only what the kubelet has told already, or has yet to act on.
    pub(super) fn confirmed_by(&self, pods: Vec<Arc<Pod>>, options: &nrt::Options) -> Option<Self> {
        let snapshot = self.is_steady().then(|| Snapshot { pods: Some(pods), ..self.snapshot.clone() })?;
        let ledger = Ledger::of(&snapshot);
        let newer = Self { rendered: nrt::render(&snapshot, &ledger, options), snapshot, ledger };
        (newer.is_confirmed() && newer.rendered.object == self.rendered.object).then_some(newer)
    }

    fn is_steady(&self) -> bool {
        self.ledger.holders.iter().all(|holder| holder.is_live() && !holder.may_be_in_flux())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Phase;
    use crate::testing::{base_node, cpus, nothing, pod_object};

    fn one_pod() -> Snapshot {
        base_node().running("a", cpus("1"))
    }

    fn is_confirmed_by(snapshot: Snapshot, change: impl FnOnce(&mut Vec<Pod>)) -> bool {
        let mut pods = snapshot.pods.iter().flatten().map(|pod| Pod::clone(pod)).collect();
        change(&mut pods);
        let (ledger, options) = (Ledger::of(&snapshot), nrt::Options::default());
        let reading = Reading { rendered: nrt::render(&snapshot, &ledger, &options), snapshot, ledger };
        reading.confirmed_by(pods.into_iter().map(Arc::new).collect(), &options).is_some()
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
