//! How a ledger becomes a NodeResourceTopology object.

pub(crate) mod fingerprint;
mod placement;
mod pod_pattern;
mod pod_search;
mod render;
#[cfg(test)]
mod tests;

pub(crate) use pod_pattern::PodPattern;
pub(crate) use pod_search::{PodSearch, PodSet};
pub(crate) use render::{Exclusion, Options, Rendered, render};
