//! Works out which pods a published fingerprint stands for.
//!
//! A hash cannot be read back, so we hash likely sets of pods until one matches.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::decide::nrt::fingerprint;
use crate::model::cluster::{Phase, Pod};
use crate::model::kubelet::PodName;
use crate::model::nrt::{FingerprintMethod, Nrt};

/// Enough to try every pair of some 200 pods, or every set of 14.
const MOST_TRIES: usize = 20_000;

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

pub(super) type PodSet<'a> = BTreeSet<&'a PodName>;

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
    let matches = |set: &PodSet<'a>| fingerprint::of(set.iter().copied()) == published;
    let mut counted: Vec<&PodFacts> = pods.iter().filter(|pod| pod.is_counted).collect();
    counted.sort_by_key(|pod| pod.created);
    let names = |pods: &[&'a PodFacts], skips_finished: bool, skips_pending: bool| -> PodSet<'a> {
        let is_skipped =
            |pod: &PodFacts| skips_finished && pod.is_finished() || skips_pending && pod.phase == Phase::Pending;
        pods.iter().filter(|pod| !is_skipped(pod)).map(|pod| &pod.name).collect()
    };
    let usual = [(true, true), (true, false), (false, false), (false, true)];
    let mut likely: Vec<PodSet<'a>> = usual.map(|(finished, pending)| names(&counted, finished, pending)).into();
    likely.extend(clues.and_then(|clues| clues.fingerprinted.as_ref()).map(|pods| pods.iter().collect()));
    if let Some(found) = likely.iter().find(|set| matches(set)) {
        return Some(found.clone());
    }
    // An exporter that stopped at some moment knows the pods from before it.
    let earlier = (0..counted.len()).rev().map(|count| names(&counted[..count], true, false));
    if let Some(found) = earlier.clone().find(matches) {
        return Some(found);
    }

    let clues = clues?;
    let suspects = pods.iter().map(|pod| &pod.name).chain(&clues.departed).chain(clues.fingerprinted.iter().flatten());
    let suspects: Vec<&PodName> = suspects.collect::<PodSet<'a>>().into_iter().collect();
    let near = |base: &PodSet<'a>, changes| {
        let flipped = |picked: Vec<usize>| base ^ &picked.into_iter().map(|index| suspects[index]).collect();
        (1..=changes).flat_map(|size| combinations(suspects.len(), size)).map(flipped).take(MOST_TRIES).find(matches)
    };
    let most_earlier = MOST_TRIES / suspects.len().max(1);
    let nearby = likely.iter().cloned().chain(earlier.take(most_earlier)).find_map(|base| near(&base, 1));
    nearby.or_else(|| near(&likely[0], suspects.len()))
}

/// Each way to pick `size` of the numbers below `count`.
fn combinations(count: usize, size: usize) -> impl Iterator<Item = Vec<usize>> {
    std::iter::successors((size <= count).then(|| (0..size).collect()), move |picked: &Vec<usize>| {
        let place = (0..size).rev().find(|&place| picked[place] + size - place < count)?;
        Some(picked[..place].iter().copied().chain(picked[place] + 1..).take(size).collect())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn combinations_come_once_each() {
        assert_eq!(super::combinations(4, 2).collect::<Vec<_>>(), [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]);
        assert_eq!(super::combinations(0, 1).count(), 0);
    }
}
