//! The small value types that every room shares.

mod cpuset;
mod duration;
mod quantity;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use cpuset::{CpuListError, CpuSet};
pub(crate) use duration::{format_duration, parse_duration};
pub(crate) use quantity::{Quantity, ResourceList};

use super::text;

/// A NUMA node's number as the kernel and the kubelet know it.
///
/// These can be sparse (0, 8, 250), so one is never a position in a list, nor part of a zone's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NodeId(pub u32);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) const CPU: &str = "cpu";
pub(crate) const MEMORY: &str = "memory";

/// Whether the memory manager, rather than the CPU or device manager, hands this resource out.
pub(crate) fn is_memory(resource: &str) -> bool {
    resource == MEMORY || resource.starts_with("hugepages-")
}

/// An amount of a resource: bytes for memory and hugepages, a count for the rest.
pub(crate) fn amount(resource: &str, count: u64) -> String {
    if is_memory(resource) { text::bytes(count) } else { count.to_string() }
}

/// Whether this is a device or another resource that Kubernetes itself does not define.
pub(crate) fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

/// The kubelet's name for pages of this size, such as `hugepages-2Mi`.
pub(crate) fn hugepages_name(page_bytes: u64) -> String {
    format!("hugepages-{}", Quantity::whole(page_bytes).binary())
}
