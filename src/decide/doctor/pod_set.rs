//! The API server's pods as the scheduler counts them, and which of them a published fingerprint stands for.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::decide::nrt::{PodSearch, PodSet, fingerprint};
use crate::model::cluster::{Phase, Pod};
use crate::model::kubelet::PodName;
use crate::model::nrt::{FingerprintMethod, Nrt};

#[derive(Clone, Debug)]
pub(crate) struct PodFacts {
    pub name: PodName,
    pub phase: Phase,
    created: Option<Timestamp>,
    /// Whether the scheduler puts such a pod in this node's fingerprint, phase aside.
    pub is_counted: bool,
    pub has_claims: bool,
}

/// Where to look beyond the API server's pods.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clues {
    /// The pods that the agent would put in the fingerprint now.
    pub fingerprinted: Option<Vec<PodName>>,
    /// Pods that were on the node lately.
    pub departed: BTreeSet<PodName>,
}

impl PodFacts {
    pub(crate) fn new(pod: &Pod, object: Option<&Nrt>) -> Self {
        let is_counted = object.is_some_and(|object| {
            let is_published = |name: &str| object.zones.iter().any(|zone| zone.counts(name).is_some());
            object.fingerprint_method() == FingerprintMethod::All || fingerprint::scheduler_counts(pod, &is_published)
        });
        Self {
            name: pod.name(),
            phase: pod.status.phase,
            created: pod.metadata.creation_timestamp,
            is_counted,
            has_claims: !pod.is_finished() && !pod.spec.resource_claims.is_empty(),
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }
}

/// The pods behind `published`, if they can be found. Only with `clues` is the search a long one.
pub(super) fn recover<'a>(published: &str, pods: &'a [PodFacts], clues: Option<&'a Clues>) -> Option<PodSet<'a>> {
    let counted = |(skips_finished, skips_pending): (bool, bool)| -> PodSet<'a> {
        let is_skipped =
            |pod: &PodFacts| skips_finished && pod.is_finished() || skips_pending && pod.phase == Phase::Pending;
        pods.iter().filter(|pod| pod.is_counted && !is_skipped(pod)).map(|pod| &pod.name).collect()
    };
    let mut search = PodSearch {
        likely: [(true, true), (true, false), (false, false), (false, true)].map(counted).into(),
        created: pods.iter().filter_map(|pod| Some((&pod.name, pod.created?))).collect(),
        ..PodSearch::default()
    };
    search.likely.dedup();
    if let Some(Clues { fingerprinted, departed }) = clues {
        search.likely.extend(fingerprinted.as_ref().map(|pods| pods.iter().collect()));
        search.suspects =
            pods.iter().map(|pod| &pod.name).chain(departed).chain(fingerprinted.iter().flatten()).collect();
    }
    search.find(published)
}
