//! What one look at a node gives, wherever the node is.

use std::path::PathBuf;
use std::sync::Arc;

use crate::model::cgroups::Cgroups;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::ApiError;
use crate::sources::host::cgroup::Depth;

/// How much of a node's real use to read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Use {
    Nothing,
    Zones,
    Cgroups(Depth),
}

pub(crate) struct Reading {
    pub snapshot: Snapshot,
    pub gaps: Vec<Gap>,
}

/// A part that a reading went without.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Gap {
    #[error("going on without the cluster: {0:#}")]
    Cluster(anyhow::Error),
    #[error("{0}")]
    Configz(String),
    #[error("going on without the node's real use: {0:#}")]
    Use(anyhow::Error),
    #[error("going on without the kernel's account of the node: {0:#}")]
    Inspection(anyhow::Error),
    #[error("going on without the zones of DRA devices: {0}")]
    Dra(ApiError),
    #[error("{} has no sys/, so this machine stands in; name the right one with --sysfs", .0.display())]
    Machine(PathBuf),
}

impl Reading {
    /// `None` is a use that was not asked for.
    pub(super) fn with_use(mut self, measured: Option<anyhow::Result<Cgroups>>) -> Self {
        match measured {
            Some(Ok(cgroups)) => self.snapshot.cgroups = Some(Arc::new(cgroups)),
            Some(Err(error)) => self.gaps.push(Gap::Use(error)),
            None => {}
        }
        self
    }
}
