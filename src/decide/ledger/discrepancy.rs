//! Disagreements between sources, and gaps in them, as values that logs and commands can all show.

use std::collections::BTreeSet;

use super::Zone;
use super::devices::Devices;
use crate::base::text;
use crate::base::units::{CpuSet, NodeId};
use crate::model::kubelet::Resources;
use crate::model::nrt::MAX_ZONES;
use crate::model::snapshot::Snapshot;

/// Something that makes the figures less than they could be. None stops a publication.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Discrepancy {
    #[error("the kubelet's checkpoints cannot be read, so what init containers hold is not known exactly")]
    NoCheckpoints,
    #[error(
        "{0}; going on without it, so what init containers hold is not known exactly, and as much as they may hold is shown as taken"
    )]
    DamagedCheckpoint(String),
    #[error("the API server's pods are unknown, so finished and half-admitted pods count as the kubelet lists them")]
    NoApiPods,
    #[error(
        "the kubelet's configuration was not found, so its topology policy is unknown and the scheduler will not filter this node"
    )]
    NoKubeletConfig,
    #[error(
        "the kubelet's configuration was not found, so its topology scope is unknown and the scheduler will assume `container`"
    )]
    NoScope,
    #[error("the kubelet offers CPUs {0}, which are offline or on no NUMA node; they are left out")]
    UnknownCpus(CpuSet),
    #[error("the kubelet offers {resource} on NUMA node {node}, which this machine lacks; that part is left out")]
    UnknownNode { resource: String, node: NodeId },
    #[error("a pod holds {0:?}, a kind of memory that no zone has; it is not counted")]
    UnknownMemory(String),
    #[error(
        "the kubelet offers {} of {resource} on NUMA node {node}, which has only {}; the smaller figure is used",
        text::bytes(*offered), text::bytes(*capacity)
    )]
    Shrunk { resource: String, node: NodeId, offered: u64, capacity: u64 },
    #[error(
        "this machine has {0} NUMA nodes and the scheduler takes at most {MAX_ZONES}; only the first {MAX_ZONES} are published"
    )]
    TooManyZones(usize),
    #[error("{0}")]
    UnknownKubelet(String),
}

impl Discrepancy {
    pub(crate) fn fix(&self) -> &'static str {
        match self {
            Self::NoCheckpoints => "Point --kubelet-dir at the kubelet's folder, and run as root",
            Self::DamagedCheckpoint(_) => "The kubelet writes it anew with the next pod that it admits",
            Self::NoApiPods => "Pass --kubeconfig, with the right to list and watch pods",
            Self::NoKubeletConfig => "Pass --kubelet-config, or grant `get` on nodes/configz",
            Self::NoScope => "Pass --topology-manager-scope or --kubelet-config, or grant `get` on nodes/configz",
            Self::UnknownCpus(_) => "Check --sysfs, and run `numawatch doctor` before the kubelet restarts",
            Self::UnknownNode { .. } => "Check --sysfs, and the topology that the device plugin reports",
            Self::UnknownMemory(_) => "Check --sysfs, or the snapshot",
            Self::Shrunk { .. } => "Run `numawatch doctor` before the kubelet restarts",
            Self::TooManyZones(_) => "If the first zones are not enough, merge zones in the firmware",
            Self::UnknownKubelet(_) => "Use a numawatch that was made for this Kubernetes",
        }
    }

    pub(crate) fn with_fix(&self) -> String {
        text::with_fix(self, Some(self.fix()))
    }
}

pub(super) fn examine(
    snapshot: &Snapshot,
    zones: &[Zone],
    held: &Resources,
    devices: &Devices,
) -> BTreeSet<Discrepancy> {
    let unknown_cpus = zones.iter().fold(snapshot.allocatable.cpus.clone(), |rest, zone| &rest - &zone.cpus.capacity);
    let mut findings: BTreeSet<Discrepancy> = [
        snapshot.checkpoints.is_none().then_some(Discrepancy::NoCheckpoints),
        snapshot.pods.is_none().then_some(Discrepancy::NoApiPods),
        match snapshot.kubelet_config.as_deref() {
            Some(config) if config.has_policy_and_scope() => None,
            Some(config) if config.topology_manager_policy.is_some() => Some(Discrepancy::NoScope),
            _ => Some(Discrepancy::NoKubeletConfig),
        },
        (!unknown_cpus.is_empty()).then_some(Discrepancy::UnknownCpus(unknown_cpus)),
        (zones.len() > MAX_ZONES).then_some(Discrepancy::TooManyZones(zones.len())),
        snapshot.rules().caveat().map(Discrepancy::UnknownKubelet),
    ]
    .into_iter()
    .flatten()
    .collect();

    let damaged = snapshot.checkpoints.iter().flat_map(|checkpoints| checkpoints.damaged.values());
    findings.extend(damaged.cloned().map(Discrepancy::DamagedCheckpoint));
    let devices = devices.iter().flat_map(|(name, places)| places.keys().flatten().map(move |nodes| (name, nodes)));
    for (resource, nodes) in
        devices.chain(snapshot.allocatable.memory.iter().map(|block| (&block.resource, &block.nodes)))
    {
        let unknown = nodes.iter().filter(|node| !snapshot.machine.nodes.contains_key(node));
        findings.extend(unknown.map(|&node| Discrepancy::UnknownNode { resource: resource.clone(), node }));
    }
    let unknown =
        held.memory.iter().filter(|block| !zones.iter().any(|zone| zone.memory.contains_key(&block.resource)));
    findings.extend(unknown.map(|block| Discrepancy::UnknownMemory(block.resource.clone())));
    for block in &snapshot.allocatable.memory {
        for zone in zones.iter().filter(|zone| block.nodes.contains(&zone.id)) {
            if let Some(counts) = zone.memory.get(&block.resource).filter(|counts| counts.capacity < block.bytes) {
                let resource = block.resource.clone();
                findings.insert(Discrepancy::Shrunk {
                    resource,
                    node: zone.id,
                    offered: block.bytes,
                    capacity: counts.capacity,
                });
            }
        }
    }
    findings
}
