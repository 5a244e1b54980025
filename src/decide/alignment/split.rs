//! Whether what a pod was granted lies in more zones than it needs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::layout::{Container, Device, Layout};
use crate::base::units::{CPU, NodeId};
use crate::decide::ledger::Ledger;
use crate::model::dra::DraDevice;
use crate::model::kubelet::Scope;
use crate::model::snapshot::Snapshot;

type Zones = BTreeSet<NodeId>;

/// Containers that belong together, and do not lie together.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Split<'a> {
    /// One, or under pod scope all that hold something.
    pub containers: Vec<&'a str>,
    /// As few zones as would do, chosen for having the CPUs and most of the rest.
    pub home: Zones,
    /// The resources that lie elsewhere, and where.
    pub apart: BTreeMap<String, Zones>,
}

/// A CPU, a block of memory or a device.
struct Piece<'a> {
    resource: &'a str,
    amount: u64,
    /// It is served by any one of these. A block over several zones is a piece for each.
    zones: Zones,
    is_cpu: bool,
}

impl<'a> Layout<'a> {
    /// Under container scope the kubelet means to put a pod's containers wherever each fits.
    pub(crate) fn splits(&self, snapshot: &Snapshot, ledger: &Ledger) -> Vec<Split<'a>> {
        let holding: Vec<&Container<'a>> = self.containers.iter().filter(|each| each.holds_something()).collect();
        if holding.is_empty() {
            return Vec::new();
        }
        let is_pod_scope = snapshot.rules().scope == Some(Scope::Pod);
        // A pod is placed by its peak, which may be an init container's.
        let peak = self
            .holder
            .object
            .as_ref()
            .filter(|_| is_pod_scope)
            .map(|pod| pod.spec.peak(|each| &each.resources.requests));
        let split = |together: &[&Container<'a>]| {
            let pieces: Vec<Piece<'_>> = together.iter().flat_map(|container| pieces(container, snapshot)).collect();
            let mut amounts = BTreeMap::<&str, u64>::new();
            for piece in &pieces {
                let amount = amounts.entry(piece.resource).or_default();
                *amount = amount.saturating_add(piece.amount);
            }
            let width = |(&resource, &held): (&&str, &u64)| {
                let amount = held.max(peak.as_ref().and_then(|peak| peak.get(resource)).map_or(0, |each| each.value()));
                let own = pieces.iter().filter(|piece| piece.resource == resource);
                fewest(capacities(resource, snapshot, ledger), amount).unwrap_or_else(|| span(own).len())
            };
            let home = home(&pieces, amounts.iter().map(width).max()?);
            let mut apart = BTreeMap::<String, Zones>::new();
            for piece in pieces.iter().filter(|piece| piece.zones.is_disjoint(&home)) {
                apart.entry(piece.resource.to_owned()).or_default().extend(&piece.zones);
            }
            (!apart.is_empty()).then(|| Split {
                containers: together.iter().map(|each| each.name).collect(),
                home,
                apart,
            })
        };
        holding.chunks(if is_pod_scope { holding.len() } else { 1 }).filter_map(split).collect()
    }
}

/// The kubelet does not align DRA devices, so they matter only beside CPUs that cannot move to them.
fn pieces<'a>(container: &'a Container<'_>, snapshot: &Snapshot) -> Vec<Piece<'a>> {
    let piece = |resource, amount, zone| Piece { resource, amount, zones: [zone].into(), is_cpu: resource == CPU };
    let mut pieces: Vec<Piece<'_>> =
        container.cpus.iter().filter_map(|cpu| Some(piece(CPU, 1, snapshot.machine.node_of_cpu(cpu)?))).collect();
    for block in container.memory.iter().filter(|block| block.bytes > 0) {
        let amounts = std::iter::once(block.bytes).chain(std::iter::repeat(0));
        pieces.extend(block.nodes.iter().zip(amounts).map(|(zone, amount)| piece(&block.resource, amount, *zone)));
    }
    let counts_dra = container.has_own_cpus() && !container.has_unread_claims;
    let counts = |device: &&Device| !device.numa_nodes.is_empty() && (!device.dra || counts_dra);
    pieces.extend(container.devices.iter().filter(counts).map(|device| Piece {
        resource: &device.resource,
        amount: device.count,
        zones: device.numa_nodes.clone(),
        is_cpu: device.is_cpu(),
    }));
    pieces
}

/// What each zone would grant if no pod ran.
fn capacities(resource: &str, snapshot: &Snapshot, ledger: &Ledger) -> Vec<u64> {
    let of_driver = snapshot.dra.iter().flat_map(|dra| &dra.devices).filter(|device| device.id.driver == resource);
    // Partitions overlap, so what counts is the wholes that they are cut from.
    let mut wholes = BTreeMap::new();
    for DraDevice { id, counter_sets, .. } in of_driver {
        let zones = Device::claimed(id, snapshot).numa_nodes;
        let names = counter_sets.iter().chain(counter_sets.is_empty().then_some(&id.device));
        wholes.extend(names.map(|name| ((&id.pool, name), zones.clone())));
    }
    let capacity = |zone: &crate::decide::ledger::Zone| match zone.counts().find(|(name, _)| *name == resource) {
        Some((_, counts)) => counts.allocatable,
        None => wholes.values().filter(|zones| zones.contains(&zone.id)).count() as u64,
    };
    ledger.zones.iter().map(capacity).collect()
}

/// How few of these hold the amount. `None` if all together do not.
pub(super) fn fewest(mut capacities: Vec<u64>, amount: u64) -> Option<usize> {
    capacities.sort_unstable_by_key(|capacity| Reverse(*capacity));
    let mut sum = 0u64;
    let is_enough = |capacity| {
        sum = sum.saturating_add(capacity);
        sum >= amount
    };
    capacities.into_iter().position(is_enough).map(|last| last + 1)
}

fn span<'a>(pieces: impl Iterator<Item = &'a Piece<'a>>) -> Zones {
    pieces.flat_map(|piece| &piece.zones).copied().collect()
}

/// Takes the zones one by one: first for having CPUs, then for serving the most resources, then the most pieces.
fn home(pieces: &[Piece<'_>], width: usize) -> Zones {
    let mut home = Zones::new();
    for _ in 0..width {
        let homeless = pieces.iter().filter(|piece| piece.zones.is_disjoint(&home));
        let merit = |zone: &NodeId| {
            let served = homeless.clone().filter(|piece| piece.zones.contains(zone));
            let resources: BTreeSet<&str> = served.clone().map(|piece| piece.resource).collect();
            (served.clone().any(|piece| piece.is_cpu), resources.len(), served.count(), Reverse(*zone))
        };
        let best = span(homeless.clone()).into_iter().max_by_key(merit);
        home.extend(best);
    }
    home
}
