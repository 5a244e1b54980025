//! Where the kubelet would pin more memory than the kernel has free.

use std::collections::BTreeSet;

use super::Layout;
use crate::base::units::{MEMORY, NodeId};
use crate::decide::ledger::Ledger;
use crate::model::snapshot::Snapshot;

type Zones = BTreeSet<NodeId>;

/// The memory manager counts only the pods that it pins. Other pods and the host take from any zone, unseen.
pub(crate) struct Shortage<'a> {
    pub resource: &'a str,
    pub zones: Zones,
    pub promised: u64,
    pub free: u64,
}

impl<'a> Shortage<'a> {
    pub(crate) fn all(snapshot: &Snapshot, ledger: &'a Ledger) -> Vec<Self> {
        let mut found = Vec::new();
        for zones in groups(ledger) {
            let members = ledger.zones.iter().filter(|zone| zones.contains(&zone.id));
            for resource in members.clone().flat_map(|zone| zone.memory.keys()).collect::<BTreeSet<_>>() {
                let counts = members.clone().filter_map(|zone| Some((zone.id, zone.memory.get(resource)?.available)));
                let free = counts.clone().map(|(zone, _)| snapshot.locality.as_ref()?.really_free(resource, zone));
                let Some(free) = free.collect::<Option<Vec<_>>>().map(sum) else { continue };
                let free = free.saturating_sub(untouched(snapshot, ledger, resource, &zones));
                let promised = sum(counts.map(|(_, available)| available));
                found.extend((free < promised).then(|| Self { resource, zones: zones.clone(), promised, free }));
            }
        }
        found
    }
}

/// Zones that a block spans go together: the kubelet books the lowest first, and the kernel takes the nearest.
fn groups(ledger: &Ledger) -> Vec<Zones> {
    let mut groups: Vec<Zones> = ledger.zones.iter().map(|zone| [zone.id].into()).collect();
    for block in ledger.live_holders().flat_map(|holder| holder.total().memory) {
        let joined = groups.extract_if(.., |group| !group.is_disjoint(&block.nodes)).flatten().collect();
        groups.push(joined);
    }
    groups.sort();
    groups
}

/// Hugepages that pods were granted here and have surely yet to use. The kernel still calls those free.
fn untouched(snapshot: &Snapshot, ledger: &Ledger, resource: &str, zones: &Zones) -> u64 {
    sum(Layout::all(snapshot, ledger).filter(|_| resource != MEMORY).filter_map(|layout| {
        let used = snapshot.locality.as_ref()?.pod_hugepages.get(layout.holder.uid()?)?.get(resource)?;
        let blocks = layout.containers.iter().flat_map(|container| container.memory);
        let here = blocks.filter(|block| block.resource == resource && block.nodes.is_subset(zones));
        Some(sum(here.map(|block| block.bytes)).saturating_sub(*used))
    }))
}

fn sum(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}
