//! Which zones a pod is in, and whether it could do with fewer.

mod layout;
mod real;
mod shortage;
mod split;

use std::collections::BTreeSet;

pub(crate) use layout::{Container, Device, Layout};
pub(crate) use real::Interrupts;
pub(crate) use shortage::Shortage;
pub(crate) use split::Split;

use crate::base::units::NodeId;
use crate::decide::ledger::Holder;
use crate::model::kubelet::Resources;
use crate::model::machine::Machine;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Alignment {
    /// The zones in which the pod holds anything.
    pub zones: BTreeSet<NodeId>,
    /// No one zone has all that it holds.
    pub straddles: bool,
    /// Where its pages belong: the zones of its running containers' pinned memory or, with none, of their CPUs.
    pub home: BTreeSet<NodeId>,
}

impl Alignment {
    pub(crate) fn of(holder: &Holder, machine: &Machine) -> Self {
        let total = holder.total();
        let zones = total.nodes(machine);
        let running = holder.containers.iter().filter(|each| !each.is_init).map(|each| &each.resources);
        let running = running.chain([&holder.pod_level]);
        let blocks = running.clone().flat_map(|held| &held.memory);
        let mut home: BTreeSet<NodeId> = blocks.flat_map(|block| &block.nodes).copied().collect();
        if home.is_empty() {
            home.extend(running.flat_map(|held| held.cpus.iter()).filter_map(|cpu| machine.node_of_cpu(cpu)));
        }
        let straddles = zones.len() > 1 && !zones.iter().any(|&zone| is_local_to(zone, &total, machine));
        Self { zones, straddles, home }
    }
}

/// A device that is attached to several nodes is local to each of them. Memory on several is local to none.
fn is_local_to(node: NodeId, held: &Resources, machine: &Machine) -> bool {
    held.cpus.iter().all(|cpu| machine.node_of_cpu(cpu) == Some(node))
        && held.memory.iter().flat_map(|block| &block.nodes).all(|other| *other == node)
        && held.device_groups().all(|(_, _, nodes)| nodes.is_empty() || nodes.contains(&node))
}
