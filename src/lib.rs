//! numawatch works out what is free in each NUMA zone of a Kubernetes node.
//!
//! Most people want the `numawatch` program. This library offers its scan to other programs: start at [`Scanner`].

mod admission;
mod agent;
mod cgroup;
mod cli;
mod cluster;
mod diagnosis;
mod dropin;
mod error;
mod eviction;
mod input;
mod kubelet;
mod ledger;
mod machine;
mod manifest;
mod nrt;
pub mod pressure;
mod reader;
mod scanner;
mod snapshot;
#[cfg(test)]
mod testing;
mod text;
mod units;
mod usage;
mod whole_file;
mod workloads;

#[doc(hidden)]
pub use cli::main;
pub use error::Error;
pub use kubelet::{
    Devices, KubeletClient, ListedContainer, ListedPod, MemoryBlock, PodName, PodResourcesSource, Resources,
};
pub use ledger::Counts;
pub use machine::{Machine, NumaNode};
pub use nrt::FingerprintMethod;
pub use scanner::{Scan, Scanner, Zone};
pub use units::{CpuListError, CpuSet, NodeId};
