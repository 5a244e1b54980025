//! Reads a node's own sources (sysfs, the kubelet's socket and its checkpoints) into a snapshot.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Error;
use crate::base::input::InputError;
use crate::model::kubelet::{Checkpoints, Resources};
use crate::model::machine::Machine;
use crate::model::snapshot::{self, Snapshot};
use crate::sources::host::machine;
use crate::sources::kubelet::{CheckpointFiles, KubeletPaths, PodResourcesSource, handover};

/// Under a burst of admissions the checkpoints never rest, and a reading that is nearly whole beats none.
const LIST_ATTEMPTS: usize = 2;

#[derive(Clone, Debug)]
pub(crate) enum MachineSource {
    Sysfs(PathBuf),
    Given(Arc<Machine>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    /// The pods, and the allocatable reply only if the device checkpoint hints at a change.
    Pods,
    Everything,
}

/// Keeps what it has parsed, so that reading an unchanged node costs little.
pub(crate) struct Reader<Source> {
    pub source: Source,
    node_name: String,
    machine_source: MachineSource,
    /// `None` reads no checkpoints.
    paths: Option<KubeletPaths>,
    machine: Option<Arc<Machine>>,
    allocatable: Option<Resources>,
    files: Option<CheckpointFiles>,
    checkpoints: Option<Arc<Checkpoints>>,
}

impl<Source: PodResourcesSource> Reader<Source> {
    pub(crate) fn new(
        node_name: String,
        machine_source: MachineSource,
        source: Source,
        paths: Option<KubeletPaths>,
    ) -> Self {
        Self {
            source,
            node_name,
            machine_source,
            paths,
            machine: None,
            allocatable: None,
            files: None,
            checkpoints: None,
        }
    }

    /// A snapshot without the kubelet's configuration and the API server's objects, which the caller adds.
    pub(crate) async fn read(&mut self, depth: Depth) -> Result<Snapshot, Error> {
        // Taken out, so that any failure makes the next reading ask again.
        let allocatable = self.allocatable.take().filter(|_| depth == Depth::Pods);
        let machine = self.read_machine(depth)?;
        let before = self.checkpoints.clone();
        let mut listed = Vec::new();
        let mut files = self.read_files()?;
        for _ in 0..LIST_ATTEMPTS {
            listed = self.source.list().await?;
            if let Some(paths) = &self.paths {
                handover::catch_up(paths).await?;
            }
            if std::mem::replace(&mut files, self.read_files()?) == files {
                break;
            }
        }
        if files != self.files {
            self.checkpoints = files.as_ref().map(CheckpointFiles::parse).transpose()?.flatten().map(Arc::new);
            self.files = files;
        }
        let same_devices =
            before.zip(self.checkpoints.as_ref()).is_some_and(|(a, b)| a.registered_devices == b.registered_devices);
        let allocatable = match allocatable.filter(|_| same_devices) {
            Some(unchanged) => unchanged,
            None => self.source.allocatable().await?,
        };
        Ok(Snapshot {
            version: snapshot::VERSION,
            node_name: self.node_name.clone(),
            taken_at: jiff::Timestamp::now(),
            machine,
            allocatable: self.allocatable.insert(allocatable).clone(),
            listed,
            checkpoints: self.checkpoints.clone(),
            ..Snapshot::default()
        })
    }

    fn read_machine(&mut self, depth: Depth) -> Result<Arc<Machine>, Error> {
        let machine = match (&self.machine_source, &self.machine) {
            (MachineSource::Given(machine), _) => machine.clone(),
            (_, Some(known)) if depth == Depth::Pods => known.clone(),
            (MachineSource::Sysfs(root), Some(known)) => Arc::new(machine::refresh(known, root)?),
            (MachineSource::Sysfs(root), None) => Arc::new(Machine::from_sysfs(root)?),
        };
        Ok(self.machine.insert(machine).clone())
    }

    /// Files that we may not read are as good as absent. Any other failure may pass, so it fails the reading.
    fn read_files(&self) -> Result<Option<CheckpointFiles>, InputError> {
        match self.paths.as_ref().map(CheckpointFiles::read).transpose() {
            Err(InputError::Unreadable { cause, .. }) if cause.kind() == ErrorKind::PermissionDenied => Ok(None),
            other => other,
        }
    }
}

/// The host name in lower case, which is what a kubelet calls its Node unless told otherwise.
pub(crate) fn default_node_name() -> String {
    node_name_in_environment().unwrap_or_else(|| gethostname::gethostname().to_string_lossy().to_lowercase())
}

pub(super) fn node_name_in_environment() -> Option<String> {
    std::env::var("NODE_NAME").ok().filter(|name| !name.is_empty())
}
