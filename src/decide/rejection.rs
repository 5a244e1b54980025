//! Why the kubelet rejected a pod, from the node as it was then.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::decide::admission::{Budget, Cause, Kubelet, Verdict};
use crate::decide::ledger::Ledger;
use crate::model::candidate::Candidate;
use crate::model::cluster::Pod;
use crate::model::kubelet::PodName;
use crate::model::snapshot::Snapshot;

/// What the model makes of a rejection.
#[derive(Debug)]
pub(crate) enum Account {
    /// It refuses the pod for the same reason.
    Explained(Cause),
    /// It would have admitted the pod, and knew all that the kubelet went by.
    Mispredicted,
    Unexplained,
}

/// The node as `pod` found it: the pods that the kubelet lists, less those that it was in the midst of rejecting.
pub(crate) fn moment(reading: &Snapshot, pod: &Arc<Pod>, rejected: &BTreeSet<String>) -> Snapshot {
    let objects = reading.pods.iter().flatten();
    let is_rejected = |other: &Pod| other.metadata.uid == pod.metadata.uid || rejected.contains(&other.metadata.uid);
    let mut absent: BTreeSet<PodName> =
        objects.clone().filter(|each| is_rejected(each)).map(|each| each.name()).collect();
    // A listed pod of its name is an earlier one only if the API server still has that.
    if objects.clone().all(|other| other.cmp_name(&pod.name()).is_ne()) {
        absent.insert(pod.name());
    }
    let listed: Vec<_> = reading.listed.iter().filter(|listed| !absent.contains(&listed.pod)).cloned().collect();
    let names: BTreeSet<&PodName> = listed.iter().map(|listed| &listed.pod).collect();
    let pods = reading.pods.as_ref().map(|_| objects.filter(|each| names.contains(&each.name())).cloned().collect());
    Snapshot { listed, pods, rejected: Some(pod.clone()), ..reading.clone() }
}

/// `moment` is one that [`moment`] made. The cause names other pods only if `names_holders`.
pub(crate) fn account(moment: &Snapshot, names_holders: bool) -> Account {
    let Some(pod) = &moment.rejected else { return Account::Unexplained };
    let mut kubelet = Kubelet::observed(moment, &Ledger::of(moment));
    if !names_holders {
        kubelet.forget_names();
    }
    let reason = pod.status.reason.as_str();
    match kubelet.judge(&Candidate::copy_of(pod), &Budget::default()) {
        Verdict::Refused(refusal)
            if refusal.other_reasons.iter().chain([&refusal.reason]).any(|each| each.to_string() == reason) =>
        {
            Account::Explained(refusal.cause)
        }
        Verdict::Admitted(_) if is_foreseeable(pod) && moment.node.is_some() && moment.pods.is_some() => {
            Account::Mispredicted
        }
        _ => Account::Unexplained,
    }
}

/// No model knows that a device plugin's `Allocate` will fail.
fn is_foreseeable(pod: &Pod) -> bool {
    pod.lacked_resources() && !pod.status.message.contains("rpc error")
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::cluster::{MANAGERS_REASONS, Phase, Qos};
    use crate::testing::{base_node, cpus, parsed, pod_object};

    pub(crate) fn rejected(name: &str, cpus: u32, reason: &str) -> Arc<Pod> {
        let mut pod = pod_object(name, json!({"cpu": cpus, "memory": "1Gi"}));
        (pod.status.phase, pod.status.reason) = (Phase::Failed, reason.into());
        pod.status.message = "Pod was rejected: no".into();
        Arc::new(pod)
    }

    /// Zone 0 has 2 CPUs free, and zone 1 has 1.
    pub(crate) fn busy_node() -> Snapshot {
        let node = parsed(json!({"status": {"allocatable": {"cpu": 7, "memory": "16Gi", "pods": 110}}}));
        Snapshot { node: Some(node), ..base_node().running("bank/vault", cpus("4-6")).running("web", cpus("1")) }
    }

    fn account_of(reading: &Snapshot, pod: &Arc<Pod>) -> Account {
        account(&moment(reading, pod, &["uid-twin".to_owned()].into()), false)
    }

    #[test]
    fn the_cause_has_the_figures_of_then_and_names_no_pod() {
        let Account::Explained(cause) = account_of(&busy_node(), &rejected("db", 3, MANAGERS_REASONS[0])) else {
            panic!()
        };
        assert_eq!(cause.in_hindsight(), "container app needs 3 CPUs in one zone; node-0 had 2 free, node-1 had 1");
    }

    #[test]
    fn what_rejected_pods_held_for_a_moment_does_not_count() {
        let reading = busy_node().running("db", cpus("2")).running("twin", cpus("3"));
        assert!(matches!(account_of(&reading, &rejected("db", 2, MANAGERS_REASONS[0])), Account::Mispredicted));
    }

    /// An empty `spec.resources` makes a pod BestEffort, and a slim pod shows that only in its class.
    #[test]
    fn the_stored_class_decides_whether_the_pod_was_to_be_pinned() {
        let mut pod = rejected("db", 3, MANAGERS_REASONS[0]);
        Arc::make_mut(&mut pod).status.qos_class = Some(Qos::BestEffort);
        assert!(!matches!(account_of(&busy_node(), &pod), Account::Explained(_)));
    }

    #[test]
    fn only_a_reason_that_the_model_could_know_is_a_misprediction() {
        let mut plugin_failed = rejected("db", 1, MANAGERS_REASONS[2]);
        Arc::make_mut(&mut plugin_failed).status.message = "Allocate failed due to rpc error: code = Unknown".into();
        for pod in [rejected("db", 1, "NodeAffinity"), plugin_failed] {
            assert!(matches!(account_of(&busy_node(), &pod), Account::Unexplained));
        }
    }
}
