//! The last few readings. By the time that we hear of a rejection, the node may have moved on.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::agent::reading::Reading;
use crate::decide::rejection::{self, Account};
use crate::model::cluster::{Phase, Pod};
use crate::model::snapshot::Snapshot;

/// How long before us the kubelet may hear of a pod.
const LEAD: Duration = Duration::from_secs(2);
const MOST: usize = 16;

struct Moment {
    reading: Arc<Reading>,
    /// When another took its place.
    ended_at: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Moments {
    /// The oldest first.
    recent: VecDeque<Moment>,
    /// When the node last was in a state that we do not have.
    gap_at: Option<Instant>,
}

impl Moments {
    /// `None` says that the node cannot be seen now.
    pub(super) fn note(&mut self, reading: Option<Arc<Reading>>, now: Instant) {
        let current = self.recent.back_mut().filter(|moment| moment.ended_at.is_none());
        match (current, reading) {
            // Readings that differ only in the API server's pods share a ledger.
            (Some(current), Some(reading)) if Arc::ptr_eq(&current.reading.ledger, &reading.ledger) => {
                current.reading = reading
            }
            (Some(current), reading) => {
                current.ended_at = Some(now);
                self.gap_at = self.gap_at.max(reading.is_none().then_some(now));
                self.recent.extend(reading.map(|reading| Moment { reading, ended_at: None }));
            }
            (None, reading) => {
                self.gap_at = Some(now);
                self.recent.extend(reading.map(|reading| Moment { reading, ended_at: None }));
            }
        }
        if self.recent.len() > MOST {
            self.gap_at = self.gap_at.max(self.recent.pop_front().and_then(|moment| moment.ended_at));
        }
    }

    /// Drops what no pod can have met that arrived since `oldest_arrival`, or will arrive. Says when to call it again.
    pub(super) fn forget(&mut self, oldest_arrival: Option<Instant>, now: Instant) -> Option<Instant> {
        self.recent.retain(|moment| moment.may_have_met(oldest_arrival.unwrap_or(now)));
        let last_end = self.recent.iter().filter_map(|moment| moment.ended_at).max();
        last_end.filter(|_| oldest_arrival.is_none()).map(|ended_at| ended_at + LEAD)
    }

    /// The first moment that explains the rejection, or else the likeliest. Those that know of the pod come first.
    pub(super) fn account(
        &self,
        pod: &Arc<Pod>,
        arrived_at: Instant,
        rejected: &BTreeSet<String>,
    ) -> Option<(Account, Snapshot)> {
        let met = self.recent.iter().filter(|moment| moment.may_have_met(arrived_at));
        let (since, before): (Vec<_>, Vec<_>) = met.partition(|moment| moment.object_of(pod).is_some());
        // A kubelet that starts judges its running pods anew, in a state that nobody sees.
        if since.iter().any(|moment| moment.object_of(pod).is_some_and(|known| known.status.phase == Phase::Running)) {
            return None;
        }
        let (mut likeliest, mut all_admit) = (None, self.gap_at < Some(arrived_at));
        for moment in since.into_iter().chain(before.into_iter().rev()) {
            let snapshot = rejection::moment(&moment.reading.snapshot, pod, rejected);
            match rejection::account(&snapshot, false) {
                explained @ Account::Explained(_) => return Some((explained, snapshot)),
                other => all_admit &= matches!(other, Account::Mispredicted),
            }
            likeliest.get_or_insert(snapshot);
        }
        likeliest.map(|snapshot| (if all_admit { Account::Mispredicted } else { Account::Unexplained }, snapshot))
    }

    /// Whether a further reading could add nothing to what `account` found.
    pub(super) fn settles(&self, pod: &Pod, found: Option<&(Account, Snapshot)>) -> bool {
        matches!(found, Some((Account::Explained(_), _)))
            && self.recent.iter().any(|moment| moment.object_of(pod).is_some())
    }
}

impl Moment {
    fn may_have_met(&self, arrived_at: Instant) -> bool {
        self.ended_at.is_none_or(|ended_at| ended_at + LEAD > arrived_at)
    }

    fn object_of(&self, pod: &Pod) -> Option<&Arc<Pod>> {
        self.reading.snapshot.pods.iter().flatten().find(|known| known.metadata.uid == pod.metadata.uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::ledger::Ledger;
    use crate::decide::rejection::tests::{busy_node, rejected};

    fn read(snapshot: Snapshot) -> Option<Arc<Reading>> {
        Some(Arc::new(Reading::new(snapshot.clone(), Ledger::of(&snapshot), &Default::default())))
    }

    fn emptied() -> Snapshot {
        Snapshot { listed: Vec::new(), pods: Some(Vec::new()), checkpoints: Some(Arc::default()), ..busy_node() }
    }

    /// The states come a second apart, and the pod this long after the last.
    fn account(states: Vec<Option<Snapshot>>, arrival: Duration) -> Option<Account> {
        let (mut moments, mut now) = (Moments::default(), Instant::now());
        for state in states {
            now += Duration::from_secs(1);
            moments.note(state.and_then(read), now);
        }
        let pod = rejected("db", 3, "TopologyAffinityError");
        moments.account(&pod, now + arrival, &BTreeSet::new()).map(|(account, _)| account)
    }

    #[test]
    fn a_state_that_has_just_passed_explains_and_an_old_one_does_not() {
        let freed = || vec![Some(busy_node()), Some(emptied())];
        assert!(matches!(account(freed(), LEAD / 2), Some(Account::Explained(_))));
        assert!(matches!(account(freed(), LEAD), Some(Account::Mispredicted)));
    }

    #[test]
    fn the_model_is_not_blamed_for_a_time_that_we_did_not_see() {
        assert!(matches!(
            account(vec![Some(emptied()), None, Some(emptied())], Duration::ZERO),
            Some(Account::Unexplained)
        ));
        assert!(account(vec![Some(busy_node()), None], LEAD).is_none());
    }
}
