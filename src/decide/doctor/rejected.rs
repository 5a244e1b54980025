//! Pods that a kubelet rejected. They stay until someone deletes them, and their controller sends more to the same node.

use std::collections::BTreeMap;

use super::{Finding, Status};
use crate::model::cluster::Pod;
use crate::model::kubelet::PodName;

/// This many of one owner's are no accident.
const PILE: usize = 3;

/// One node's rejected pods, by owner and reason: how many, and the newest.
#[derive(Debug, Default)]
pub(crate) struct Rejected(BTreeMap<(String, String), (usize, Option<jiff::Timestamp>, PodName)>);

impl Rejected {
    /// Passes over any other pod.
    pub(crate) fn add(&mut self, pod: &Pod) {
        let Some(reason) = pod.rejection() else { return };
        let (count, created, newest) = self.0.entry((pod.owner(), reason.to_owned())).or_default();
        *count += 1;
        if pod.metadata.creation_timestamp >= *created {
            (*created, *newest) = (pod.metadata.creation_timestamp, pod.name());
        }
    }

    pub(super) fn findings(&self, node: &str) -> impl Iterator<Item = Finding> {
        self.0.iter().map(move |((owner, reason), (count, _, newest))| {
            let pods = if *count == 1 { "1 pod".to_owned() } else { format!("{count} pods") };
            let message = format!("the kubelet of {node} rejected {pods} of {owner} with {reason}");
            let fix = format!(
                "`numawatch doctor pod {newest}` says why. Then clear the node's failed pods with \
                 `kubectl delete pods -n {} --field-selector spec.nodeName={node},status.phase=Failed`",
                newest.namespace
            );
            let status = if *count >= PILE { Status::Problem } else { Status::Warning };
            Finding { status, ..Finding::warning("rejected", message, fix) }
        })
    }
}
