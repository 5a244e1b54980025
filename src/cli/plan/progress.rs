//! Keeps a search's time, and shows on standard error that it is alive.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use crate::base::units::format_duration;

/// Between reports. A log gets fewer than a terminal, where each replaces the last.
const ON_A_TERMINAL: Duration = Duration::from_secs(1);
const IN_A_LOG: Duration = Duration::from_secs(5);

pub(super) struct Progress {
    start: Instant,
    limit: Duration,
    steps: Cell<u64>,
    reports: Cell<u32>,
    is_terminal: bool,
}

impl Progress {
    pub(super) fn start(limit: Duration) -> Self {
        let is_terminal = io::stderr().is_terminal();
        Self { start: Instant::now(), limit, steps: Cell::new(0), reports: Cell::new(0), is_terminal }
    }

    /// False once the time is up.
    pub(super) fn step(&self) -> bool {
        self.steps.update(|steps| steps + 1);
        let (taken, (pause, end)) =
            (self.start.elapsed(), if self.is_terminal { (ON_A_TERMINAL, '\r') } else { (IN_A_LOG, '\n') });
        if taken >= pause * (self.reports.get() + 1) && taken < self.limit {
            self.reports.update(|reports| reports + 1);
            let (seconds, limit, steps) = (taken.as_secs(), format_duration(self.limit), self.steps.get());
            let _ =
                write!(io::stderr(), "searching: {seconds}s of at most {limit} (--search-time), {steps} steps{end}");
        }
        taken < self.limit
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal && self.reports.get() > 0 {
            let _ = writeln!(io::stderr());
        }
    }
}
