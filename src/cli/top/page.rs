//! Draws a view, in the roomiest layout that fits the terminal.

use std::collections::BTreeMap;

use anstyle::AnsiColor;

use super::view::{NodeView, ResourceView, ZoneView};
use super::{dra, holders};
use crate::base::text;
use crate::base::units::{self, CPU, MEMORY};
use crate::cli::table::{Cell, Table, Terminal};

const LONG_BAR: usize = 10;
const SHORT_BAR: usize = 4;
const UNPUBLISHED: &str = "no zones";
/// In place of a zone, for the node as a whole.
const WHOLE: &str = "all";

pub(super) fn cluster(nodes: &[NodeView], terminal: Terminal) -> String {
    let mut layouts = [LONG_BAR, SHORT_BAR].into_iter().map(|bar| side_by_side(nodes, bar));
    match layouts.find(|table| table.fits(terminal)) {
        Some(table) => table.render(terminal) + &stale_nodes(nodes, terminal),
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
    page.extend(node.stale.iter().map(|why| terminal.wrap("", &format!("These figures are stale: {why}."))));
    let mut layouts = [LONG_BAR, SHORT_BAR].into_iter().map(|bar| stacked(node, bar));
    page += &match layouts.find(|table| table.fits(terminal)) {
        Some(table) => table.render(terminal),
        None => parts(node).map(|part| in_words(&part, terminal)).collect(),
    };
    page.extend(stranded(node).map(|amounts| terminal.wrap("", &format!("Stranded: {amounts}"))));
    page.extend(node.zones.iter().flat_map(overpromised).map(|line| terminal.wrap("", &line)));
    if let Some(pods) = &node.pods {
        page = page + "\n" + &holders::page(pods, terminal);
    }
    if !node.dra_devices.is_empty() {
        page = page + "\n" + &dra::page(&node.dra_devices, terminal);
    }
    let incomplete = |pool| format!("The pool {} lacks slices, so some devices are not shown", text::printable(pool));
    page.extend(node.incomplete_dra_pools.iter().map(|pool| terminal.wrap("", &incomplete(pool))));
    page
}

/// A zone, or the node as a whole.
struct Part<'a> {
    label: String,
    resources: Vec<&'a ResourceView>,
    zone: Option<&'a ZoneView>,
}

/// The whole has CPUs and memory, and each other resource of which less is left than its zones show.
fn parts<'a>(node: &'a NodeView) -> impl Iterator<Item = Part<'a>> {
    let zone = |zone: &'a ZoneView| Part {
        zone: Some(zone),
        label: zone.numa_node.to_string(),
        resources: zone.resources.iter().collect(),
    };
    let in_zones =
        |name| node.zones.iter().filter_map(|zone| zone.counts(name)).map(|each| u128::from(each.available)).sum();
    let telling =
        node.totals.iter().filter(|each| !is_other(each) || u128::from(each.counts.available) < in_zones(&each.name));
    let whole = Part { label: WHOLE.to_owned(), resources: telling.collect(), zone: None };
    node.zones.iter().map(zone).chain((!whole.resources.is_empty()).then_some(whole))
}

fn is_other(resource: &ResourceView) -> bool {
    resource.name != CPU && resource.name != MEMORY
}

fn overpromised(zone: &ZoneView) -> impl Iterator<Item = String> {
    zone.resources.iter().filter_map(|each| {
        let free = text::bytes(each.really_free?);
        Some(format!(
            "NUMA {} has only {free} really free of {}; `numawatch doctor` says why",
            zone.numa_node, each.name
        ))
    })
}

fn stranded(node: &NodeView) -> Option<String> {
    let amounts = node.stranded.iter().map(|(name, count)| format!("{} {name}", units::amount(name, *count)));
    (!node.stranded.is_empty()).then(|| text::join(amounts, ", "))
}

/// Each reason once, with its nodes.
fn stale_nodes(nodes: &[NodeView], terminal: Terminal) -> String {
    let mut by_reason = BTreeMap::<&String, Vec<&String>>::new();
    for node in nodes {
        node.stale.iter().for_each(|why| by_reason.entry(why).or_default().push(&node.name));
    }
    let line = |(why, names)| terminal.wrap("", &format!("stale ({}): {why}", text::some_of(names)));
    let lines: String = by_reason.into_iter().map(line).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}

