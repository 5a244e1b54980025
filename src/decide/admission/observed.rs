//! A node's state from its snapshot and ledger.

use std::collections::{BTreeMap, BTreeSet};

use super::cpu::CpuLayout;
use super::devices::DeviceStock;
use super::mask::Mask;
use super::memory::{Block, Bytes, MemoryStock, MemoryZone};
use super::node::{Holding, NodeState};
use crate::base::units::{CPU, CpuSet, MEMORY, NodeId, Quantity, ResourceList, hugepages_name, is_memory};
use crate::decide::ledger::{Ledger, Zone};
use crate::model::kubelet::{Checkpoints, KubeletConfig, MemoryBlock, Resources};
use crate::model::machine::NumaNode;
use crate::model::snapshot::Snapshot;

impl NodeState {
    pub(crate) fn observed(snapshot: &Snapshot, ledger: &Ledger) -> Self {
        let config = snapshot.kubelet_config.clone().unwrap_or_default();
        let ids = ledger.zones.iter().map(|zone| zone.id);
        let mut node =
            Self::new(&snapshot.node_name, ids, config.topology_manager_policy, config.topology_manager_scope);
        if snapshot.kubelet_config.is_none() {
            node.cannot_predict(|_| true, "the kubelet's topology policy is not known; pass --kubelet-config");
        }
        let ids = node.zones.clone();
        let distance =
            |from: usize, to: usize| snapshot.machine.nodes.get(&ids[from])?.distances.get(&ids[to]).copied();
        node.set_topology_options(&config.topology_manager_policy_options, distance);

        let zones = &ledger.zones[..ids.len()];
        let mut held = Resources::default();
        ledger.live_holders().for_each(|holder| held.absorb(&holder.total()));
        if snapshot.pins_cpus() {
            node.observe_cpus(snapshot, zones, &config);
        }
        if snapshot.pins_memory() {
            node.observe_memory(snapshot, ledger, &held);
        }
        node.observe_devices(snapshot, &held);
        node.observe_holdings(snapshot, ledger);
        node.observe_room(snapshot, ledger, &config);
        if snapshot.checkpoints.is_none() {
            node.unchecked
                .push("what other pods' init containers hold, as the kubelet's checkpoints were not read".into());
        }
        node
    }

    fn observe_cpus(&mut self, snapshot: &Snapshot, zones: &[Zone], config: &KubeletConfig) {
        let machine = &snapshot.machine;
        let online: CpuSet = zones.iter().flat_map(|zone| zone.cpus.capacity.iter()).collect();
        let covers_all = |units: Vec<&CpuSet>| online.is_subset(&units.into_iter().flat_map(CpuSet::iter).collect());
        if !covers_all(machine.cores.iter().collect()) || !covers_all(machine.sockets.values().collect()) {
            self.cannot_predict(|resource| resource == CPU, "the machine's cores and sockets are not known");
        }
        let reserved_cores = machine.cores.iter().filter(|core| !core.is_subset(&snapshot.allocatable.cpus));
        let whole_cores_only = self.set_cpu_options(&config.cpu_manager_policy_options);
        self.cpus = Some(CpuLayout {
            zones: zones.iter().map(|zone| zone.cpus.capacity.clone()).collect(),
            sockets: machine.sockets.values().cloned().collect(),
            cores: machine.cores.clone(),
            whole_cores_outside: whole_cores_only.then(|| reserved_cores.flat_map(CpuSet::iter).collect()),
        });
        self.stock.cpus.free = zones.iter().flat_map(|zone| zone.cpus.available.iter()).collect();
        self.knows_cpu_numbers = true;
    }

