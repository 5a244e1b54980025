//! Lends idle capacity to reclaimed pods on a stock kubelet, and takes it back zone by zone.
//!
//! A [`Survey`] works out supply and charges from a snapshot, and [`Judges`] put the `pressure` policy to them. Both
//! are pure. The agent's task acts on them, or leaves that to Katalyst.

pub(crate) mod pacing;
mod plan;
pub(crate) mod published;
pub(crate) mod reclaimed;
mod settings;
pub(crate) mod supply;
mod survey;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
pub(crate) mod usage;
mod wording;

pub(crate) use plan::{Judges, Plan, Terms, Victim};
pub(crate) use published::SupplyUpdate;
pub(crate) use reclaimed::{Borrower, Spared};
pub(crate) use settings::{Charge, Mode, Names, Policy, Settings};
pub(crate) use survey::Survey;
pub(crate) use wording::{STUCK, describe, place};

/// The two things that are lent: CPU in millicores, and memory in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Lent {
    Cpu,
    Memory,
}

impl Lent {
    pub(crate) const BOTH: [Self; 2] = [Self::Cpu, Self::Memory];
}
