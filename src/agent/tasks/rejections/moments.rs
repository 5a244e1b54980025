//! The last few readings. By the time that we hear of a rejection, the node may have moved on.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::agent::reading::Reading;
use crate::decide::rejection::{self, Account};
use crate::model::cluster::{Phase, Pod};
use crate::model::snapshot::Snapshot;

/// How long before us the kubelet may hear of a pod: at worst, and as a rule.
const LEAD: Duration = Duration::from_secs(2);
const USUAL_LEAD: Duration = Duration::from_millis(250);
/// Each holds a copy of the checkpoints, so they are few, and not kept for a pod that nobody judges.
const MOST_PAST: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Moments {
    /// The oldest first, each with when another took its place.
    past: VecDeque<(Snapshot, Instant)>,
    present: Option<Arc<Reading>>,
    /// A pod that arrived before this may have met a state that we do not have.
    gap_until: Option<Instant>,
}

impl Moments {
    /// `None` says that the node cannot be seen now.
    pub(super) fn note(&mut self, reading: Option<Arc<Reading>>, now: Instant) {
        if self.present.is_none() || reading.is_none() {
            self.gap_until = self.gap_until.max(Some(now));
        }
        // Readings that differ only in the API server's pods share a ledger.
        let is_over = |last: &Arc<Reading>| reading.as_ref().is_none_or(|new| !Arc::ptr_eq(&last.ledger, &new.ledger));
        self.past.extend(self.present.take().filter(is_over).map(|last| (last.snapshot.clone(), now)));
        self.present = reading;
    }

    /// Keeps what the waiting pods may have met, and one moment before.
    pub(super) fn forget(&mut self, oldest_arrival: Option<Instant>, now: Instant) {
        let arrival = oldest_arrival.unwrap_or(now);
        while let Some(&(_, ended_at)) = self.past.front() {
            let expiry =
                ended_at + if ended_at + LEAD > arrival && oldest_arrival.is_some() { LONGEST_WAIT } else { LEAD };
            let is_surplus = self.past.len() > MOST_PAST || self.past.get(1).is_some_and(|(_, next)| *next <= arrival);
            if now < expiry && !is_surplus {
                return;
            }
            self.past.pop_front();
            self.gap_until = self.gap_until.max(Some(ended_at + USUAL_LEAD));
        }
    }

    /// The first moment that explains the rejection, or else the likeliest. Those that know of the pod come first.
    pub(super) fn account(
        &self,
        pod: &Arc<Pod>,
        arrived_at: Instant,
        rejected: &BTreeSet<String>,
    ) -> Option<(Account, Snapshot)> {
        let (since, before): (Vec<_>, Vec<_>) =
            self.met_since(arrived_at).partition(|moment| object_in(moment, pod).is_some());
        // A kubelet that starts judges its running pods anew, in a state that nobody sees.
        if since.iter().any(|moment| object_in(moment, pod).is_some_and(|known| known.status.phase == Phase::Running)) {
            return None;
        }
        let (mut likeliest, mut all_admit) = (None, self.gap_until < Some(arrived_at));
        for moment in since.into_iter().chain(before.into_iter().rev()) {
            let snapshot = rejection::moment(moment, pod, rejected);
            match rejection::account(&snapshot, false) {
                explained @ Account::Explained(_) => return Some((explained, snapshot)),
                other => all_admit &= matches!(other, Account::Mispredicted),
            }
            likeliest.get_or_insert(snapshot);
        }
        likeliest.map(|snapshot| (if all_admit { Account::Mispredicted } else { Account::Unexplained }, snapshot))
    }

    /// Whether the loop has read the node since this pod came.
    pub(super) fn know_of(&self, pod: &Pod, arrived_at: Instant) -> bool {
        self.met_since(arrived_at).any(|moment| object_in(moment, pod).is_some())
    }

    fn met_since(&self, arrived_at: Instant) -> impl Iterator<Item = &Snapshot> {
        let past = self.past.iter().filter(move |(_, ended_at)| *ended_at + LEAD > arrived_at);
        past.map(|(snapshot, _)| snapshot).chain(self.present.iter().map(|reading| &reading.snapshot))
    }
}

fn object_in<'a>(moment: &'a Snapshot, pod: &Pod) -> Option<&'a Arc<Pod>> {
    moment.pods.iter().flatten().find(|known| known.metadata.uid == pod.metadata.uid)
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

    #[test]
    fn under_churn_only_what_a_waiting_pod_may_have_met_is_kept() {
        let kept = |is_awaited: bool, later: Duration| {
            let (mut moments, start) = (Moments::default(), Instant::now());
            for millis in 1..=100 {
                let now = start + Duration::from_millis(millis);
                moments.note(read(emptied()), now);
                moments.forget(is_awaited.then_some(start), now);
            }
            moments.forget(is_awaited.then_some(start), start + Duration::from_millis(100) + later);
            moments.past.len()
        };
        assert_eq!([kept(false, Duration::ZERO), kept(false, LEAD)], [1, 0]);
        assert_eq!([kept(true, LEAD), kept(true, LONGEST_WAIT)], [MOST_PAST, 0]);
    }
}