    fn observe_memory(&mut self, snapshot: &Snapshot, ledger: &Ledger, held: &Resources) {
        let zone = |zone: &Zone| MemoryZone {
            allocatable: zone.memory.iter().map(|(name, counts)| (name.clone(), counts.allocatable)).collect(),
            held: zone
                .memory
                .iter()
                .map(|(name, counts)| (name.clone(), counts.allocatable - counts.available))
                .collect(),
            ..MemoryZone::default()
        };
        let mut stock =
            MemoryStock { zones: ledger.zones.iter().take(self.zones.len()).map(zone).collect(), reusable: Vec::new() };
        let live = self.blocks(&held.memory);
        match snapshot
            .checkpoints
            .as_deref()
            .and_then(|checkpoints| Some((checkpoints, self.dead_blocks(checkpoints, ledger, &live)?)))
        {
            Some((checkpoints, dead)) => self.replay(&mut stock, checkpoints, &live, &dead),
            None => stock.count_blocks(&live),
        }
        self.stock.memory = Some(stock);

        let tables = |node: &NumaNode| node.hugepages.keys().map(|size| hugepages_name(*size)).collect::<BTreeSet<_>>();
        let everywhere = snapshot.machine.nodes.values().map(tables).reduce(|all, one| &all & &one).unwrap_or_default();
        self.cannot_predict(
            move |resource| is_memory(resource) && resource != MEMORY && !everywhere.contains(resource),
            "it asks for a hugepage size that some zone does not support, which crashes the kubelet's memory manager",
        );
    }

