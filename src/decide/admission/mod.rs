//! Would the kubelet admit this pod? A model of its admission, as a value: [`Kubelet`].
//!
//! The kubelet asks in this order, and its first "no" is the reason: node pressure ([`rules`]), the resource
//! managers ([`managers`]), then whether the node as a whole has room and matches the pod ([`rules`] again), and
//! has the features that it needs ([`support`]).

mod advice;
mod build;
mod cause;
mod coarse;
mod cpu;
mod devices;
mod dial;
mod dra;
mod foresight;
mod hints;
mod judge;
mod kubelet;
mod managers;
mod memory;
mod options;
mod rules;
mod search;
mod shortfall;
mod support;
mod tenants;
#[cfg(test)]
pub(crate) mod tests;
mod verdict;
mod warnings;
mod wording;

pub(crate) use advice::{Change, advise};
pub(crate) use cause::Cause;
pub(crate) use foresight::Need;
pub(crate) use judge::forecast;
pub(crate) use kubelet::Kubelet;
pub(crate) use rules::{PODS, charge, why_unschedulable};
pub(crate) use search::Budget;
pub(crate) use verdict::{Placement, Reason, Refusal, Stop, Unknown, Verdict};
pub(crate) use warnings::{unchecked, warnings};
