//! kube-scheduler's extender protocol, `k8s.io/kube-scheduler/extender/v1`, for `nodeCacheCapable: true`.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::{Deserialize, Serialize, Serializer};

use crate::base::input::null_as_default;
use crate::decide::fleet::Obstacle;
use crate::model::cluster::Pod;

/// Begins all that we tell the scheduler, so that a pod's status shows who turned it away.
pub(super) const SIGNATURE: &str = "numawatch: ";

/// For filter and prioritize.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Question<'a> {
    pub pod: Pod,
    /// `None` from a scheduler that sends whole Nodes. No valid name needs an escape, so they can be borrowed.
    #[serde(borrow)]
    pub node_names: Option<Vec<&'a str>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Filtered<'a> {
    pub node_names: Vec<&'a str>,
    /// The scheduler keeps a pod's nomination to such a node.
    #[serde(serialize_with = "messages")]
    pub failed_nodes: Vec<(&'a str, Obstacle)>,
    /// No preemption is tried on these. It would find no victim, since the scheduler's own filters pass.
    #[serde(serialize_with = "messages")]
    pub failed_and_unresolvable_nodes: Vec<(&'a str, Obstacle)>,
    pub error: String,
}

fn messages<S: Serializer>(nodes: &[(&str, Obstacle)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(nodes.iter().map(|(node, obstacle)| (node, signed(obstacle))))
}

pub(super) fn signed(message: impl Display) -> String {
    format!("{SIGNATURE}{message}")
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Priority<'a> {
    pub host: &'a str,
    pub score: u8,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Binding {
    pub pod_name: String,
    pub pod_namespace: String,
    #[serde(rename = "PodUID")]
    pub pod_uid: String,
    pub node: String,
}

/// The reply to a bind, and to any request that fails.
#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Outcome {
    pub error: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Preemption {
    pub pod: Pod,
    pub node_name_to_meta_victims: Option<BTreeMap<String, Victims>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Preempted {
    pub node_name_to_meta_victims: BTreeMap<String, Victims>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Victims {
    #[serde(rename = "Pods", deserialize_with = "null_as_default")]
    pub pods: Vec<Victim>,
    #[serde(rename = "NumPDBViolations", default)]
    pub budget_violations: i64,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Victim {
    #[serde(rename = "UID")]
    pub uid: String,
}
