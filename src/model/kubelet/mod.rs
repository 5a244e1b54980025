//! The kubelet as data: its configuration, and what its managers offer and have handed out.

mod checkpoints;
mod config;
mod devices;
mod id_set;
mod not_ready;
mod resources;

pub(crate) use checkpoints::{Checkpoints, Manager};
pub(crate) use config::{KubeletConfig, PodLimit, ReservedMemory, Scope, TopologyPolicy};
pub(crate) use devices::{DeviceIds, DeviceIdsBuilder, OnNoNode};
pub(crate) use id_set::{IdSet, IdSetBuilder, IdTooLong};
pub(crate) use not_ready::NotReady;
pub(crate) use resources::{ListedContainer, ListedPod, Resources};
pub use resources::{MemoryBlock, PodName};
