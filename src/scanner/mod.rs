//! The scan, for other programs.

mod replies;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use self::replies::Packing;
pub use self::replies::{Devices, ListedContainer, ListedPod, PodResourcesSource, Resources};
use crate::base::units::{CpuSet, NodeId};
use crate::decide::ledger::{self, Ledger, Trust};
use crate::decide::nrt::{self, Exclusion};
use crate::model::machine::Machine;
use crate::model::nrt::{Counts, FingerprintMethod, Nrt, names};
use crate::sources::kubelet::{KubeletClient, KubeletPaths};
use crate::sources::node::reader::{MachineSource, NodeReader, default_node_name};
use crate::{Error, model};

/// Reads a node's zones, as `numawatch scan` does without a cluster connection.
///
/// ```no_run
/// # async fn run() -> Result<(), numawatch::Error> {
/// let mut scanner = numawatch::Scanner::new("/var/lib/kubelet").node_name("worker-0");
/// for zone in scanner.scan(&[]).await?.zones {
///     println!("{} has {} CPUs free", zone.name, zone.resources["cpu"].available);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Scanner<Source = KubeletClient> {
    source: Source,
    paths: Option<KubeletPaths>,
    machine: MachineSource,
    node_name: String,
    options: nrt::Options,
}

/// One reading of a node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scan {
    /// The zones, in ascending order of kernel ID.
    pub zones: Vec<Zone>,
    /// The pod-set fingerprint, unless it is switched off.
    pub fingerprint: Option<String>,
    /// What was missing or contradictory in the sources, each with its remedy.
    pub warnings: Vec<String>,
    object: Nrt,
}

/// One NUMA zone of a [`Scan`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Zone {
    /// `node-0`, `node-1` and so on, without gaps.
    pub name: String,
    /// The kernel's number for it.
    pub id: NodeId,
    /// Its online CPUs.
    pub cpus: CpuSet,
    /// The figures for `cpu`, `memory`, each hugepage size and each kind of device.
    pub resources: BTreeMap<String, Counts>,
}

impl Scanner {
    /// Scans through the socket, checkpoints and `config.yaml` in the kubelet's folder, and reads the machine from `/sys`.
    pub fn new(kubelet_dir: impl Into<PathBuf>) -> Self {
        let root = kubelet_dir.into();
        Self::with_source(KubeletClient::new(KubeletPaths::under(&root).socket)).kubelet_dir(root)
    }
}

impl<Source: PodResourcesSource> Scanner<Source> {
    /// Scans through a client of your own. No file of the kubelet's is read unless you name its folder.
    pub fn with_source(source: Source) -> Self {
        let machine = MachineSource::Sysfs("/sys".into());
        Self { source, paths: None, machine, node_name: default_node_name(), options: nrt::Options::default() }
    }

    /// Where the checkpoints and `config.yaml` are.
    pub fn kubelet_dir(self, root: impl Into<PathBuf>) -> Self {
        Self { paths: Some(KubeletPaths::under(&root.into())), ..self }
    }

    /// Uses this machine instead of reading `/sys` on each scan.
    pub fn machine(self, machine: Machine) -> Self {
        Self { machine: MachineSource::Given(Arc::new(machine)), ..self }
    }

    /// The node's name. By default it is `NODE_NAME`, or else the host name.
    pub fn node_name(self, name: impl Into<String>) -> Self {
        Self { node_name: name.into(), ..self }
    }

    /// Counts only this namespace's pods as using anything. The fingerprint still covers all pods.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.options.namespace = Some(namespace.into());
        self
    }

    /// Chooses the fingerprint's method, or switches it off with `None`.
    pub fn fingerprint(mut self, method: Option<FingerprintMethod>) -> Self {
        self.options.fingerprint = method;
        self
    }

    /// Reads the node, leaving out the resources named in `exclude`.
    ///
    /// It fails, rather than call a running pod's CPUs free, when the kubelet looks as if it is still starting.
    pub async fn scan(&mut self, exclude: &[&str]) -> Result<Scan, Error> {
        let mut reader = NodeReader::new(
            self.node_name.clone(),
            self.machine.clone(),
            Packing(&mut self.source),
            self.paths.clone(),
        );
        let snapshot = reader.read_alone().await?;
        let ledger = Ledger::of(&snapshot);
        ledger::readiness(&snapshot, &ledger, Trust::ONE_READING)?;

        self.options.exclusions =
            exclude.iter().map(|name| Exclusion { node: "*".into(), resource: (*name).into() }).collect();
        let object = nrt::render(&snapshot, &ledger, &self.options).object;
        let zone = |(published, account): (&model::nrt::Zone, &ledger::Zone)| Zone {
            name: published.name.clone(),
            id: account.id,
            cpus: account.cpus.capacity.clone(),
            resources: published.resources.iter().map(|resource| (resource.name.clone(), resource.counts())).collect(),
        };
        Ok(Scan {
            zones: object.zones.iter().zip(&ledger.zones).map(zone).collect(),
            fingerprint: object.attribute(names::FINGERPRINT).map(str::to_owned),
            warnings: ledger.warnings().collect(),
            object,
        })
    }
}

impl Scan {
    /// The zone of each online CPU.
    pub fn cpu_zones(&self) -> BTreeMap<u32, &Zone> {
        self.zones.iter().flat_map(|zone| zone.cpus.iter().map(move |cpu| (cpu, zone))).collect()
    }

    /// The NodeResourceTopology object, as JSON.
    pub fn to_json(&self) -> String {
        serde_json::json!(self.object).to_string()
    }
}
