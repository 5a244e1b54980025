//! When the next eviction may happen. Past ones are recorded on the published object, which every agent reads.
//!
//! All waiting is on the monotonic clock. The wall clock only dates a record when it is first seen.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::settings::RateLimit;
use crate::decide::pressure::{Load, Met, Scope};

pub(crate) const ANNOTATION: &str = "numawatch.io/evictions";

/// A recorded eviction whose pod shows no sign of it may still be on its way to the API server for this long.
const IN_FLIGHT: Duration = Duration::from_secs(30);

/// One eviction. It names no pod, since anyone who schedules can read the object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub time: Timestamp,
    pub pod_uid: String,
    #[serde(default)]
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Wait {
    #[error("the last evicted pod has not gone yet")]
    Leaving,
    #[error("pausing after the last eviction")]
    Pausing,
    #[error("--eviction-limit is reached")]
    Limited,
}

#[derive(Debug, thiserror::Error)]
#[error("the annotation {ANNOTATION} of the NodeResourceTopology is unreadable ({0}); remove it")]
pub(crate) struct Unreadable(serde_json::Error);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Untouched,
    Leaving,
    Gone,
}

#[derive(Debug)]
pub(crate) struct Pacer {
    limit: RateLimit,
    pause: Duration,
    /// Each record, with when it leaves the rate limit's window. They outlive a deleted object.
    known: Vec<(Record, Instant)>,
    /// What became of the last victim, and since when this agent has known that. A newcomer so waits longer, never less.
    last: Option<(Fate, Instant)>,
}

impl Pacer {
    pub(crate) fn new(limit: RateLimit, pause: Duration) -> Self {
        Self { limit, pause, known: Vec::new(), last: None }
    }

    /// Takes in the object's annotation and what has become of each pod, and says what an eviction must wait for, if anything.
    pub(crate) fn check(
        &mut self,
        annotation: Option<&str>,
        fate_of: impl Fn(&str) -> Fate,
        now: Instant,
        wall: Timestamp,
    ) -> Result<Option<Wait>, Unreadable> {
        self.learn(serde_json::from_str(annotation.unwrap_or("[]")).map_err(Unreadable)?, now, wall);
        let Some((record, _)) = self.known.last() else { return Ok(None) };
        let fate = fate_of(&record.pod_uid);
        self.last.take_if(|(before, _)| *before != fate);
        let waited = now - self.last.get_or_insert((fate, now)).1;
        Ok(match fate {
            Fate::Leaving => Some(Wait::Leaving),
            Fate::Untouched if waited < IN_FLIGHT + self.pause => Some(Wait::Pausing),
            Fate::Gone if waited < self.pause => Some(Wait::Pausing),
            _ if self.recent(now).count() >= self.limit.count => Some(Wait::Limited),
            _ => None,
        })
    }

    /// The annotation's value with one more eviction in it.
    pub(crate) fn with(&self, record: &Record, now: Instant) -> String {
        serde_json::json!(self.recent(now).chain([record]).collect::<Vec<_>>()).to_string()
    }

    fn learn(&mut self, records: Vec<Record>, now: Instant, wall: Timestamp) {
        for record in &records {
            if !self.known.iter().any(|(known, _)| known == record) {
                // A record from the future counts as made just now.
                let age = Duration::try_from(wall.duration_since(record.time)).unwrap_or_default();
                self.known.push((record.clone(), now + self.limit.window.saturating_sub(age)));
                self.last = None;
            }
        }
        let newest = self.known.pop();
        self.known.retain(|(record, expiry)| *expiry > now || records.contains(record));
        self.known.extend(newest);
    }

    fn recent(&self, now: Instant) -> impl Iterator<Item = &Record> {
        self.known.iter().filter(move |(_, expiry)| *expiry > now).map(|(record, _)| record)
    }
}

/// Since when each scope has been above each of its lines, without a break.
#[derive(Debug, Default)]
pub(crate) struct Breaches(BTreeMap<(Scope, Met), Instant>);

impl Breaches {
    pub(crate) fn update(&mut self, loads: &[Load], now: Instant) {
        let lines = loads.iter().flat_map(|load| [Met::Soft, Met::Hard].map(|line| (load, line)));
        let crossed = lines.filter(|(load, line)| load.met() >= *line).map(|(load, line)| (load.scope.clone(), line));
        self.0 = crossed.map(|key| (key.clone(), self.0.get(&key).copied().unwrap_or(now))).collect();
    }

