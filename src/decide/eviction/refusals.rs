//! Tells a refusal of the Eviction API from a passing fault. Only a refusal may send eviction on to another pod.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{Borrower, Spared};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Intent {
    /// A dry run.
    Ask,
    Evict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Allowed,
    /// The pod has gone, or been replaced.
    Gone,
    /// This pod may not go.
    Refused,
    /// It says nothing about the pod.
    Fault,
}

impl Answer {
    /// See `pkg/registry/core/pod/storage/eviction.go`. A budget answers 429 and two budgets 500, as a busy or a broken
    /// server does. A budget whose status lags uses the words of a refusal, and adds `Retry-After`.
    pub(crate) fn of_failure(status: u16, message: &str, has_retry_after: bool) -> Self {
        let says = |words| message.contains(words);
        // The budget itself is named for a conflict on it, and for its backlog of unconfirmed evictions.
        let is_passing =
            has_retry_after || says("poddisruptionbudget") || says("not yet ready") || says("not yet synced");
        match status {
            _ if is_passing => Self::Fault,
            _ if says("denied the request") => Self::Refused,
            404 | 409 => Self::Gone,
            400 | 403 | 422 => Self::Refused,
            429 if says("disruption budget") => Self::Refused,
            500 if says("more than one PodDisruptionBudget") => Self::Refused,
            _ => Self::Fault,
        }
    }
}

/// A refusal is believed when it comes twice running, since a starting API server forbids everything for a moment.
#[derive(Debug, Default)]
pub(crate) struct Refusals {
    /// The requests that were refused when last made, by UID.
    standing: BTreeSet<(String, Intent)>,
    spared_until: BTreeMap<String, Instant>,
}

impl Refusals {
    /// Returns whether the pod is now spared, so that the plan must be made again.
    pub(crate) fn hear(&mut self, uid: &str, intent: Intent, answer: Answer, now: Instant, retry: Duration) -> bool {
        let request = (uid.to_owned(), intent);
        if answer != Answer::Refused {
            self.standing.remove(&request);
            return false;
        }
        let is_repeated = !self.standing.insert(request);
        self.spared_until.extend(is_repeated.then(|| (uid.to_owned(), now + retry)));
        is_repeated
    }

    pub(crate) fn spare(&mut self, borrowers: &mut [Borrower], now: Instant) {
        self.spared_until.retain(|_, until| *until > now);
        for borrower in borrowers.iter_mut().filter(|each| self.spared_until.contains_key(&each.pod.metadata.uid)) {
            borrower.spared.get_or_insert(Spared::Refused);
        }
    }

    /// For when the pressure is over: the next one's first refusal repeats none of these.
    pub(crate) fn start_afresh(&mut self) {
        self.standing.clear();
    }
}
