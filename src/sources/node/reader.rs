//! The one place where a snapshot is put together, from sysfs, the kubelet's socket and its checkpoints.

use std::path::PathBuf;
use std::sync::Arc;

use crate::Error;
use crate::base::input::InputError;
use crate::model::cluster::{Node, Pod};
use crate::model::kubelet::{KubeletConfig, Manager, Resources};
use crate::model::machine::Machine;
use crate::model::snapshot::{self, Snapshot};
use crate::sources::host::machine;
use crate::sources::kubelet::{CheckpointFiles, KubeletPaths, Replies, handover, read_config};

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
    /// Those, and sysfs.
    Machine,
    Everything,
}

/// The parts of a snapshot that each caller finds in its own way: asked once, or cached and watched.
pub(crate) struct Setting {
    pub kubelet_config: Option<Arc<KubeletConfig>>,
    pub node: Option<Arc<Node>>,
}

/// Keeps what it has parsed, so that reading an unchanged node costs little.
pub(crate) struct NodeReader<Source> {
    pub source: Source,
    node_name: String,
    machine_source: MachineSource,
    /// `None` reads no checkpoints.
    paths: Option<KubeletPaths>,
    machine: Option<Arc<Machine>>,
    allocatable: Option<Resources>,
    checkpoints: CheckpointFiles,
}

impl<Source: Replies> NodeReader<Source> {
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

    /// `pods` must be from before `List`: one that the API server later calls admitted may be half admitted in our reply.
    /// `setting` is run only once the kubelet has answered.
    pub(crate) async fn read<Found: Future<Output = Result<Setting, InputError>>>(
        &mut self,
        depth: Depth,
        pods: Option<Vec<Arc<Pod>>>,
        setting: impl FnOnce(&Source) -> Found,
    ) -> Result<Snapshot, Error> {
        // Taken out, so that any failure makes the next reading ask again.
        let allocatable = self.allocatable.take().filter(|_| depth < Depth::Everything);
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
        let taken_at = jiff::Timestamp::now();
        let Setting { kubelet_config, node } = setting(&self.source).await?;
        Ok(Snapshot {
            version: snapshot::VERSION,
            node_name: self.node_name.clone(),
            taken_at,
            machine,
            allocatable: self.allocatable.insert(allocatable).clone(),
            listed,
            checkpoints,
            kubelet_config,
            pods,
            node,
            ..Snapshot::default()
        })
    }

    /// With no cluster, and the configuration from the kubelet's files.
    pub(crate) async fn read_alone(&mut self) -> Result<Snapshot, Error> {
        let paths = self.paths.clone();
        let setting = async move {
            let config = paths.as_ref().map(read_config).transpose()?.flatten();
            Ok(Setting { kubelet_config: config.map(Arc::new), node: None })
        };
        self.read(Depth::Everything, None, |_| setting).await
    }

    fn read_machine(&mut self, depth: Depth) -> Result<Arc<Machine>, Error> {
        let machine = match (&self.machine_source, &self.machine) {
            (MachineSource::Given(machine), _) => machine.clone(),
            (_, Some(known)) if depth == Depth::Pods => known.clone(),
            (MachineSource::Sysfs(root), Some(known)) => machine::refresh(known, root)?,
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
