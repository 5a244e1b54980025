//! Draws a view, in the roomiest layout that fits the terminal.

use super::holders;
use super::view::{NodeView, ResourceView, ZoneView};
use crate::base::text;
use crate::base::units::{self, CPU, MEMORY};
use crate::cli::table::{Cell, Table, Terminal};

const LONG_BAR: usize = 10;
const SHORT_BAR: usize = 4;
const UNPUBLISHED: &str = "no zones";

pub(super) fn cluster(nodes: &[NodeView], terminal: Terminal) -> String {
    let mut layouts = [LONG_BAR, SHORT_BAR].into_iter().map(|bar| side_by_side(nodes, bar));
    match layouts.find(|table| table.fits(terminal)) {
        Some(table) => table.render(terminal),
        None => text::join(nodes.iter().map(|each| node(each, terminal)), "\n"),
    }
}

pub(super) fn node(node: &NodeView, terminal: Terminal) -> String {
    let name = text::printable(&node.name);
    if node.zones.is_empty() {
        return terminal.wrap("", &format!("{name}: {UNPUBLISHED}"));
    }
    let [policy, scope] = [&node.policy, &node.scope].map(|setting| setting.as_deref().unwrap_or("unknown"));
    let mut page = terminal.wrap("", &format!("{name}: {policy} policy, {scope} scope"));
    let mut layouts = [LONG_BAR, SHORT_BAR].into_iter().map(|bar| stacked(&node.zones, bar));
    page += &match layouts.find(|table| table.fits(terminal)) {
        Some(table) => table.render(terminal),
        None => node.zones.iter().map(|zone| zone_in_words(zone, terminal)).collect(),
    };
    if let Some(pods) = &node.pods {
        page = page + "\n" + &holders::page(pods, terminal);
    }
    page
}

/// A row for each zone, and one more for each device or hugepage size past its first.
fn side_by_side(nodes: &[NodeView], bar: usize) -> Table {
    let is_other = |resource: &&ResourceView| resource.name != CPU && resource.name != MEMORY;
    let has_others = nodes.iter().flat_map(|node| &node.zones).any(|zone| zone.resources.iter().any(|r| is_other(&r)));
    let has_policy = bar == LONG_BAR;
    let mut headings = vec!["NODE", ">NUMA", "CPU", ">FREE", "MEMORY", ">FREE"];
    headings.extend(["OTHER", ">FREE", ""].into_iter().filter(|_| has_others));
    headings.extend(has_policy.then_some("POLICY"));
    let mut table = Table::new(headings);
    let other = |resource: Option<&ResourceView>| match resource {
        Some(resource) => [gauge(resource, bar).to_vec(), vec![(&resource.name).into()]].concat(),
        None => vec![Cell::default(); if has_others { 3 } else { 0 }],
    };
    for node in nodes {
        if node.zones.is_empty() {
            table.row([(&node.name).into(), "-".into(), UNPUBLISHED.into()]);
        }
        for zone in &node.zones {
            let mut others = zone.resources.iter().filter(is_other);
            let mut row: Vec<Cell> = vec![(&node.name).into(), zone.numa_node.into()];
            for name in [CPU, MEMORY] {
                let resource = zone.resources.iter().find(|resource| resource.name == name);
                row.extend(resource.map_or(["-".into(), "-".into()], |resource| gauge(resource, bar)));
            }
            row.extend(other(others.next()));
            row.extend(has_policy.then(|| node.policy.as_deref().unwrap_or("unknown").into()));
            table.row(row);
            others.for_each(|resource| table.row([vec![Cell::default(); 6], other(Some(resource))].concat()));
        }
    }
    table
}

/// A row for each resource of each zone.
fn stacked(zones: &[ZoneView], bar: usize) -> Table {
    let has_ids = bar == LONG_BAR && zones.iter().any(|zone| zone.free_cpus.is_some());
    let has_use = zones.iter().any(|zone| zone.used.is_some());
    let optional = [has_use.then_some(">IN USE"), has_ids.then_some("FREE CPUS")];
    let mut table =
        Table::new([">NUMA", "RESOURCE", "HELD", ">FREE"].into_iter().chain(optional.into_iter().flatten()));
    for zone in zones {
        for (row, resource) in zone.resources.iter().enumerate() {
            let numa_node = if row == 0 { zone.numa_node.into() } else { Cell::default() };
            let ids = zone.free_cpus.as_ref().filter(|_| has_ids && resource.name == CPU).map(Cell::from);
            let used = has_use.then(|| in_use(zone, resource).unwrap_or_default().into());
            table.row(
                [numa_node, (&resource.name).into()].into_iter().chain(gauge(resource, bar)).chain(used).chain(ids),
            );
        }
    }
    table
}

fn zone_in_words(zone: &ZoneView, terminal: Terminal) -> String {
    let lines = zone.resources.iter().map(|each| {
        let used = in_use(zone, each).map(|amount| format!(" ({amount} in use)")).unwrap_or_default();
        terminal.wrap(" ", &format!("{} {}{used}", each.name, free(each)))
    });
    terminal.wrap("", &format!("NUMA {}, free:", zone.numa_node)) + &lines.collect::<String>()
}

fn in_use(zone: &ZoneView, resource: &ResourceView) -> Option<String> {
    let used = zone.used.as_ref()?;
    match resource.name.as_str() {
        CPU => used.nanocores.map(|nanocores| format!("{:.2}", nanocores as f64 / 1e9)),
        MEMORY => Some(text::bytes(used.memory_bytes)),
        _ => None,
    }
}

fn gauge(resource: &ResourceView, bar: usize) -> [Cell; 2] {
    let held = resource.counts.allocatable.saturating_sub(resource.counts.available);
    [Cell::bar(held, resource.counts.allocatable, bar), free(resource).into()]
}

fn free(ResourceView { name, counts }: &ResourceView) -> String {
    format!("{}/{}", units::amount(name, counts.available), units::amount(name, counts.allocatable))
}
