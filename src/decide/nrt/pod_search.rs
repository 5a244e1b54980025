//! Which pods a published fingerprint stands for. A hash cannot be read back, so likely sets are tried against it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::fingerprint;
use crate::model::kubelet::PodName;

/// Enough to try every pair of some 200 pods, or every set of 14.
const MOST_TRIES: usize = 20_000;

pub(crate) type PodSet<'a> = BTreeSet<&'a PodName>;

#[derive(Default)]
pub(crate) struct PodSearch<'a> {
    /// The sets that an exporter may have taken, the likeliest first.
    pub likely: Vec<PodSet<'a>>,
    pub created: BTreeMap<&'a PodName, Timestamp>,
    /// Pods that may each be in or out, whatever the likely sets say. Only with some is the search a long one.
    pub suspects: PodSet<'a>,
}

impl<'a> PodSearch<'a> {
    pub(crate) fn find(&self, published: &str) -> Option<PodSet<'a>> {
        let everyone = self.likely.iter().flatten().chain(&self.suspects);
        let hashes: BTreeMap<&PodName, u64> = everyone.map(|pod| (*pod, fingerprint::of_one(pod))).collect();
        let matches =
            |set: &PodSet<'a>| fingerprint::of_hashes(set.iter().map(|pod| hashes[pod]).collect()) == published;
        let likely = || self.likely.iter().cloned();
        let earlier = || self.likely.iter().flat_map(|set| self.earlier(set));
        let suspects = Vec::from_iter(self.suspects.iter().copied());
        let near = |base: PodSet<'a>, most_changes: usize| {
            let picks = (1..=most_changes).flat_map(|size| combinations(suspects.len(), size));
            picks
                .map(|picked| picked.into_iter().map(|index| suspects[index]).collect())
                .map(move |changed: PodSet<'a>| &base ^ &changed)
        };
        let one_away = likely().chain(earlier()).flat_map(|base| near(base, 1)).take(MOST_TRIES);
        let further = likely().take(1).flat_map(|base| near(base, suspects.len())).take(MOST_TRIES);
        let excluded = self.likely.iter().flat_map(without_a_namespace);
        let long = excluded.chain(one_away).chain(further).take_while(|_| !suspects.is_empty());
        likely().chain(earlier()).chain([PodSet::new()]).chain(long).find(matches)
    }

    /// An exporter that stopped at some moment knows the pods from before it.
    fn earlier(&self, set: &PodSet<'a>) -> impl Iterator<Item = PodSet<'a>> + use<'a> {
        let mut oldest_first: Vec<_> = set.iter().filter_map(|pod| Some((*self.created.get(pod)?, *pod))).collect();
        oldest_first.sort_unstable();
        oldest_first.into_iter().rev().scan(set.clone(), |left, (_, newest)| left.remove(newest).then(|| left.clone()))
    }
}

fn without_a_namespace<'a>(set: &PodSet<'a>) -> impl Iterator<Item = PodSet<'a>> {
    let namespaces: BTreeSet<&String> = set.iter().map(|pod| &pod.namespace).collect();
    namespaces.into_iter().map(|namespace| set.iter().copied().filter(|pod| pod.namespace != *namespace).collect())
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
    use super::*;
    use crate::testing::pod_name;

    #[test]
    fn combinations_come_once_each() {
        assert_eq!(combinations(4, 2).collect::<Vec<_>>(), [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]);
        assert_eq!(combinations(0, 1).count(), 0);
    }

    #[test]
    fn an_earlier_set_is_found_at_once_and_any_other_only_among_suspects() {
        let pods = ["a", "b", "c", "gone"].map(pod_name);
        let [a, b, c, gone] = pods.each_ref();
        let created = [c, b, a].into_iter().zip((0..).map(|second| Timestamp::from_second(second).unwrap())).collect();
        let mut search = PodSearch { likely: vec![[a, b, c].into()], created, ..PodSearch::default() };
        let finds = |search: &PodSearch, set: [&PodName; 2]| search.find(&fingerprint::of(set)) == Some(set.into());

        assert!(finds(&search, [b, c]) && !finds(&search, [a, gone]));
        search.suspects = pods.iter().collect();
        assert!(finds(&search, [a, gone]));
    }
}
