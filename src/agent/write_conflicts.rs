//! Decides when to overwrite what someone else wrote, so that two writers never fight at full speed.

use std::time::Duration;

use tokio::time::Instant;

use super::desired::{self, Desired};
use crate::model::nrt::Nrt;

const FIRST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(160);

/// How readily another writer's version is undone.
struct Temper {
    /// This many repairs are made at once. Later ones wait longer and longer.
    free_repairs: u32,
    /// A repair that stands this long wipes out the earlier ones.
    calm: Duration,
}

/// Only a program answers each repair within seconds.
const TO_EDITS: Temper = Temper { free_repairs: 5, calm: Duration::from_secs(5) };
/// Another agent reads the same kubelet, so its version is fresh. One repair tells it from a restored copy.
const TO_AGENTS: Temper = Temper { free_repairs: 1, calm: Duration::from_secs(300) };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Unchanged,
    Write,
    /// Someone else's version stays until then.
    Yield {
        until: Instant,
        to_agent: bool,
    },
}

#[derive(Debug, Default)]
pub(super) struct WriteConflicts {
    /// The last object of ours that we saw stored. A different one is news from the node, and never waits.
    settled: Option<Desired>,
    overwritten_at: Option<Instant>,
    repairs: u32,
    last_repair: Option<Instant>,
}

impl WriteConflicts {
    pub(super) fn judge(&mut self, desired: &Desired, stored: Option<&Nrt>, now: Instant) -> Verdict {
        if stored.is_some_and(|stored| desired.is_stored_as(stored)) {
            self.overwritten_at = None;
            self.settled = Some(desired.clone());
            return Verdict::Unchanged;
        }
        let Some(stored) = stored.filter(|_| self.settled.as_ref() == Some(desired)) else { return Verdict::Write };
        let to_agent = desired::is_agents_work(stored);
        let temper = if to_agent { TO_AGENTS } else { TO_EDITS };
        let overwritten_at = *self.overwritten_at.get_or_insert(now);
        if self.last_repair.is_some_and(|at| overwritten_at > at + temper.calm) {
            self.repairs = 0;
        }
        let strikes = self.repairs.checked_sub(temper.free_repairs);
        let wait = strikes.map_or(Duration::ZERO, |strikes| (FIRST_WAIT * 2u32.pow(strikes.min(8))).min(LONGEST_WAIT));
        let until = overwritten_at + wait;
        if now < until { Verdict::Yield { until, to_agent } } else { Verdict::Write }
    }

    /// Returns whether the write undid someone else's.
    pub(super) fn wrote(&mut self, desired: Desired, now: Instant) -> bool {
        let was_repair = self.overwritten_at.take().is_some();
        if was_repair {
            self.repairs = self.repairs.saturating_add(1);
            self.last_repair = Some(now);
        }
        self.settled = Some(desired);
        was_repair
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::desired::tests::desired;
    use crate::testing::{base_node, cpus};

    fn settled_on(ours: &Desired, now: Instant) -> WriteConflicts {
        let mut conflicts = WriteConflicts::default();
        assert_eq!(conflicts.judge(ours, None, now), Verdict::Write);
        conflicts.wrote(ours.clone(), now);
        assert_eq!(conflicts.judge(ours, Some(ours.object()), now), Verdict::Unchanged);
        conflicts
    }

    #[test]
    fn another_agents_version_is_undone_once_then_stays_a_while_but_never_holds_back_news() {
        let now = Instant::now();
        let [ours, theirs, news] =
            ["1", "2-3", "4"].map(|held| desired(&base_node().running("a", cpus(held)), None, false));
        let mut conflicts = settled_on(&ours, now);
        assert_eq!(conflicts.judge(&ours, Some(theirs.object()), now), Verdict::Write);
        assert!(conflicts.wrote(ours.clone(), now));

        assert_eq!(
            conflicts.judge(&ours, Some(theirs.object()), now),
            Verdict::Yield { until: now + FIRST_WAIT, to_agent: true }
        );
        assert_eq!(conflicts.judge(&news, Some(theirs.object()), now), Verdict::Write);
        assert_eq!(conflicts.judge(&ours, Some(theirs.object()), now + FIRST_WAIT), Verdict::Write);
    }

    #[test]
    fn edits_are_undone_at_once_until_they_keep_coming() {
        let now = Instant::now();
        let ours = desired(&base_node(), None, false);
        let edited = Nrt { zones: Vec::new(), ..ours.object().clone() };
        let mut conflicts = settled_on(&ours, now);
        for _ in 0..TO_EDITS.free_repairs {
            assert_eq!(conflicts.judge(&ours, Some(&edited), now), Verdict::Write);
            conflicts.wrote(ours.clone(), now);
        }
        assert_eq!(
            conflicts.judge(&ours, Some(&edited), now),
            Verdict::Yield { until: now + FIRST_WAIT, to_agent: false }
        );
        assert_eq!(conflicts.judge(&ours, None, now), Verdict::Write);
    }

    #[test]
    fn edits_at_a_persons_pace_are_always_undone_at_once() {
        let start = Instant::now();
        let ours = desired(&base_node(), None, false);
        let edited = Nrt { zones: Vec::new(), ..ours.object().clone() };
        let mut conflicts = settled_on(&ours, start);
        for now in (1..50).map(|edit| start + edit * Duration::from_secs(6)) {
            assert_eq!(conflicts.judge(&ours, Some(&edited), now), Verdict::Write);
            conflicts.wrote(ours.clone(), now);
        }
    }
}
