//! What the operator chose. `evict` and the agent share the policy, so both make the same plan.

use std::path::PathBuf;
use std::time::Duration;

use crate::decide::pressure::Rates;

/// The two things that are lent: CPU in millicores, and memory in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lent {
    Cpu,
    Memory,
}

/// Who borrows, how much is lent, and where the lines are.
#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub names: Names,
    /// Multiples of the supply, in the order of `Lent`.
    pub rates: [Rates; 2],
    /// The part of what is not pinned that may be lent.
    pub share: f64,
    /// Only this namespace's pods may go. The others' charges still count.
    pub namespace: Option<String>,
    pub takes_bare_pods: bool,
    pub charge: Charge,
    /// Unjudged wherever their supply is zero.
    pub skip_zero: Vec<Lent>,
}

/// The extended resources that reclaimed pods request, in the order of `Lent`.
#[derive(Clone, Debug)]
pub(crate) struct Names(pub [String; 2]);

/// What the agent does about pressure, and how soon. The flags explain each.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub policy: Policy,
    pub mode: Mode,
    pub advertises: bool,
    pub katalyst_plugin_dir: Option<PathBuf>,
    pub round: Duration,
    pub toleration: Duration,
    pub pause: Duration,
    pub retry: Duration,
    pub warm_up: Duration,
    pub rate_limit: RateLimit,
    pub max_grace: Duration,
    pub update_interval: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Off,
    DryRun,
    Enforce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charge {
    Measured,
    Requests,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RateLimit {
    pub count: usize,
    pub window: Duration,
}

impl Lent {
    pub(crate) const BOTH: [Self; 2] = [Self::Cpu, Self::Memory];
}

impl Names {
    pub(crate) fn of(&self, lent: Lent) -> &str {
        &self.0[lent as usize]
    }
}

impl Policy {
    pub(crate) fn resource(&self, lent: Lent) -> &str {
        self.names.of(lent)
    }

    /// Which of the two a resource's name stands for.
    pub(crate) fn lent(&self, resource: &str) -> Lent {
        if resource == self.resource(Lent::Cpu) { Lent::Cpu } else { Lent::Memory }
    }

    pub(super) fn rates(&self, lent: Lent) -> Rates {
        self.rates[lent as usize]
    }
}
