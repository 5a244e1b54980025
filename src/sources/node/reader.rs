//! Reads a node's own sources (sysfs, the kubelet's socket and its checkpoints) into a snapshot.

use std::path::PathBuf;
use std::sync::Arc;

use crate::Error;
use crate::model::kubelet::{Manager, Resources};
use crate::model::machine::Machine;
use crate::model::snapshot::{self, Snapshot};
use crate::sources::host::machine;
use crate::sources::kubelet::{CheckpointFiles, KubeletPaths, Replies, handover};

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
    checkpoints: CheckpointFiles,
}

impl<Source: Replies> Reader<Source> {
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
            checkpoints: CheckpointFiles::default(),
        }
    }

    /// A snapshot without the kubelet's configuration and the API server's objects, which the caller adds.
    pub(crate) async fn read(&mut self, depth: Depth) -> Result<Snapshot, Error> {
        // Taken out, so that any failure makes the next reading ask again.
        let allocatable = self.allocatable.take().filter(|_| depth == Depth::Pods);
        let machine = self.read_machine(depth)?;
        let before = self.checkpoints.content();
        if let Some(paths) = &self.paths {
            self.checkpoints.refresh(paths);
        }
        let mut listed = Vec::new();
        for _ in 0..LIST_ATTEMPTS {
            listed = self.source.list().await?;
            let Some(paths) = &self.paths else { break };
            handover::catch_up(paths).await?;
            if !self.checkpoints.refresh(paths) {
                break;
            }
        }
        let checkpoints = self.checkpoints.content();
        // A damaged file hints at nothing.
        let same_devices = before.zip(checkpoints.as_ref()).is_some_and(|(before, now)| {
            before.registered_devices == now.registered_devices && !now.damaged.contains_key(&Manager::Devices)
        });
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
            checkpoints,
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
}

/// The host name in lower case, which is what a kubelet calls its Node unless told otherwise.
pub(crate) fn default_node_name() -> String {
    node_name_in_environment().unwrap_or_else(|| gethostname::gethostname().to_string_lossy().to_lowercase())
}

pub(super) fn node_name_in_environment() -> Option<String> {
    std::env::var("NODE_NAME").ok().filter(|name| !name.is_empty())
}
