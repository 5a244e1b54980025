//! Decisions, as pure functions over the model. None has a file, a socket or a clock.

pub(crate) mod admission;
pub(crate) mod alignment;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod eviction;
pub(crate) mod explain;
pub(crate) mod fit;
pub(crate) mod fleet;
pub(crate) mod ledger;
pub(crate) mod nrt;
pub(crate) mod plan;
pub mod pressure;
pub(crate) mod rejection;
pub(crate) mod stranding;
