//! The kubelet as a source: its podresources socket, its managers' checkpoints and its configuration.

mod checkpoint_files;
mod checkpoints;
mod checksum;
mod client;
mod config;
mod configz;
pub(crate) mod handover;
mod listing;
mod locator;
pub(crate) mod next_start;
mod paths;
mod replay;
mod reply;
mod wire;

pub(crate) use checkpoint_files::{CheckpointFiles, Stamp};
pub use client::KubeletClient;
pub(crate) use client::Replies;
pub(crate) use config::{read_config, read_config_file};
pub(crate) use configz::{Configz, ConfigzError};
pub(crate) use locator::{ConfigLocator, ConfigzUse};
pub(crate) use paths::KubeletPaths;
pub(crate) use replay::SavedReplies;
