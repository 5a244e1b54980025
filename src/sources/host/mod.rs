//! The kernel as a source.

pub(crate) mod cgroup;
mod files;
mod free;
mod irq;
mod locality;
pub(crate) mod machine;
mod pci;
