//! One way to put a breach into words, for Events, logs and `evict`.

use super::{Lent, Policy, Victim};
use crate::base::text;
use crate::base::units::{CPU, MEMORY};
use crate::decide::pressure::{Load, Met, Scope};

pub(crate) const STUCK: &str = "Evicting every pod that may go would not end this, so none goes for it.";

impl Lent {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cpu => CPU,
            Self::Memory => MEMORY,
        }
    }

    pub(crate) fn show(self, amount: u64) -> String {
        match self {
            Self::Cpu => text::cores(amount.saturating_mul(1_000_000)),
            Self::Memory => text::bytes(amount),
        }
    }
}

impl Victim {
    pub(crate) fn reason(&self, policy: &Policy) -> String {
        let share = policy.lent(&self.load.scope.resource).show(self.frees());
        format!("It holds {share}; {}", describe_exactly(&self.load, policy))
    }
}

pub(crate) fn place(scope: &Scope) -> String {
    scope.zone.as_ref().map_or("node".into(), |zone| format!("zone {zone}"))
}

/// For the record: the exact figures follow, since the rounded ones can look equal.
pub(crate) fn describe_exactly(load: &Load, policy: &Policy) -> String {
    let (used, threshold) = (load.used as u64, load.threshold().unwrap_or_default() as u64);
    format!("{} [{}: {used} > {threshold}]", describe(load, policy), load.scope)
}

pub(crate) fn describe(load: &Load, policy: &Policy) -> String {
    let lent = policy.lent(&load.scope.resource);
    let (kind, rate) = match load.met() {
        Met::Hard => ("hard", policy.rates(lent).hard),
        _ => ("soft", policy.rates(lent).soft),
    };
    let (used, threshold) = (load.used as u64, load.threshold().unwrap_or_default() as u64);
    format!(
        "{}: reclaimed pods take {} of {}, over the {kind} threshold of {} ({} times the supply of {})",
        place(&load.scope),
        lent.show(used),
        lent.name(),
        lent.show(threshold),
        rate.unwrap_or_default(),
        lent.show(load.allocatable as u64),
    )
}
