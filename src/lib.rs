//! numawatch works out what is free in each NUMA zone of a Kubernetes node.
//!
//! Most people want the `numawatch` program. This library offers its scan to other programs: start at [`Scanner`].

#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, reason = "much is there for the agent alone"))]

#[cfg(target_os = "linux")]
mod agent;
mod base;
mod cli;
mod decide;
mod extender;
mod model;
mod report;
mod scanner;
mod serve;
mod sources;
#[cfg(test)]
mod testing;

pub use base::units::{CpuListError, CpuSet, NodeId};
#[doc(hidden)]
pub use cli::main;
pub use decide::pressure;
pub use model::kubelet::{MemoryBlock, PodName};
pub use model::machine::{Machine, NumaNode};
pub use model::nrt::{Counts, FingerprintMethod};
pub use scanner::{Devices, ListedContainer, ListedPod, PodResourcesSource, Resources, Scan, Scanner, Zone};
pub use sources::error::Error;
pub use sources::kubelet::KubeletClient;
