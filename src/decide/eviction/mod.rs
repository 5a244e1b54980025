//! Lends idle capacity to reclaimed pods on a stock kubelet, and takes it back zone by zone.
//!
//! [`Lending`] works out supply and charges from a snapshot, and the [`Planner`] puts the `pressure` policy to them.
//! The agent's task acts on the plan, or leaves that to Katalyst; `evict` shows a [`Preview`] of it.

mod lending;
pub(crate) mod pacing;
mod plan;
mod preview;
pub(crate) mod published;
pub(crate) mod reclaimed;
pub(crate) mod refusals;
mod settings;
pub(crate) mod supply;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
pub(crate) mod usage;
mod wording;

pub(crate) use lending::Lending;
pub(crate) use plan::{Plan, Planner, Terms, Victim};
pub(crate) use preview::Preview;
pub(crate) use published::SupplyUpdate;
pub(crate) use reclaimed::{Borrower, Spared};
pub(crate) use settings::{Charge, Lent, Mode, Names, Policy, RateLimit, Settings};
pub(crate) use wording::{STUCK, describe, describe_exactly, place};
