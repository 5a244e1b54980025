//! The kubelet as data: its configuration, and what its managers offer and have handed out.

mod checkpoints;
mod config;
mod not_ready;
mod resources;

pub(crate) use checkpoints::{Checkpoints, Manager};
pub(crate) use config::{KubeletConfig, Scope, TopologyPolicy};
pub(crate) use not_ready::NotReady;
pub use resources::{Devices, ListedContainer, ListedPod, MemoryBlock, PodName, Resources};
