//! The kubelet as a source: its podresources socket, its managers' checkpoints and its configuration.

mod checkpoints;
mod client;
mod config;
mod configz;
mod listing;
mod locator;
mod paths;
mod replay;
mod resources;
mod wire;

pub(crate) use checkpoints::{CheckpointFiles, Checkpoints};
pub(crate) use client::KubeletError;
pub use client::{KubeletClient, PodResourcesSource};
pub(crate) use config::{KubeletConfig, Scope, TopologyPolicy};
pub(crate) use configz::Configz;
pub(crate) use locator::{ConfigLocator, ConfigzUse};
pub(crate) use paths::KubeletPaths;
pub(crate) use replay::SavedReplies;
pub use resources::{Devices, ListedContainer, ListedPod, MemoryBlock, PodName, Resources};
