//! Plain data: what the sources read, and what the decisions take.

pub(crate) mod candidate;
pub(crate) mod cgroups;
pub(crate) mod cluster;
pub(crate) mod cluster_snapshot;
pub(crate) mod dra;
pub(crate) mod kubelet;
pub(crate) mod locality;
pub(crate) mod machine;
pub(crate) mod managers;
pub(crate) mod next_start;
pub(crate) mod nrt;
pub(crate) mod rules;
pub(crate) mod snapshot;
pub(crate) mod zone;
