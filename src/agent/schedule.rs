//! When to read the node next. It is told the time, and keeps no clock.

use std::time::Duration;

use tokio::time::Instant;

use crate::sources::node::reader::Depth;

/// All clients of the socket share 100 calls a second with a burst of 10. We take under half, which also coalesces bursts.
const READ_GAP: Duration = Duration::from_millis(25);
const READ_BURST: u32 = 5;
/// Asking what is allocatable is the costliest part of a poll, and a change to that has two signals of its own: the
/// device checkpoint and the Node's status.
const POLLS_PER_OFFER: u32 = 4;

/// The kubelet's `List` can trail its own signal, so a signal may be followed by further readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FollowUps {
    /// The change has been seen, and the API server agrees.
    Needless,
    Usual,
    /// A pod is known to be coming or going.
    Eager,
}

impl FollowUps {
    fn millis_after_signal(self) -> &'static [u64] {
        match self {
            Self::Needless => &[],
            Self::Usual => &[100, 1000],
            Self::Eager => &[15, 40, 100, 300, 1000],
        }
    }
}

/// What woke the agent for a reading, in RTE's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wake {
    pub since_last: Duration,
    /// The poll interval, if the poll woke it.
    pub poll: Option<Duration>,
}

impl Wake {
    pub(crate) fn trigger(self) -> &'static str {
        if self.poll.is_some() { "periodic" } else { "reactive" }
    }
}

#[derive(Debug)]
pub(super) struct Schedule {
    /// A reading that a signal or a retry asked for.
    asked: Option<(Instant, Depth)>,
    last_signal: Option<Instant>,
    last_read: Instant,
    last_full_read: Instant,
    /// Since the last reading of everything.
    polls: u32,
    /// When the readings so far would have ended, had each waited its gap.
    paced_until: Instant,
}

impl Schedule {
    pub(super) fn new(now: Instant) -> Self {
        let asked = Some((now, Depth::Everything));
        Self { asked, last_signal: None, last_read: now, last_full_read: now, polls: 0, paced_until: now }
    }

    /// Something may have changed.
    pub(super) fn signal(&mut self, now: Instant, depth: Depth) {
        self.last_signal = Some(now);
        self.ask(now, depth);
    }

    pub(super) fn last_signal(&self) -> Option<Instant> {
        self.last_signal
    }

    /// One more reading, at this time or sooner.
    pub(super) fn ask(&mut self, at: Instant, depth: Depth) {
        self.asked = Some(self.asked.map_or((at, depth), |(before, wanted)| (before.min(at), wanted.max(depth))));
    }

    /// `repeat` asks for a reading that long after the last, whatever the signals.
    pub(super) fn due(&self, poll: Duration, follow_ups: FollowUps, repeat: Option<Duration>) -> Instant {
        let ladder = follow_ups.millis_after_signal();
        let follow_up = self.last_signal.and_then(|signal| {
            ladder.iter().map(|millis| signal + Duration::from_millis(*millis)).find(|at| *at > self.last_read)
        });
        let wanted = [self.asked.map(|(at, _)| at), follow_up, repeat.map(|gap| self.last_read + gap)]
            .into_iter()
            .flatten()
            .fold(self.last_full_read + poll, Instant::min);
        self.paced_until.checked_sub(READ_GAP * (READ_BURST - 1)).map_or(wanted, |allowed| wanted.max(allowed))
    }

    /// Describes the reading that is about to begin. A follow-up or a retry is not the poll's doing.
    pub(super) fn wake(&self, now: Instant, poll: Duration, is_signalled: bool) -> Wake {
        let is_periodic = !is_signalled && self.is_poll_due(now, poll);
        Wake { since_last: now - self.last_read, poll: is_periodic.then_some(poll) }
    }

    fn is_poll_due(&self, now: Instant, poll: Duration) -> bool {
        now >= self.last_full_read + poll
    }

    /// Notes that a reading starts, and says how deep it must go.
    pub(super) fn begin(&mut self, now: Instant, poll: Duration) -> Depth {
        let asked = self.asked.take().map_or(Depth::Pods, |(_, depth)| depth);
        let polled = if self.polls + 1 < POLLS_PER_OFFER { Depth::Machine } else { Depth::Everything };
        let depth = if self.is_poll_due(now, poll) { polled.max(asked) } else { asked };
        if depth > Depth::Pods {
            self.polls = if depth == Depth::Everything { 0 } else { self.polls + 1 };
            self.last_full_read = now;
        }
        self.last_read = now;
        self.paced_until = self.paced_until.max(now) + READ_GAP;
        depth
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLL: Duration = Duration::from_secs(5);

    /// The times of the readings in the 3 s after a quiet start, given signals at these times.
    fn readings(signals: impl IntoIterator<Item = u64>, follow_ups: FollowUps) -> Vec<u64> {
        let start = Instant::now();
        let mut schedule = Schedule::new(start);
        schedule.begin(start, POLL);
        let signals: Vec<u64> = signals.into_iter().collect();
        let reads_at = |millis: &u64| {
            let now = start + Duration::from_millis(1000 + millis);
            if signals.contains(millis) {
                schedule.signal(now, Depth::Pods);
            }
            (schedule.due(POLL, follow_ups, None) <= now).then(|| schedule.begin(now, POLL)).is_some()
        };
        (0..3000).filter(reads_at).collect()
    }

    #[test]
    fn a_signal_is_read_at_once_and_then_followed_up() {
        assert_eq!(readings([0], FollowUps::Usual), [0, 100, 1000]);
        assert_eq!(readings([0], FollowUps::Eager), [0, 15, 40, 100, 300, 1000]);
        assert_eq!(readings([0], FollowUps::Needless), [0]);
    }

    #[test]
    fn a_burst_is_coalesced_and_its_last_signal_is_still_read() {
        let times = readings((0..200).map(|i| i * 5), FollowUps::Usual);
        assert_eq!(times[0], 0);
        assert!(times.len() < 50, "{times:?}");
        assert!(times.iter().any(|at| (995..=1020).contains(at)), "{times:?}");
    }

    #[test]
    fn a_wake_is_timed_from_the_one_before_and_only_the_poll_is_periodic() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut schedule = Schedule::new(start);
        schedule.begin(start, POLL);
        assert_eq!(schedule.wake(start + second, POLL, false), Wake { since_last: second, poll: None });
        schedule.begin(start + second, POLL);
        assert_eq!(schedule.wake(start + POLL, POLL, false), Wake { since_last: POLL - second, poll: Some(POLL) });
        assert_eq!(schedule.wake(start + POLL, POLL, true).trigger(), "reactive");
    }

    #[test]
    fn without_signals_the_poll_reads_the_machine_and_in_time_everything() {
        let start = Instant::now();
        let mut schedule = Schedule::new(start);
        schedule.begin(start, POLL);
        assert_eq!(schedule.due(POLL, FollowUps::Usual, Some(POLL / 5)), start + POLL / 5);
        assert_eq!(schedule.due(POLL, FollowUps::Usual, None), start + POLL);
        let depths = [1, 2, 3, 4, 5].map(|polls| schedule.begin(start + POLL * polls, POLL));
        assert_eq!(depths, [Depth::Machine, Depth::Machine, Depth::Machine, Depth::Everything, Depth::Machine]);
    }
}
