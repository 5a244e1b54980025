//! How the pods behind another exporter's fingerprint differ from ours.

use crate::base::text;
use crate::decide::ledger::{Ledger, Standing};
use crate::decide::nrt::{PodSearch, PodSet};
use crate::model::kubelet::{ListedPod, PodName};
use crate::model::nrt::{FingerprintMethod, Nrt};
use crate::model::snapshot::Snapshot;

pub(super) struct PodSets<'a> {
    ledger: &'a Ledger,
    ours: PodSet<'a>,
    /// Those that an exporter would take now, if it went by the kubelet's `List` alone.
    listed: PodSet<'a>,
    has_fingerprint: bool,
    /// `None` if no likely set has the published fingerprint.
    theirs: Option<PodSet<'a>>,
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
        let (ours, listed): (PodSet<'a>, PodSet<'a>) =
            (ours.iter().collect(), taken.map(|listed| &listed.pod).collect());
        let created = ledger
            .holders
            .iter()
            .filter_map(|holder| Some((holder.pod(), holder.object.as_ref()?.metadata.creation_timestamp?)));
        let search = PodSearch {
            likely: vec![ours.clone(), listed.clone()],
            created: created.collect(),
            suspects: &ours | &listed,
        };
        let theirs = published.fingerprint().and_then(|value| search.find(value));
        Self { ledger, ours, listed, has_fingerprint: published.fingerprint().is_some(), theirs }
    }

    /// The listed pods that the published object is known to leave out.
    pub(super) fn unseen(&self) -> PodSet<'a> {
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
        !held.cpus.is_empty() || !held.memory.is_empty() || held.device_groups().any(|(_, _, nodes)| !nodes.is_empty())
    })
}
