//! What the kubelet promises and the machine cannot give, and what it used to offer and no longer does.

use std::collections::{BTreeMap, BTreeSet};

use super::Finding;
use super::alignment::numa;
use crate::base::text::{self, some_of};
use crate::base::units::{MEMORY, is_extended};
use crate::decide::alignment::Shortage;
use crate::decide::ledger::Ledger;
use crate::model::cluster::Node;
use crate::model::kubelet::IdSet;
use crate::model::locality::Locality;
use crate::model::snapshot::Snapshot;

/// Our own agent, or Katalyst's, sets these, and lowers them to zero at will.
const LENT: &str = "resource.katalyst.kubewharf.io/";
const MEND_DEVICES: &str = "Read the log of that device plugin, and mend the device or restart the plugin";

pub(super) fn diagnose(snapshot: &Snapshot, ledger: &Ledger) -> Vec<Finding> {
    let mut findings = Vec::new();
    match &snapshot.locality {
        Some(locality) if locality.really_free.is_empty() => findings.extend(unread_memory(snapshot)),
        Some(_) if snapshot.pins_memory() => {
            findings.extend(Shortage::all(snapshot, ledger).iter().filter_map(|short| short_zones(short, ledger)));
        }
        Some(locality) => findings.extend(short_node(snapshot, locality)),
        None => {}
    }
    findings.extend(snapshot.node.iter().flat_map(|node| lost_devices(node)));
    findings.extend(withdrawn(snapshot, ledger));
    findings
}

/// A machine that was saved apart from any cluster has no present use, and a kernel without NUMA no zones to ask.
fn unread_memory(snapshot: &Snapshot) -> Option<Finding> {
    let is_readable = snapshot.node.is_some() && snapshot.machine.nodes.values().any(|zone| zone.memory.is_some());
    let fix = "Run this on the node or through its agent, with the host's /sys at --sysfs";
    is_readable.then(|| Finding::not_checked("memory", "how much memory and hugepages are really free", fix))
}

fn short_zones(Shortage { resource, zones, promised, free }: &Shortage<'_>, ledger: &Ledger) -> Option<Finding> {
    let [would, real] = [*promised, *free].map(text::bytes);
    let gap =
        format!("the kubelet would grant {would} of {resource} on {}, where only {real} is really free", numa(zones));
    if *resource != MEMORY {
        let message =
            format!("{gap}, so a pod that it admits can fail to map its pages. {}", suspects(ledger, resource));
        let fix = "Make each pod with hugepages Guaranteed. The kubelet can reserve none for the host, so free those";
        return Some(Finding::problem("hugepages", message, fix));
    }
    // Any pod that is not pinned makes a gap in plain memory, so only a wide one is news.
    let fix = "`numawatch explain` shows who uses it. Move those pods, or make them Guaranteed";
    let message = format!("{gap}, so a pod that it pins there can be OOM-killed");
    (*free < promised / 2).then(|| Finding::warning("memory", message, fix))
}

fn suspects(ledger: &Ledger, resource: &str) -> String {
    let unpinned = ledger.live_holders().filter(|holder| holder.total().memory.is_empty());
    let asking =
        unpinned.filter(|holder| holder.object.as_ref().is_some_and(|pod| pod.spec.requests().contains_key(resource)));
    match some_of(asking.map(|holder| holder.pod())) {
        pods if pods.is_empty() => "It counts no page of the host's, or of a pod that is not Guaranteed".to_owned(),
        pods => format!("It does not count these pods, which are not pinned: {pods}"),
    }
}

/// With the memory manager off the kubelet promises the node's hugepages as a whole.
fn short_node(snapshot: &Snapshot, locality: &Locality) -> Vec<Finding> {
    let Some((node, pods)) = snapshot.node.as_ref().zip(snapshot.pods.as_ref()) else { return Vec::new() };
    let pools = locality.really_free.iter().filter(|(resource, _)| *resource != MEMORY);
    let short = pools.filter_map(|(resource, zones)| {
        let asked = pods.iter().filter(|pod| !pod.is_finished()).filter_map(|pod| pod.spec.requests().remove(resource));
        let promised =
            asked.fold(node.status.allocatable.get(resource)?.value(), |left, each| left.saturating_sub(each.value()));
        let free = zones.values().copied().fold(0, u64::saturating_add);
        let [would, real] = [promised, free].map(text::bytes);
        let message = format!("the kubelet would grant {would} of {resource}, and only {real} is really free");
        let fix = "Free the pages that the host uses, since the kubelet can reserve none. If the pool has shrunk, restart the kubelet";
        (free < promised).then(|| Finding::problem("hugepages", message, fix))
    });
    short.collect()
}

/// An unhealthy device leaves `allocatable`. Five minutes after its plugin has gone, `capacity` is zero too.
pub(super) fn lost_devices(node: &Node) -> Vec<Finding> {
    let devices = node.status.capacity.iter().filter(|(name, _)| is_extended(name) && !name.starts_with(LENT));
    let lost = devices.filter_map(|(name, capacity)| {
        let (all, healthy) = (capacity.value(), node.status.allocatable.get(name)?.value());
        if all == 0 {
            let fix =
                "If it should, read the log of its device plugin. If not, remove the resource from the Node's status";
            return Some(Finding::warning("devices", format!("the Node knows {name} and offers none"), fix));
        }
        let message =
            format!("only {healthy} of {all} {name} are offered; the others are unhealthy, or their plugin has gone");
        (healthy < all).then(|| Finding::problem("devices", message, MEND_DEVICES))
    });
    lost.collect()
}

/// What the kubelet's own accounts show without the Node: a plugin that has gone, and a pod's device that has.
fn withdrawn(snapshot: &Snapshot, ledger: &Ledger) -> Vec<Finding> {
    let offered = &snapshot.allocatable;
    let mut findings = Vec::new();
    let registered = snapshot.checkpoints.iter().flat_map(|checkpoints| &checkpoints.registered_devices);
    let gone = registered.filter(|(name, ids)| !ids.is_empty() && !offered.devices.contains_key(*name));
    for (name, ids) in gone.filter(|_| snapshot.node.is_none()) {
        let message = format!("the kubelet had {} {name} and now offers none", ids.len());
        findings.push(Finding::problem("devices", message, MEND_DEVICES));
    }
    let healthy: BTreeMap<&String, IdSet> = offered.devices.iter().map(|(name, ids)| (name, ids.ids())).collect();
    let mut bereft = BTreeSet::new();
    for holder in ledger.live_holders() {
        for (name, held) in holder.total().devices {
            let lost = &held.ids() - healthy.get(&name).unwrap_or(&IdSet::default());
            bereft.extend(lost.iter().next().map(|id| format!("{} ({name} {id})", holder.pod())));
        }
    }
    if !bereft.is_empty() {
        let message = format!(
            "these pods hold a device that is no longer offered, and a reboot would have them rejected: {}",
            some_of(bereft)
        );
        findings.push(Finding::problem("devices", message, MEND_DEVICES));
    }
    findings
}
