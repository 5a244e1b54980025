//! One node: its published kubelet, and the pods that the API server or we have sent there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::Uid;
use super::demand::Demand;
use super::futures::{self, Departure, MOST_IN_FLIGHT};
use super::outlook::{Obstacle, Outlook};
use super::score::Fit;
use crate::decide::admission::{Budget, Kubelet, Unknown, Verdict};

/// An object is written only when it changes, so its age says nothing. It is stale once it misses a pod for this long.
pub(super) const STALE_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub(super) struct Node {
    pub object: Object,
    pub agents: BTreeSet<Uid>,
    /// Only pods with a [`Demand`].
    pub residents: BTreeMap<Uid, Resident>,
    /// Pods that have preempted others here, and wait for them to go.
    pub nominees: BTreeMap<Uid, Arc<Demand>>,
    /// Changes with anything above.
    pub revision: u32,
    /// The residents that a manager will act on and that the object does not count, oldest first.
    arrivals: Vec<Arrival>,
    /// The kubelet once the arrivals have started, if there are any.
    expected: Option<Kubelet>,
    is_stale: bool,
}

#[derive(Clone, Default)]
pub(super) enum Object {
    #[default]
    Missing,
    /// Another exporter's, or one without the managers' state. It does not say which pods it counts.
    Coarse,
    Exact(Kubelet),
}

#[derive(Clone, Debug)]
pub(super) struct Resident {
    pub demand: Arc<Demand>,
    pub namespace: Arc<str>,
    /// Set for a static pod, which the kubelet knows by another UID than its mirror's.
    pub static_uid: Option<Uid>,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The scheduler has chosen this node, and the pod waits for its turn.
    Queued,
    /// Its Binding has been sent, and the watch has yet to show it.
    Sent,
    Bound,
    Terminating,
}

#[derive(Clone, Debug)]
struct Arrival {
    uid: Uid,
    /// `None` while it is queued.
    sent_at: Option<Duration>,
}

impl Resident {
    pub fn kubelet_uid<'a>(&'a self, uid: &'a str) -> &'a str {
        self.static_uid.as_deref().unwrap_or(uid)
    }
}

impl Node {
    pub fn is_vacant(&self) -> bool {
        matches!(self.object, Object::Missing)
            && self.agents.is_empty()
            && self.residents.is_empty()
            && self.nominees.is_empty()
    }

