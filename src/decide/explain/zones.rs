//! The memory bill of each NUMA zone, and the pinned pods whose memory lies elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::bill::Draft;
use super::measured::Workloads;
use super::{Bill, Kind, Resource, host};
use crate::base::units::NodeId;
use crate::decide::alignment::Alignment;
use crate::decide::ledger::{Holder, Ledger};
use crate::model::cgroups::{Cgroups, Memory, Version, Zone};
use crate::model::kubelet::PodName;
use crate::model::snapshot::Snapshot;

/// A pod's sandbox and monitors are not pinned, and hold less than this.
const STRAY_BYTES: i128 = 4 << 20;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ZoneBill {
    pub kernel_node_id: NodeId,
    pub capacity: u64,
    pub free: u64,
    /// How busy the zone's CPUs are.
    pub nanocores: Option<u64>,
    #[serde(flatten)]
    pub bill: Bill,
}

/// A pinned pod with anonymous memory outside its zones. Cache is not judged: it lies wherever it was first read.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Misplaced {
    pub pod: String,
    pub pinned_to: BTreeSet<NodeId>,
    pub found_on: BTreeSet<NodeId>,
    pub bytes: i128,
}

pub(super) fn bills(cgroups: &Cgroups, workloads: &Workloads) -> Vec<ZoneBill> {
    let zone_bill = |(id, zone): (&NodeId, &Zone)| ZoneBill {
        kernel_node_id: *id,
        capacity: zone.total,
        free: zone.free,
        nanocores: zone.cpu.nanocores,
        bill: bill(*id, zone, cgroups, workloads),
    };
    cgroups.zones.iter().map(zone_bill).collect()
}

fn bill(id: NodeId, zone: &Zone, cgroups: &Cgroups, workloads: &Workloads) -> Bill {
    let here = |zones: &Option<BTreeMap<NodeId, Memory>>| {
        zones.as_ref().map(|zones| zones.get(&id).copied().unwrap_or_default())
    };
    let total = i128::from(zone.memory.working_set());
    let mut draft = Draft::new(Resource::Memory);
    workloads.bill(&mut draft, |used| here(&used.zones).map(|memory| memory.working_set().into()));
    let below_root =
        host::bill_services(&mut draft, cgroups, |group| here(&group.zones).map(|memory| memory.anon.into()));
    // Without the pods' share there is no telling what is the host's.
    let pods = cgroups.all_pods.as_ref().map_or(Some(Memory::default()), |all| here(&all.counters.zones));
    match (pods, cgroups.version) {
        (None, _) => {}
        (Some(pods), Version::V2) => {
            let root = here(&cgroups.root.zones).unwrap_or(zone.memory);
            draft.add(Kind::Process, host::ROOT_PROCESSES, i128::from(root.anon) - below_root);
            host::bill_files(&mut draft, root, pods);
        }
        (Some(_), Version::V1) => {
            let root = here(&cgroups.root.zones).unwrap_or(zone.memory);
            draft.add(
                Kind::Process,
                format!("{} and their tmpfs", host::ROOT_PROCESSES),
                i128::from(root.unreclaimable) - below_root,
            );
            draft.add(Kind::PageCache, "page cache, the pods' too", total - i128::from(zone.memory.unreclaimable));
        }
    }
    draft.close(total, Kind::Unexplained, "unexplained")
}

/// Largest first.
pub(super) fn misplaced(workloads: &Workloads) -> Vec<Misplaced> {
    let mut found = Vec::new();
    for pod in workloads.pods.iter().filter(|pod| !pod.pinned_to.is_empty()) {
        let outside =
            || pod.whole.zones.iter().flatten().filter(|(id, memory)| memory.anon > 0 && !pod.pinned_to.contains(id));
        let bytes = outside().map(|(_, memory)| i128::from(memory.anon)).sum();
        if bytes >= STRAY_BYTES {
            found.push(Misplaced {
                pod: pod.label.clone(),
                pinned_to: pod.pinned_to.clone(),
                found_on: outside().map(|(id, _)| *id).collect(),
                bytes,
            });
        }
    }
    found.sort_by_key(|pod| -pod.bytes);
    found
}

/// Where each pinned pod's pages belong.
pub(super) fn pinned_pods(snapshot: &Snapshot) -> BTreeMap<PodName, BTreeSet<NodeId>> {
    let home = |holder: &Holder| (holder.pod().clone(), Alignment::of(holder, &snapshot.machine).home);
    Ledger::of(snapshot).live_holders().map(home).filter(|(_, zones)| !zones.is_empty()).collect()
}
