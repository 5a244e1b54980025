//! The NodeResourceTopology object: its shape, and how a ledger becomes one.

pub(crate) mod fingerprint;
mod object;
mod placement;
mod pod_pattern;
mod render;
#[cfg(test)]
mod tests;

pub use fingerprint::FingerprintMethod;
pub(crate) use object::{Attribute, Nrt, Resource, Zone, names};
pub(crate) use pod_pattern::PodPattern;
pub(crate) use render::{Exclusion, MAX_ZONES, Options, Rendered, render};
