//! Runs the kubelets forward: what to move, drain, change or buy.
//!
//! A question is answered in three parts. [`packing`] and [`clearing`] look for a plan quickly, and [`exact`] tries all
//! that they pass over, as far as the [`Effort`] goes. [`steering`] then turns the plan into steps that hold whatever the
//! scheduler and the controllers do.

mod answer;
mod bounds;
mod clearing;
mod config;
mod drain;
mod effort;
mod exact;
mod ground;
mod nodes;
mod packing;
mod room;
mod script;
mod shape;
mod steering;
mod sturdy;
#[cfg(test)]
mod tests;
mod world;

pub(crate) use answer::{Move, Plan, Step, ZoneChange};
pub(crate) use config::{ConfigAnswer, NodeChange, config};
pub(crate) use drain::{Drains, drain, drain_any_one};
pub(crate) use effort::Effort;
pub(crate) use ground::{Ground, Wanted};
pub(crate) use nodes::{Like, Purchase, nodes};
pub(crate) use room::room;
pub(crate) use shape::HOLD;
