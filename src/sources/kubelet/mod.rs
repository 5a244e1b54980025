//! The kubelet as a source: its podresources socket, its managers' checkpoints and its configuration.

mod checkpoints;
mod client;
mod config;
mod configz;
pub(crate) mod handover;
mod listing;
mod locator;
mod paths;
mod replay;
mod wire;

pub(crate) use checkpoints::CheckpointFiles;
pub(crate) use client::KubeletError;
pub use client::{KubeletClient, PodResourcesSource};
pub(crate) use config::read_config;
pub(crate) use configz::{Configz, ConfigzError};
pub(crate) use locator::{ConfigLocator, ConfigzUse};
pub(crate) use paths::KubeletPaths;
pub(crate) use replay::SavedReplies;