    pub fn forget(&mut self, uid: &str) {
        self.agents.remove(uid);
        self.residents.remove(uid);
        self.nominees.remove(uid);
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    pub fn is_overdue(&self, now: Duration) -> bool {
        self.arrivals.iter().filter_map(|arrival| arrival.sent_at).any(|sent| now.saturating_sub(sent) > STALE_AFTER)
    }

    /// How many pods are on their way here, and not in the object.
    pub fn assumed(&self) -> usize {
        self.arrivals.len()
    }

    /// Brings what is derived up to date, after any change.
    pub fn refresh(&mut self, now: Duration) {
        self.revision = self.revision.wrapping_add(1);
        let earlier = std::mem::take(&mut self.arrivals);
        self.expected = None;
        if let Object::Exact(kubelet) = &self.object {
            let is_arriving =
                |(uid, pod): &(&Uid, &Resident)| !kubelet.counts(pod.kubelet_uid(uid)) && pod.demand.concerns(kubelet);
            let mut arriving = Vec::from_iter(self.residents.iter().filter(is_arriving).map(|(uid, pod)| {
                let place = earlier.iter().position(|arrival| arrival.uid == *uid);
                let sent_at = place.and_then(|place| earlier[place].sent_at).unwrap_or(now);
                (place.unwrap_or(earlier.len()), uid, pod, (pod.stage != Stage::Queued).then_some(sent_at))
            }));
            arriving.sort_by_key(|(place, _, _, sent_at)| (sent_at.is_none(), *place));
            for (_, uid, pod, sent_at) in arriving {
                let expected = self.expected.get_or_insert_with(|| kubelet.clone());
                // If this forecast fails, the pod takes nothing. No bind rests on it.
                expected.place(pod.kubelet_uid(uid), &pod.demand.pod, &Budget::default());
                expected.start(pod.kubelet_uid(uid));
                self.arrivals.push(Arrival { uid: uid.clone(), sent_at });
            }
        }
        self.is_stale = self.is_overdue(now);
    }

    /// For a pod that comes after all the arrivals.
    pub fn outlook(&self, demand: &Demand, budget: &Budget) -> Outlook {
        let expected = match self.expected_for(demand) {
            Ok(expected) => expected,
            Err(outlook) => return outlook,
        };
        let outlook = self.judge(expected, demand, budget);
        if outlook.is_certain() && !self.nominees.is_empty() {
            let emptier = self.once_cleared(expected);
            if emptier.is_some_and(|emptier| self.displaces_a_nominee(&emptier, demand, None, budget)) {
                return Outlook::Barred(Obstacle::Promised);
            }
        }
        outlook
    }

    /// The outlook on which a queued pod may be bound now, or `None` if it must wait for others.
    pub fn turn_of(&self, uid: &str, demand: &Demand, budget: &Budget) -> Option<Outlook> {
        let published = match (self.expected_for(demand), &self.object) {
            (Ok(_), Object::Exact(published)) => published,
            (other, _) => return other.err(),
        };
        let ahead = &self.arrivals[..self.arrivals.iter().position(|arrival| *arrival.uid == *uid)?];
        if ahead.iter().any(|arrival| arrival.sent_at.is_none()) || ahead.len() >= MOST_IN_FLIGHT {
            return None;
        }
        let outlook = self.judge(published, demand, budget);
        if ahead.is_empty() {
            return Some(outlook);
        }
        let mut pods = vec![(uid, demand)];
        for (uid, pod) in ahead.iter().filter_map(|arrival| self.residents.get_key_value(&arrival.uid)) {
            pods.push((pod.kubelet_uid(uid), &pod.demand));
        }
        let nothing_leaves =
            self.departures(published).is_empty() && self.residents.values().all(|pod| pod.stage != Stage::Terminating);
        (nothing_leaves && futures::admits_in_every_order(published, &pods, budget)).then_some(outlook)
    }

    /// The kubelet to ask about this pod, or else the outlook that needs no asking.
    pub fn expected_for(&self, demand: &Demand) -> Result<&Kubelet, Outlook> {
        // The agent may itself be waiting for a critical pod, such as the network's.
        let unless_critical =
            |obstacle| if demand.pod.is_critical() { Outlook::Open } else { Outlook::Barred(obstacle) };
        match &self.object {
            Object::Missing if self.agents.is_empty() => Err(Outlook::Unwatched),
            Object::Missing => Err(unless_critical(Obstacle::Unpublished)),
            Object::Coarse => Err(Outlook::Open),
            Object::Exact(kubelet) if !demand.concerns(kubelet) => Err(Outlook::Untouched),
            Object::Exact(_) if self.is_stale => Err(unless_critical(Obstacle::Stale)),
            Object::Exact(kubelet) => Ok(self.expected.as_ref().unwrap_or(kubelet)),
        }
    }

    /// The kubelet once all that is leaving has left.
    pub fn once_cleared(&self, kubelet: &Kubelet) -> Option<Kubelet> {
        let mut cleared = kubelet.clone();
        self.departures(kubelet).into_iter().try_for_each(|departure| departure.happen(&mut cleared)).ok()?;
        Some(cleared)
    }

    /// A nominee has no claim against a higher priority, or against itself. With no `uid`, it could as well be its twin.
    pub fn displaces_a_nominee(&self, kubelet: &Kubelet, demand: &Demand, uid: Option<&str>, budget: &Budget) -> bool {
        let (mut without, mut with) = (kubelet.clone(), kubelet.clone());
        with.place("", &demand.pod, budget);
        let has_claim = |&(other, nominee): &(&Uid, &Arc<Demand>)| {
            let is_itself = uid.map_or(nominee.id == demand.id, |uid| *uid == **other);
            nominee.priority() >= demand.priority() && !is_itself && !self.residents.contains_key(other)
        };
        self.nominees.iter().filter(has_claim).any(|(uid, nominee)| {
            without.place(uid, &nominee.pod, budget).is_admitted()
                && !with.place(uid, &nominee.pod, budget).is_admitted()
        })
    }

    /// A pod is admitted only if it is so however many of the leaving pods have left.
    fn judge(&self, kubelet: &Kubelet, demand: &Demand, budget: &Budget) -> Outlook {
        let Ok(states) = futures::after_some(kubelet, &self.departures(kubelet)) else { return Outlook::Open };
        let outlooks = Vec::from_iter(states.iter().map(|state| outlook_on(state, demand, budget)));
        match outlooks.iter().find_map(|outlook| outlook.obstacle()) {
            Some(obstacle) if outlooks.last().is_some_and(|last| last.is_certain()) => Outlook::Clearing(obstacle),
            Some(obstacle) => Outlook::Barred(obstacle),
            None if outlooks.contains(&Outlook::Open) => Outlook::Open,
            None => outlooks[0],
        }
    }

    /// A counted pod is leaving if it is terminating, or the API server no longer has it. It holds all until it has stopped.
    fn departures<'a>(&self, kubelet: &'a Kubelet) -> Vec<Departure<'a>> {
        let resident = |uid: &str| {
            self.residents
                .get(uid)
                .or_else(|| self.residents.values().find(|pod| pod.static_uid.as_deref() == Some(uid)))
        };
        let leaving = kubelet.counted().filter(|uid| resident(uid).is_none_or(|pod| pod.stage == Stage::Terminating));
        let starting = BTreeSet::from_iter(kubelet.starting()).into_iter().map(|uid| Departure::InitMemory(uid));
        starting.chain(leaving.map(|uid| Departure::Pod(uid))).collect()
    }
}

/// Each state that is tried gets the whole budget.
pub(super) fn outlook_on(kubelet: &Kubelet, demand: &Demand, budget: &Budget) -> Outlook {
    match kubelet.screen(&demand.pod, &budget.clone()) {
        Verdict::Admitted(containers) => Outlook::Admitted(Fit::of(kubelet, &demand.pod.spec, &containers)),
        Verdict::Refused(refusal) => Outlook::Barred((&refusal.reason).into()),
        // No last resort: that kubelet would admit nothing ever after.
        Verdict::Unknown(Unknown::Hang) => Outlook::Barred(Obstacle::Uncertain),
        Verdict::Unknown(_) => Outlook::Open,
    }
}
