//! The program as a user runs it, with no cluster and no kubelet.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod bad_input;
mod doctor;
mod fit;
mod flags;
mod golden;
#[cfg(feature = "hwloc")]
mod hwloc;
mod pages;
mod plan;
mod program;
mod scan;
mod settings;
mod snapshots;
