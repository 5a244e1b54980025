//! Which pods a published fingerprint stands for. A hash cannot be read back, so likely sets are tried against it.

use std::collections::BTreeSet;

use crate::base::text;
use crate::decide::ledger::{Ledger, Standing};
use crate::decide::nrt::fingerprint;
use crate::model::kubelet::{ListedPod, PodName};
use crate::model::nrt::{FingerprintMethod, Nrt};
use crate::model::snapshot::Snapshot;

pub(super) type Pods<'a> = BTreeSet<&'a PodName>;

pub(super) struct PodSets<'a> {
    ledger: &'a Ledger,
    ours: Pods<'a>,
    /// Those that an exporter would take now, if it went by the kubelet's `List` alone.
    listed: Pods<'a>,
    has_fingerprint: bool,
    /// `None` if no likely set has the published fingerprint.
    theirs: Option<Pods<'a>>,
}

impl<'a> PodSets<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        ledger: &'a Ledger,
        ours: &'a [PodName],
        method: FingerprintMethod,
        published: &Nrt,
    ) -> Self {
        let taken = snapshot.listed.iter().filter(|listed| method == FingerprintMethod::All || is_on_a_zone(listed));
        let (ours, listed): (Pods<'a>, Pods<'a>) = (ours.iter().collect(), taken.map(|listed| &listed.pod).collect());
        let theirs = published.fingerprint().and_then(|value| {
            let mut likely = [&ours, &listed].into_iter().flat_map(|all| likely_subsets(all, ledger));
            likely.find(|pods| fingerprint::of(pods.iter().copied()) == value)
        });
        Self { ledger, ours, listed, has_fingerprint: published.fingerprint().is_some(), theirs }
    }

    /// The listed pods that the published object is known to leave out.
    pub(super) fn unseen(&self) -> Pods<'a> {
        self.theirs.as_ref().map(|theirs| &self.listed - theirs).unwrap_or_default()
    }

    pub(super) fn reason(&self) -> String {
        let Some(theirs) = &self.theirs else {
            return match self.has_fingerprint {
                true => {
                    "it stands for other pods than run now: one has left since it was written, or several are excluded"
                }
                false => "without a fingerprint, the scheduler's cache never takes new figures",
            }
            .into();
        };
        let why = |pod: &&PodName| {
            let standing = self.ledger.holders.iter().find(|holder| holder.pod() == *pod).map(|holder| holder.standing);
            match (theirs.contains(pod), standing) {
                (true, Some(Standing::Admitting)) => format!("it has {pod}, which is still being admitted"),
                (true, _) => format!("it has {pod}, which the options of this scan leave out"),
                (false, _) if self.listed.contains(pod) => unseen(pod),
                (false, _) => format!("it lacks {pod}, which holds nothing pinned, yet the scheduler counts it"),
            }
        };
        text::join(self.ours.symmetric_difference(theirs).map(why), "; ")
    }
}

pub(super) fn unseen(pod: &PodName) -> String {
    format!("it lacks {pod}, which came after it was written or is on its exclude list")
}

/// RTE's rule for "exclusive".
fn is_on_a_zone(listed: &ListedPod) -> bool {
    listed.containers.iter().map(|container| &container.resources).any(|held| {
        !held.cpus.is_empty() || !held.memory.is_empty() || held.each_device().any(|(_, _, nodes)| !nodes.is_empty())
    })
}

/// All of them; all but one pod or one namespace; and each set that the node had on its way here.
fn likely_subsets<'a>(all: &Pods<'a>, ledger: &Ledger) -> impl Iterator<Item = Pods<'a>> {
    let without =
        |is_left_out: &dyn Fn(&PodName) -> bool| all.iter().copied().filter(|pod| !is_left_out(pod)).collect();
    let namespaces: BTreeSet<&String> = all.iter().map(|pod| &pod.namespace).collect();
    let created = ledger
        .holders
        .iter()
        .filter_map(|holder| Some((holder.object.as_ref()?.metadata.creation_timestamp?, holder.pod())));
    let oldest_first = Vec::from_iter(BTreeSet::from_iter(created));
    let earlier = (0..oldest_first.len()).map(move |count| {
        let newer: BTreeSet<&PodName> = oldest_first[count..].iter().map(|(_, pod)| *pod).collect();
        without(&|pod| newer.contains(pod))
    });
    [all.clone(), Pods::new()]
        .into_iter()
        .chain(all.iter().map(move |one| without(&|pod| pod == *one)))
        .chain(namespaces.into_iter().map(move |namespace| without(&|pod| pod.namespace == *namespace)))
        .chain(earlier)
}
