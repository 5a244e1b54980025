//! The answer to "is any threshold met?", with the figures behind it.

use std::cmp::Ordering;
use std::time::Duration;

use super::{Rates, Scope, exceeds};

/// Every load that was judged.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Verdict {
    /// Worst first: hard before soft, then furthest over its line, then by scope.
    pub loads: Vec<Load>,
    /// How long a breach must last before anyone acts on it.
    pub toleration: Duration,
    /// `pod_count`, `pod_resource` and `get_resource_empty`, for the caller to export.
    pub metrics: Vec<Metric>,
}

/// The requests in one scope, against its supply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Load {
    /// Which resource, and where.
    pub scope: Scope,
    /// The supply.
    pub allocatable: f64,
    /// The sum of the requests.
    pub used: f64,
    /// The supply times the soft rate.
    pub soft: Option<f64>,
    /// The supply times the hard rate.
    pub hard: Option<f64>,
}

/// Which line a load is above.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Met {
    /// Neither.
    Not,
    /// The soft one only.
    Soft,
    /// The hard one.
    Hard,
}

/// One gauge reading, under Katalyst's names.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metric {
    /// The gauge's name.
    pub name: &'static str,
    /// Its labels' names and values, not yet escaped for any format.
    pub labels: Vec<(&'static str, String)>,
    /// The reading.
    pub value: f64,
}

impl Verdict {
    /// The breach to act on, if there is one.
    pub fn breach(&self) -> Option<&Load> {
        self.loads.first().filter(|load| load.met() != Met::Not)
    }
}

impl Load {
    pub(super) fn new(scope: Scope, allocatable: f64, used: f64, rates: Rates) -> Self {
        let line =
            |rate: Option<f64>| rate.filter(|rate| rate.is_finite() && *rate >= 0.0).map(|rate| rate * allocatable);
        Self { scope, allocatable, used, soft: line(rates.soft), hard: line(rates.hard) }
    }

    /// Which line the requests are strictly above.
    pub fn met(&self) -> Met {
        let is_above = |line: Option<f64>| line.is_some_and(|line| exceeds(self.used, line));
        match (is_above(self.hard), is_above(self.soft)) {
            (true, _) => Met::Hard,
            (false, true) => Met::Soft,
            (false, false) => Met::Not,
        }
    }

    /// The line that is breached.
    pub fn threshold(&self) -> Option<f64> {
        match self.met() {
            Met::Hard => self.hard,
            Met::Soft => self.soft,
            Met::Not => None,
        }
    }

    pub(crate) fn worst_first(&self, other: &Self) -> Ordering {
        let overshoot = |load: &Self| load.threshold().map_or(0.0, |line| load.used / line);
        let by_severity = other.met().cmp(&self.met()).then(overshoot(other).total_cmp(&overshoot(self)));
        by_severity.then_with(|| self.scope.cmp(&other.scope))
    }
}
