//! What each zone can lend: a share of what is not pinned, less what owners and the system really use of it.
//!
//! Reclaimed pods' own use stays out of it. Otherwise lending would shrink the supply, and evict the borrowers.

use std::collections::BTreeMap;

use super::Lent;
use super::usage::{Footprint, MILLIS_PER_CPU, millicores, total};
use crate::base::units::{CPU, CpuSet, MEMORY, NodeId};
use crate::decide::ledger::Zone;
use crate::model::cgroups::Cgroups;
use crate::model::nrt::Counts;
use crate::model::snapshot::Snapshot;

/// The supply in millicores or bytes. What is unknown has no entry.
pub(crate) type Figures = BTreeMap<(NodeId, Lent), u64>;

/// One zone's arithmetic for one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Offer {
    /// Allocatable, and not pinned by an owner.
    pub available: u64,
    /// Used by owners that are not pinned, and by the system beyond its reserve.
    pub shared: u64,
}

impl Offer {
    pub(crate) fn supply(self, share: f64) -> u64 {
        let millionths = (share * 1e6).round() as u64;
        scaled(self.available, millionths, 1_000_000).saturating_sub(self.shared)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Owner,
    /// An owner that is being deleted. What it holds is not lent yet, and no one is evicted for it.
    LeavingOwner,
    Borrower,
    /// It has ended or has been deleted, and its cgroup lingers. It may have been a borrower.
    Gone,
}

/// A pod on the node, or a pod's cgroup that no object accounts for.
#[derive(Debug)]
pub(super) struct Tenant {
    pub footprint: Footprint,
    pub role: Role,
    /// The reclaimed bytes that it requests, if it runs.
    pub requested: u64,
}

impl Tenant {
    /// Keeps a pod whose zones are unknown from passing for the system. An owner that is not pinned may.
    fn presumed_memory(&self, is_owner: bool) -> u64 {
        let used = if is_owner { 0 } else { self.footprint.memory_anywhere };
        self.footprint.pinned(Lent::Memory).max(self.requested).max(used)
    }
}

/// Tenants in one of the `owners` roles take from the supply. `zones` are those of a ledger that counts only them.
pub(super) fn offers(
    snapshot: &Snapshot,
    zones: &[Zone],
    cgroups: &Cgroups,
    tenants: &[Tenant],
    owners: &[Role],
) -> BTreeMap<(NodeId, Lent), Offer> {
    let cpu = cpu_offers(snapshot, zones, cgroups, tenants, owners).into_iter().flatten();
    let memory = memory_offers(snapshot, zones, cgroups, tenants, owners).into_iter().flatten();
    let cpu = cpu.map(|(zone, offer)| ((zone, Lent::Cpu), offer));
    cpu.chain(memory.map(|(zone, offer)| ((zone, Lent::Memory), offer))).collect()
}

fn memory_offers(
    snapshot: &Snapshot,
    zones: &[Zone],
    cgroups: &Cgroups,
    tenants: &[Tenant],
    owners: &[Role],
) -> Option<Vec<(NodeId, Offer)>> {
    let without_hugepages = |zone: &Zone| {
        let hugepages = zone.memory.iter().filter(|(name, _)| *name != MEMORY).map(|(_, counts)| counts.capacity);
        let counts = *zone.memory.get(MEMORY)?;
        Some((zone.id, Counts { capacity: counts.capacity.saturating_sub(total(hugepages)), ..counts }))
    };
    let mut counts: Vec<_> = zones.iter().filter_map(without_hugepages).collect();
    if !snapshot.pins_memory() {
        scale_to_node(&mut counts, snapshot.node.as_ref()?.status.allocatable.get(MEMORY)?.value());
    }
    let offer = |(zone, counts): (NodeId, Counts)| {
        let (mut by_owners, mut by_pods) = (0u64, 0u64);
        for tenant in tenants {
            let is_owner = owners.contains(&tenant.role);
            let measured = tenant.footprint.memory.as_ref().map(|zones| zones.get(&zone).copied().unwrap_or_default());
            by_pods = by_pods.saturating_add(measured.unwrap_or_else(|| tenant.presumed_memory(is_owner)));
            if is_owner && tenant.footprint.pinned_memory.is_empty() {
                by_owners = by_owners.saturating_add(measured.unwrap_or_default());
            }
        }
        // The pods' common cgroup also has the pages of a pod whose own cgroup has been removed.
        let in_common = cgroups.all_pods.as_ref().and_then(|all| all.counters.zones.as_ref()?.get(&zone));
        let by_pods = by_pods.max(in_common.map_or(0, |memory| memory.unreclaimable));
        let by_system = cgroups.zones.get(&zone)?.memory.unreclaimable.saturating_sub(by_pods);
        let shared = by_owners.saturating_add(by_system.saturating_sub(reserve(counts)));
        Some((zone, Offer { available: counts.available, shared }))
    };
    Some(counts.into_iter().filter_map(offer).collect())
}

fn cpu_offers(
    snapshot: &Snapshot,
    zones: &[Zone],
    cgroups: &Cgroups,
    tenants: &[Tenant],
    owners: &[Role],
) -> Option<Vec<(NodeId, Offer)>> {
    let in_millis = |zone: &Zone| {
        let sets = [&zone.cpus.capacity, &zone.cpus.allocatable, &zone.cpus.available];
        let [capacity, allocatable, available] = sets.map(|cpus| cpus.len() as u64 * MILLIS_PER_CPU);
        (zone.id, Counts { capacity, allocatable, available })
    };
    let mut counts: Vec<_> = zones.iter().map(in_millis).collect();
    if !snapshot.pins_cpus() {
        scale_to_node(&mut counts, snapshot.node.as_ref()?.status.allocatable.get(CPU)?.millis());
    }
    // Work that is not pinned floats over every CPU that no one has to itself.
    let unpinned = |zone: &Zone| &zone.cpus.capacity - &(&zone.cpus.allocatable - &zone.cpus.available);
    let pool = zones.iter().fold(CpuSet::default(), |pool, zone| &pool | &unpinned(zone));

    // The pods' common cgroup also has the time of a pod that has just gone, which must not pass for the system's.
    let by_system = millicores(cgroups.root.cpu)?.saturating_sub(millicores(cgroups.all_pods.as_ref()?.counters.cpu)?);
    let mut floating = vec![(by_system.saturating_sub(total(counts.iter().map(|(_, counts)| reserve(*counts)))), None)];
    for Tenant { footprint, .. } in tenants.iter().filter(|tenant| owners.contains(&tenant.role)) {
        let cpus = footprint.cpuset.as_ref().map(|own| own & &pool).filter(|cpus| !cpus.is_empty());
        floating.push((footprint.used(Lent::Cpu).saturating_sub(footprint.pinned(Lent::Cpu)), cpus));
    }

    let offer = |(zone, (id, counts)): (&Zone, (NodeId, Counts))| {
        let part_here = |(used, cpus): &(u64, Option<CpuSet>)| {
            let cpus = cpus.as_ref().unwrap_or(&pool);
            scaled(*used, (cpus & &zone.cpus.capacity).len() as u64, cpus.len() as u64)
        };
        (id, Offer { available: counts.available, shared: total(floating.iter().map(part_here)) })
    };
    Some(zones.iter().zip(counts).map(offer).collect())
}

/// With its manager off, the kubelet says only how much it reserves on the node as a whole.
fn scale_to_node(zones: &mut [(NodeId, Counts)], node_allocatable: u64) {
    let sum = total(zones.iter().map(|(_, counts)| counts.allocatable));
    for (_, counts) in zones {
        counts.allocatable = scaled(counts.allocatable, node_allocatable.min(sum), sum);
        counts.available = counts.allocatable;
    }
}

fn reserve(counts: Counts) -> u64 {
    counts.capacity.saturating_sub(counts.allocatable)
}

/// `amount × part / whole`, rounded down. The part is at most the whole.
fn scaled(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part)).checked_div(whole.into()).unwrap_or_default() as u64
}