/// A row for each part, and one more for each device or hugepage size past its first.
fn side_by_side(nodes: &[NodeView], bar: usize) -> Table {
    let has_others = nodes.iter().flat_map(|node| &node.zones).flat_map(|zone| &zone.resources).any(is_other);
    let has_policy = bar == LONG_BAR;
    let mut headings = vec!["NODE", ">NUMA", "CPU", ">FREE", "MEMORY", ">FREE"];
    headings.extend(["OTHER", ">FREE", ""].into_iter().filter(|_| has_others));
    headings.extend(has_policy.then_some("POLICY"));
    let mut table = Table::new(headings);
    for node in nodes {
        let gauge = |resource| match (gauge(resource, bar), &node.stale) {
            ([_, free], Some(_)) => [Cell::from("stale").styled(AnsiColor::Yellow.on_default()), free],
            (gauge, None) => gauge,
        };
        let other = |resource: Option<_>| match resource {
            Some(resource) => [gauge(resource).to_vec(), vec![(&resource.name).into()]].concat(),
            None => vec![Cell::default(); if has_others { 3 } else { 0 }],
        };
        if node.zones.is_empty() {
            table.row([(&node.name).into(), "-".into(), UNPUBLISHED.into()]);
        }
        for part in parts(node) {
            let mut others = part.resources.iter().copied().filter(|each| is_other(each));
            let mut row: Vec<Cell> = vec![(&node.name).into(), (&part.label).into()];
            for name in [CPU, MEMORY] {
                let resource = part.resources.iter().copied().find(|resource| resource.name == name);
                row.extend(resource.map_or(["-".into(), "-".into()], gauge));
            }
            row.extend(other(others.next()));
            row.extend(has_policy.then(|| node.policy.as_deref().unwrap_or("unknown").into()));
            table.row(row);
            others.for_each(|resource| table.row([vec![Cell::default(); 6], other(Some(resource))].concat()));
        }
        stranded_rows(node).into_iter().for_each(|row| table.row(row));
    }
    table
}

/// Each amount stands under its resource's `FREE`.
fn stranded_rows(node: &NodeView) -> Vec<Vec<Cell>> {
    let amount = |name: &str| {
        [Cell::default(), node.stranded.get(name).map_or("-".into(), |count| units::amount(name, *count)).into()]
    };
    let others = node.stranded.keys().filter(|name| *name != CPU && *name != MEMORY);
    let mut others = others.map(|name| [&amount(name)[..], &[name.into()]].concat());
    let first = [&[(&node.name).into(), "stranded".into()][..], &amount(CPU), &amount(MEMORY)].concat();
    let first = (!node.stranded.is_empty()).then(|| [first, others.next().unwrap_or_default()].concat());
    first.into_iter().chain(others.map(|other| [vec![Cell::default(); 6], other].concat())).collect()
}

/// A row for each resource of each part.
fn stacked(node: &NodeView, bar: usize) -> Table {
    let has_ids = bar == LONG_BAR && node.zones.iter().any(|zone| zone.free_cpus.is_some());
    let has_use = node.zones.iter().any(|zone| zone.used.is_some());
    let optional = [has_use.then_some(">IN USE"), has_ids.then_some("FREE CPUS")];
    let mut table =
        Table::new([">NUMA", "RESOURCE", "HELD", ">FREE"].into_iter().chain(optional.into_iter().flatten()));
    for part in parts(node) {
        for (row, resource) in part.resources.iter().enumerate() {
            let label = if row == 0 { (&part.label).into() } else { Cell::default() };
            let ids = part.zone.and_then(|zone| zone.free_cpus.as_ref()).filter(|_| has_ids && resource.name == CPU);
            let used = has_use.then(|| in_use(&part, resource).unwrap_or_default().into());
            let cells = [label, (&resource.name).into()].into_iter().chain(gauge(resource, bar));
            table.row(cells.chain(used).chain(ids.map(Cell::from)));
        }
    }
    table
}

fn in_words(part: &Part<'_>, terminal: Terminal) -> String {
    let lines = part.resources.iter().map(|each| {
        let used = in_use(part, each).map(|amount| format!(" ({amount} in use)")).unwrap_or_default();
        terminal.wrap(" ", &format!("{} {}{used}", each.name, free(each)))
    });
    terminal.wrap("", &format!("NUMA {}, free:", part.label)) + &lines.collect::<String>()
}

fn in_use(part: &Part<'_>, resource: &ResourceView) -> Option<String> {
    let used = part.zone?.used.as_ref()?;
    match resource.name.as_str() {
        CPU => used.nanocores.map(text::cores),
        MEMORY => Some(text::bytes(used.memory_bytes)),
        _ => None,
    }
}

fn gauge(resource: &ResourceView, bar: usize) -> [Cell; 2] {
    let held = resource.counts.allocatable.saturating_sub(resource.counts.available);
    [Cell::bar(held, resource.counts.allocatable, bar), free(resource).into()]
}

fn free(ResourceView { name, counts, .. }: &ResourceView) -> String {
    format!("{}/{}", units::amount(name, counts.available), units::amount(name, counts.allocatable))
}