    /// The widest first, since a block on one zone can follow a wider one there, and never the reverse.
    fn blocks<'a>(&self, blocks: impl IntoIterator<Item = &'a MemoryBlock>) -> Vec<Block> {
        let block = |block: &MemoryBlock| Block {
            resource: block.resource.clone(),
            zones: self.mask(&block.nodes),
            bytes: block.bytes,
        };
        let mut blocks: Vec<_> = blocks.into_iter().map(block).collect();
        blocks.sort_by_cached_key(|block| (std::cmp::Reverse(block.zones.len()), block.clone()));
        blocks
    }

    /// The checkpoint's blocks of dead pods, if it has tallies and the rest of it is what the ledger counts.
    fn dead_blocks(&self, checkpoints: &Checkpoints, ledger: &Ledger, live: &[Block]) -> Option<Vec<Block>> {
        let live_uids: BTreeSet<_> = ledger.live_holders().filter_map(|holder| holder.uid()).collect();
        let blocks = |is_live: bool| {
            let pods = checkpoints.pods.iter().filter(|(uid, _)| live_uids.contains(uid.as_str()) == is_live);
            self.blocks(pods.flat_map(|(_, containers)| containers.values()).flat_map(|held| &held.memory))
        };
        (!checkpoints.memory_held.is_empty() && blocks(true) == live).then(|| blocks(false))
    }

    /// Frees dead pods' blocks from the memory manager's own tallies, as it will before the next pod.
    ///
    /// Once blocks of different widths have shared a zone, its tallies and groups no longer follow from the live blocks.
    fn replay(&mut self, stock: &mut MemoryStock, checkpoints: &Checkpoints, live: &[Block], dead: &[Block]) {
        stock.count_blocks(dead);
        stock.count_blocks(live);
        for (zone, id) in stock.zones.iter_mut().zip(&self.zones) {
            zone.held = checkpoints.memory_held.get(id).cloned().unwrap_or_default();
            if let Some(group) = checkpoints.memory_groups.get(id).filter(|_| zone.blocks > 0) {
                zone.group = self.mask(group);
            }
        }
        let mut in_reverse = stock.clone();
        dead.iter().for_each(|block| stock.release(block));
        dead.iter().rev().for_each(|block| in_reverse.release(block));
        if *stock != in_reverse {
            self.cannot_predict(
                is_memory,
                "it depends on the order in which the kubelet frees the memory of pods that have gone",
            );
        }
    }

    fn observe_devices(&mut self, snapshot: &Snapshot, held: &Resources) {
        let offered = &snapshot.allocatable;
        let status = snapshot.node.as_ref().map(|node| &node.status);
        let registered = snapshot.checkpoints.as_ref().map(|checkpoints| &checkpoints.registered_devices);
        let names =
            offered.devices.keys().chain(held.devices.keys()).chain(registered.into_iter().flat_map(BTreeMap::keys));
        let stock_of = |name: &String| {
            let mut healthy: BTreeMap<String, BTreeSet<NodeId>> =
                offered.devices.get(name).cloned().unwrap_or_default();
            // The allocatable reply leaves out a device whose topology has no nodes.
            let is_current = |ids: &&BTreeSet<String>| {
                status.is_none_or(|status| count(&status.allocatable, name) == ids.len() as u64)
            };
            for id in registered.and_then(|registered| registered.get(name)).filter(is_current).into_iter().flatten() {
                healthy.entry(id.clone()).or_default();
            }
            let in_use = held.devices.get(name).cloned().unwrap_or_default();
            let mut stock =
                DeviceStock { healthy: healthy.len() as u64, held: in_use.len() as u64, ..DeviceStock::default() };
            let known: BTreeMap<_, _> = in_use.iter().chain(&healthy).collect();
            for (id, nodes) in &known {
                let has_topology =
                    !nodes.is_empty() || offered.devices_on_no_node.contains(&(name.clone(), (*id).clone()));
                let place = has_topology.then(|| self.mask(*nodes));
                *stock.known.entry(place).or_default() += 1;
                if !in_use.contains_key(*id) {
                    *stock.free.entry(place).or_default() += 1;
                }
            }
            stock.hidden = status.map_or(0, |status| count(&status.capacity, name).saturating_sub(known.len() as u64));
            (name.clone(), stock)
        };
        self.set_devices(names.map(stock_of).collect());
    }

    fn observe_holdings(&mut self, snapshot: &Snapshot, ledger: &Ledger) {
        let mut holdings = Vec::new();
        for holder in ledger.live_holders() {
            let total = holder.total();
            let pod =
                if holder.pod().namespace == "default" { holder.pod().name.clone() } else { holder.pod().to_string() };
            let mut hold = |resource: &str, zones: Mask, amount| {
                holdings.push(Holding { pod: pod.clone(), resource: resource.into(), zones, amount })
            };
            total.cpus.iter().for_each(|cpu| hold(CPU, self.mask(&snapshot.machine.node_of_cpu(cpu)), 1));
            total.memory.iter().for_each(|block| hold(&block.resource, self.mask(&block.nodes), block.bytes));
            total.each_device().for_each(|(name, _, nodes)| hold(name, self.mask(nodes), 1));
        }
        self.holdings = holdings;
        self.has_claims = snapshot.listed.iter().flat_map(|pod| &pod.containers).any(|each| !each.claims.is_empty());
    }

    fn observe_room(&mut self, snapshot: &Snapshot, ledger: &Ledger, config: &KubeletConfig) {
        self.object = snapshot.node.clone();
        self.room.allocatable = match &snapshot.node {
            Some(node) => node.status.allocatable.clone(),
            None => {
                self.unchecked
                    .push("the Node's allocatable, labels and taints, as there was no API server to ask".into());
                most_allocatable(ledger, config)
            }
        };
        if let Some(pods) = &snapshot.pods {
            pods.iter().filter(|pod| !pod.is_finished()).for_each(|pod| self.room.add(&pod.spec));
            return;
        }
        self.unchecked.push("what other pods request beyond their exclusive CPUs and pinned memory".into());
        for holding in ledger.live_holders().flat_map(|holder| &holder.containers).filter(|holding| !holding.is_init) {
            let memory = holding.resources.memory.iter().map(|block| (block.resource.as_str(), block.bytes));
            for (name, amount) in memory.chain([(CPU, holding.resources.cpus.len() as u64)]) {
                *self.room.requested.entry(name.into()).or_default() += Quantity::whole(amount);
            }
        }
    }
}

fn count(list: &ResourceList, resource: &str) -> u64 {
    list.get(resource).map_or(0, |amount| amount.value())
}

/// The Node's allocatable can be no more than this.
fn most_allocatable(ledger: &Ledger, config: &KubeletConfig) -> ResourceList {
    let mut amounts = Bytes::new();
    for zone in &ledger.zones {
        let cpus = (&zone.cpus.capacity - &config.reserved_system_cpus).len() as u64;
        for (name, amount) in
            zone.memory.iter().map(|(name, counts)| (name.as_str(), counts.allocatable)).chain([(CPU, cpus)])
        {
            let sum = amounts.entry(name.into()).or_default();
            *sum = sum.saturating_add(amount);
        }
    }
    amounts.into_iter().map(|(name, amount)| (name, Quantity::whole(amount))).collect()
}
