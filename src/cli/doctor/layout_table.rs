//! A running pod's containers, by zone.

use std::collections::BTreeSet;

use crate::base::text::{self, join};
use crate::base::units::{CpuSet, MEMORY, NodeId};
use crate::cli::table::{Cell, Table};
use crate::decide::alignment::{Container, Device, Layout};
use crate::model::machine::Machine;

pub(super) fn of(layout: &Layout<'_>, machine: &Machine) -> Table {
    let mut table = Table::new(["CONTAINER", ">NUMA", "CPUS", "PINNED", "PAGES", "DEVICES"]);
    for container in &layout.containers {
        let mut name = Cell::from(container.name);
        for zone in zones(container, machine) {
            let mut devices =
                container.devices.iter().filter(|device| device.numa_nodes.first() == zone.as_ref()).map(described);
            let [cpus, pinned, pages] = zone.map(|zone| share(container, zone, machine)).unwrap_or_default();
            let cells = [join(zone, ""), cpus, pinned, pages, devices.next().unwrap_or_default()];
            let or_dash = |text: String| Cell::from(if text.is_empty() { "-" } else { &text });
            table.row([std::mem::take(&mut name)].into_iter().chain(cells.map(or_dash)));
            devices.for_each(|device| table.row([vec![Cell::default(); 5], vec![device.into()]].concat()));
        }
    }
    table
}

/// `None` is the row for what is in no zone.
fn zones(container: &Container<'_>, machine: &Machine) -> BTreeSet<Option<NodeId>> {
    let pages = container.real.iter().flat_map(|real| real.pages.values()).flat_map(|zones| zones.keys().copied());
    let placed = container.cpu_zones(machine).into_iter().chain(container.memory_zones()).chain(pages);
    let devices = container.devices.iter().map(|device| device.numa_nodes.first().copied());
    let zones: BTreeSet<_> = placed.map(Some).chain(devices).collect();
    if zones.is_empty() { [None].into() } else { zones }
}

/// Its CPUs, its pinned memory and its real pages in one zone.
fn share(container: &Container<'_>, zone: NodeId, machine: &Machine) -> [String; 3] {
    let amount = |resource: &str, bytes: u64| match resource {
        MEMORY => text::bytes(bytes),
        _ => format!("{} {resource}", text::bytes(bytes)),
    };
    let cpus: CpuSet = container.cpus.iter().filter(|cpu| machine.node_of_cpu(*cpu) == Some(zone)).collect();
    let blocks = container.memory.iter().rev().filter(|block| block.nodes.contains(&zone));
    let pinned = blocks.map(|block| {
        format!("{}{}", if block.nodes.len() > 1 { "part of " } else { "" }, amount(&block.resource, block.bytes))
    });
    let pages = match container.real.filter(|real| !real.pages.is_empty()) {
        Some(real) => join(
            real.pages.iter().rev().filter_map(|(resource, zones)| Some(amount(resource, *zones.get(&zone)?))),
            ", ",
        ),
        None => "not checked".to_owned(),
    };
    [cpus.to_string(), join(pinned, ", "), pages]
}

fn described(device: &Device) -> String {
    let address =
        device.pci_address.as_ref().filter(|address| **address != device.id).map(|address| format!(" at {address}"));
    let root = device.pcie_root.as_ref().map(|root| format!(" under {root}"));
    let kind = if device.dra { " (DRA)" } else { "" };
    format!("{} {}{kind}{}{}", device.resource, device.id, address.unwrap_or_default(), root.unwrap_or_default())
}
