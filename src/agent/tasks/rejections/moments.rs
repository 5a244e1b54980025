//! The last few readings. By the time that we hear of a rejection, the node may have moved on.

use std::cell::LazyCell;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::agent::reading::Reading;
use crate::decide::ledger::Ledger;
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

/// Whoever judges `moment` again comes to the same account.
pub(super) struct Found {
    pub account: Account,
    pub moment: Option<Snapshot>,
    /// It is explained by a reading that has all the pods before it.
    pub is_current: bool,
}

impl Found {
    pub(super) const NOTHING: Self = Self { account: Account::Unexplained, moment: None, is_current: false };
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

    /// `later` are the UIDs of the pods that came after this one. The kubelet judges them in that order too.
    pub(super) fn account(
        &self,
        pod: &Arc<Pod>,
        arrived_at: Instant,
        rejected: &BTreeSet<String>,
        later: &BTreeSet<String>,
    ) -> Found {
        let (mut found, met) = (Found::NOTHING, Vec::from_iter(self.met_since(arrived_at)));
        // A kubelet that starts judges its running pods anew, in a state that nobody sees.
        if met.iter().any(|moment| object_in(moment, pod).is_some_and(|known| known.status.phase == Phase::Running)) {
            return found;
        }
        let absent = rejected | later;
        let (behind, since) = met.split_at(met.iter().take_while(|moment| !has_reached(moment, pod, &absent)).count());
        let likeliest = since.first().map(|moment| (moment, &absent, true));
        // Room may have come free since, or the kubelet may have met several pods at once and ordered them by age.
        let others = behind.iter().rev().map(|moment| (moment, rejected, false));
        let others = others.chain(since.iter().map(|moment| (moment, rejected, true)));
        let mut admitting = None;
        for (moment, absent, is_current) in likeliest.into_iter().chain(others) {
            let snapshot = rejection::moment(moment, pod, absent);
            match rejection::account(&snapshot, false) {
                account @ Account::Explained(_) => return Found { account, moment: Some(snapshot), is_current },
                Account::Mispredicted => admitting.get_or_insert(snapshot),
                Account::Unexplained => found.moment.get_or_insert(snapshot),
            };
        }
        if admitting.is_some() && found.moment.is_none() && self.gap_until < Some(arrived_at) {
            (found.account, found.moment) = (Account::Mispredicted, admitting);
        }
        found
    }

    fn met_since(&self, arrived_at: Instant) -> impl Iterator<Item = &Snapshot> {
        let past = self.past.iter().filter(move |(_, ended_at)| *ended_at + LEAD > arrived_at);
        past.map(|(snapshot, _)| snapshot).chain(self.present.iter().map(|reading| &reading.snapshot))
    }
}

/// Whether this reading knows of the pod, and the kubelet has given each earlier one its grant.
fn has_reached(moment: &Snapshot, pod: &Pod, absent: &BTreeSet<String>) -> bool {
    let ledger = LazyCell::new(|| Ledger::of(moment));
    let is_granted = |other: &Pod| ledger.live_holders().any(|holder| other.cmp_name(holder.pod()).is_eq());
    let is_earlier =
        |other: &&Arc<Pod>| other.metadata.uid != pod.metadata.uid && !absent.contains(&other.metadata.uid);
    let mut earlier = moment.pods.iter().flatten().filter(is_earlier);
    object_in(moment, pod).is_some()
        && earlier.all(|other| other.is_acknowledged() || other.is_being_deleted() || is_granted(other))
}

fn object_in<'a>(moment: &'a Snapshot, pod: &Pod) -> Option<&'a Arc<Pod>> {
    moment.pods.iter().flatten().find(|known| known.metadata.uid == pod.metadata.uid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::rejection::tests::{busy_node, rejected};
    use crate::testing::{cpus, pod_object};

    fn read(snapshot: Snapshot) -> Option<Arc<Reading>> {
        Some(Arc::new(Reading::new(snapshot.clone(), Ledger::of(&snapshot), &Default::default())))
    }

    fn emptied() -> Snapshot {
        Snapshot { listed: Vec::new(), pods: Some(Vec::new()), checkpoints: Some(Arc::default()), ..busy_node() }
    }

    /// The states come a second apart, and the pod this long after the last.
    fn account(states: Vec<Option<Snapshot>>, arrival: Duration) -> Found {
        let (mut moments, mut now) = (Moments::default(), Instant::now());
        for state in states {
            now += Duration::from_secs(1);
            moments.note(state.and_then(read), now);
        }
        let pod = rejected("db", 3, "TopologyAffinityError");
        moments.account(&pod, now + arrival, &BTreeSet::new(), &["uid-after".to_owned()].into())
    }

    #[test]
    fn a_state_that_has_just_passed_explains_and_an_old_one_does_not() {
        let freed = || vec![Some(busy_node()), Some(emptied())];
        assert!(matches!(account(freed(), LEAD / 2).account, Account::Explained(_)));
        assert!(matches!(account(freed(), LEAD), Found { account: Account::Mispredicted, moment: Some(_), .. }));
    }

    #[test]
    fn the_model_is_not_blamed_for_a_time_that_we_did_not_see_and_no_snapshot_is_kept_that_would() {
        for found in [
            account(vec![Some(emptied()), None, Some(emptied())], Duration::ZERO),
            account(vec![Some(busy_node()), None], LEAD),
        ] {
            assert!(matches!(found, Found { account: Account::Unexplained, moment: None, .. }));
        }
    }

    #[test]
    fn the_figures_count_the_pods_that_came_just_before_and_none_that_came_after() {
        let burst = ["before", "db", "after"].into_iter().fold(busy_node(), |node, name| {
            let mut pod = pod_object(name, serde_json::json!({"cpu": 1, "memory": "1Gi"}));
            pod.status.phase = Phase::Pending;
            node.with_object(pod)
        });
        let holding = |list| [("app", cpus(list).with_memory("memory", 1 << 30, &[0]))];
        let halfway = burst.clone().listing("before", &[("app", cpus(""))]);
        let granted = burst.clone().listing("before", &holding("2")).listing("after", &holding("3"));

        assert!(!account(vec![Some(burst), Some(halfway.clone())], Duration::ZERO).is_current);
        let found = account(vec![Some(halfway), Some(granted)], Duration::ZERO);
        let Found { account: Account::Explained(cause), is_current: true, .. } = found else { panic!() };
        assert!(cause.in_hindsight().ends_with("node-0 had 1 free, node-1 had 1"), "{}", cause.in_hindsight());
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
