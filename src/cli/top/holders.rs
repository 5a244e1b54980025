//! Draws which container holds what, in the roomiest layout that fits the terminal.

use anstyle::{AnsiColor, Style};

use super::view::{ContainerView, PodView};
use crate::base::text;
use crate::base::units::MEMORY;
use crate::cli::table::{Cell, Table, Terminal};
use crate::model::kubelet::MemoryBlock;

const STRADDLING: Style = AnsiColor::Yellow.on_default();

pub(super) fn page(pods: &[PodView], terminal: Terminal) -> String {
    if pods.is_empty() {
        return terminal.wrap("", "None of the pods asked about holds exclusive CPUs, pinned memory or devices.");
    }
    let mut layouts = [on_one_row, on_many_rows].into_iter().map(|layout| table(pods, layout));
    let page = match layouts.find(|table| table.fits(terminal)) {
        Some(table) => table.render(terminal),
        None => containers(pods).map(|(pod, container)| in_words(pod, container, terminal)).collect(),
    };
    let straddlers = pods.iter().filter(|pod| pod.straddles).map(|pod| {
        terminal.wrap("", &format!("{} straddles NUMA nodes {}", pod.pod, text::join(&pod.numa_nodes, ",")))
    });
    match straddlers.collect::<String>() {
        none if none.is_empty() => page,
        lines => page + "\n" + &lines,
    }
}

fn containers(pods: &[PodView]) -> impl Iterator<Item = (&PodView, &ContainerView)> {
    pods.iter().flat_map(|pod| pod.containers.iter().map(move |container| (pod, container)))
}

fn table(pods: &[PodView], layout: fn(&ContainerView) -> [Vec<String>; 2]) -> Table {
    let mut table = Table::new(["POD", "CONTAINER", "NUMA", "CPUS", "MEMORY", "DEVICES"]);
    for (pod, container) in containers(pods) {
        let style = if pod.straddles { STRADDLING } else { Style::new() };
        let numa_nodes = text::join(&container.numa_nodes, ",");
        let single = [pod.pod.to_string(), container_name(container), numa_nodes, container.cpus.to_string()];
        let columns: Vec<Vec<String>> = single.into_iter().map(|text| vec![text]).chain(layout(container)).collect();
        for row in 0..columns.iter().map(Vec::len).max().unwrap_or(0) {
            let absent = if row == 0 { "-" } else { "" };
            let cells = columns.iter().map(|column| column.get(row).filter(|text| !text.is_empty()));
            table.row(cells.map(|text| text.map_or(absent.into(), |text| Cell::from(text).styled(style))));
        }
    }
    table
}

fn in_words(pod: &PodView, container: &ContainerView, terminal: Terminal) -> String {
    let [memory, devices] = on_one_row(container).map(|column| column.concat());
    let numa_nodes = text::join(&container.numa_nodes, ",");
    let held = [("NUMA", numa_nodes), ("CPUs", container.cpus.to_string()), ("memory", memory), ("devices", devices)];
    let held = held.iter().filter(|(_, held)| !held.is_empty()).map(|(label, held)| format!("{label} {held}"));
    terminal.wrap("", &format!("{} {}", pod.pod, container_name(container)))
        + &terminal.wrap("  ", &text::join(held, "; "))
}

fn container_name(container: &ContainerView) -> String {
    match (container.name.as_str(), container.init) {
        ("", _) => "(whole pod)".to_owned(),
        (name, true) => format!("{name} (init)"),
        (name, false) => name.to_owned(),
    }
}

/// The cells of the memory column and of the devices column.
fn on_one_row(container: &ContainerView) -> [Vec<String>; 2] {
    let devices = container.devices.iter().map(|(resource, ids)| format!("{resource}={}", ids.join(",")));
    [vec![memory_blocks(container).join(" + ")], vec![text::join(devices, " ")]]
}

fn on_many_rows(container: &ContainerView) -> [Vec<String>; 2] {
    let devices = container.devices.iter().flat_map(|(name, ids)| ids.iter().map(move |id| format!("{name}={id}")));
    [memory_blocks(container), devices.collect()]
}

fn memory_blocks(container: &ContainerView) -> Vec<String> {
    let describe = |block: &MemoryBlock| match block.resource.as_str() {
        MEMORY => text::bytes(block.bytes),
        hugepages => format!("{} {hugepages}", text::bytes(block.bytes)),
    };
    let mut blocks: Vec<&MemoryBlock> = container.memory.iter().collect();
    blocks.sort_by_key(|block| block.resource != MEMORY);
    blocks.into_iter().map(describe).collect()
}