    pub(crate) fn any_hard(&self) -> bool {
        self.0.keys().any(|(_, line)| *line == Met::Hard)
    }

    /// The highest line that the scope has been above for at least this long.
    pub(crate) fn lasting(&self, scope: &Scope, toleration: Duration, now: Instant) -> Met {
        let has_lasted =
            |line: &Met| self.0.get(&(scope.clone(), *line)).is_some_and(|since| now - *since >= toleration);
        [Met::Hard, Met::Soft].into_iter().find(has_lasted).unwrap_or(Met::Not)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A pacer for 2 evictions in 600 s with a pause of 30 s, and both clocks in seconds.
    struct Agent(Pacer, Instant);

    impl Agent {
        fn new() -> Self {
            let limit = RateLimit { count: 2, window: Duration::from_secs(600) };
            Self(Pacer::new(limit, Duration::from_secs(30)), Instant::now())
        }

        fn at(&mut self, second: u64, wall: i64, annotation: &str, fate: Fate) -> Option<Wait> {
            let now = self.1 + Duration::from_secs(second);
            self.0.check(Some(annotation), |_| fate, now, Timestamp::from_second(wall).unwrap()).unwrap()
        }
    }

    fn evictions(times: &[i64]) -> String {
        let record = |time: &i64| json!({"time": Timestamp::from_second(*time).unwrap(), "podUid": "uid-victim"});
        json!(times.iter().map(record).collect::<Vec<_>>()).to_string()
    }

    #[test]
    fn the_pause_starts_only_when_the_victim_has_gone() {
        let (mut agent, one) = (Agent::new(), evictions(&[0]));
        assert_eq!(agent.at(0, 0, "[]", Fate::Untouched), None);
        assert_eq!(agent.at(1, 1, &one, Fate::Leaving), Some(Wait::Leaving));
        assert_eq!(agent.at(900, 900, &one, Fate::Leaving), Some(Wait::Leaving));
        assert_eq!(agent.at(901, 901, &one, Fate::Gone), Some(Wait::Pausing));
        assert_eq!(agent.at(930, 930, &one, Fate::Gone), Some(Wait::Pausing));
        assert_eq!(agent.at(931, 931, &one, Fate::Gone), None);
    }

    #[test]
    fn a_recorded_eviction_that_never_happened_holds_the_next_one_back_for_a_while() {
        let (mut agent, one) = (Agent::new(), evictions(&[0]));
        assert_eq!(agent.at(0, 0, &one, Fate::Untouched), Some(Wait::Pausing));
        assert_eq!(agent.at(59, 59, &one, Fate::Untouched), Some(Wait::Pausing));
        assert_eq!(agent.at(60, 60, &one, Fate::Untouched), None);
    }

    #[test]
    fn a_restarted_agent_keeps_to_the_limit_of_the_one_before() {
        let (mut agent, two) = (Agent::new(), evictions(&[0, 100]));
        assert_eq!(agent.at(0, 500, &two, Fate::Gone), Some(Wait::Pausing));
        assert_eq!(agent.at(99, 599, &two, Fate::Gone), Some(Wait::Limited));
        assert_eq!(agent.at(100, 600, &two, Fate::Gone), None);
    }

    #[test]
    fn neither_a_clock_that_jumps_nor_a_deleted_object_lifts_the_limit() {
        let (mut agent, two) = (Agent::new(), evictions(&[0, 1]));
        assert_eq!(agent.at(0, 1, &two, Fate::Gone), Some(Wait::Pausing));
        assert_eq!(agent.at(40, 9999, &two, Fate::Gone), Some(Wait::Limited));
        assert_eq!(agent.at(50, 9999, "[]", Fate::Gone), Some(Wait::Limited));
    }

    #[test]
    fn records_from_the_future_expire_after_one_window() {
        let (mut agent, two) = (Agent::new(), evictions(&[8000, 9000]));
        assert_eq!(agent.at(0, 0, &two, Fate::Gone), Some(Wait::Pausing));
        assert_eq!(agent.at(600, 600, &two, Fate::Gone), None);
    }

    #[test]
    fn an_unreadable_history_stops_eviction() {
        assert!(
            Agent::new().0.check(Some("yesterday"), |_| Fate::Gone, Instant::now(), Timestamp::UNIX_EPOCH).is_err()
        );
    }
}
