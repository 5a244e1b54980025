//! A refusal in the user's terms.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cpu::{CpuFailure, CpuLayout};
use super::hints::Hints;
use super::managers::{Failure, Problem, memory_in};
use super::mask::Mask;
use super::memory::MemoryStock;
use super::node::NodeState;
use super::search::{Budget, Search};
use super::{Refusal, devices};
use crate::base::text;
use crate::base::units::{self, CPU, MEMORY, Quantity, is_extended, is_memory};
use crate::model::kubelet::TopologyPolicy;

const UNALIGNED: &str = "TopologyAffinityError";
const UNEXPECTED: &str = "UnexpectedAdmissionError";
const MOST_ZONES_NAMED: usize = 8;
const MOST_HOLDERS_NAMED: usize = 2;

/// The reasons that the kubelet may give, the likeliest first.
pub(super) fn reasons(failure: &Failure) -> &'static [&'static str] {
    match &failure.problem {
        Problem::Unaligned(_) => {
            // If all of a plugin's devices are unhealthy, nothing shows whether they have a topology.
            let is_unseen = |name| failure.stock.devices.get(name).is_some_and(|devices| devices.known.is_empty());
            if failure.request.keys().any(is_unseen) { &[UNALIGNED, UNEXPECTED] } else { &[UNALIGNED] }
        }
        Problem::Cpus(CpuFailure::PartOfCore | CpuFailure::TooFewWholeCores { .. }) => &["SMTAlignmentError"],
        Problem::Cpus(CpuFailure::TooFew) | Problem::Devices(_) | Problem::PartOfByte(_) | Problem::Memory(_) => {
            &[UNEXPECTED]
        }
    }
}

pub(super) fn explain(node: &NodeState, failure: &Failure) -> Refusal {
    let scene = Scene { node, failure, search: Search { distances: None, budget: &Budget::new() } };
    let subject = failure.container.as_ref().map_or_else(|| "the pod".into(), |name| format!("container {name}"));
    Refusal::new(reasons(failure)[0], format!("{subject} {}", scene.predicate()))
}

/// An amount with its resource: `6 CPUs`, `1Gi of memory`, `2 example.com/nic`.
pub(super) fn quantity(resource: &str, amount: Quantity) -> String {
    let figure = figure(resource, amount);
    match resource {
        CPU if figure == "1" => "1 CPU".into(),
        CPU => format!("{figure} CPUs"),
        _ if is_extended(resource) => format!("{figure} {resource}"),
        _ => {
            // Rounded down, a request could read the same as the free amount that it exceeds.
            let exact = std::cmp::min_by_key(amount.binary(), amount.to_string(), String::len);
            format!("{} of {resource}", if figure.parse().ok() == Some(amount) { figure } else { exact })
        }
    }
}

pub(super) fn figure(resource: &str, amount: Quantity) -> String {
    if resource == CPU {
        (amount.millis() as f64 / 1000.0).to_string()
    } else if is_extended(resource) {
        amount.value().to_string()
    } else {
        text::bytes(amount.value())
    }
}

/// `a, b and c`
pub(super) fn listed(items: impl IntoIterator<Item = String>) -> String {
    match Vec::from_iter(items).split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}

fn zone_count(count: usize) -> String {
    if count == 1 { "one zone".into() } else { format!("{count} zones") }
}

struct Scene<'a> {
    node: &'a NodeState,
    failure: &'a Failure,
    search: Search<'a>,
}

impl Scene<'_> {
    /// The sentence about the container or pod, less its subject.
    fn predicate(&self) -> String {
        let threads = self.node.cpus.as_ref().map_or(1, CpuLayout::threads_per_core);
        match &self.failure.problem {
            Problem::Unaligned(lists) => self.unaligned(lists),
            Problem::Devices(name) => {
                match self.failure.stock.devices.get(name).filter(|devices| devices.healthy > 0) {
                    Some(devices) => self.too_few(name, devices.available()),
                    None => format!("asks for {name}, and the node has no healthy one"),
                }
            }
            Problem::Cpus(CpuFailure::TooFew) => self.too_few(CPU, self.failure.stock.cpus.pool().len() as u64),
            Problem::Cpus(CpuFailure::PartOfCore) => {
                format!("needs {}, and full-pcpus-only gives out whole cores of {threads} CPUs", self.asked(CPU))
            }
            Problem::Cpus(CpuFailure::TooFewWholeCores { cpus }) => {
                format!("needs {}; full-pcpus-only counts {cpus} free on cores without a reserved CPU", self.asked(CPU))
            }
            Problem::PartOfByte(name) => format!(
                "asks for {} bytes of {name}, and the memory manager takes no fraction of a byte; write it in Mi",
                self.failure.request[name].millis() as f64 / 1000.0
            ),
            Problem::Memory(affinity) => self.no_memory(affinity.mask),
        }
    }

    fn unaligned(&self, lists: &[Hints]) -> String {
        let is_single = self.node.policy == TopologyPolicy::SingleNumaNode;
        for list in lists {
            let width = if is_single { 1 } else { list.width };
            let narrowest = list.narrowest(self.search).ok().flatten();
            if narrowest.is_none_or(|mask| mask.len() > width) {
                let place =
                    if narrowest.is_some() || is_single { format!(" in {}", zone_count(width)) } else { String::new() };
                return format!(
                    "needs {}{place}; {}{}",
                    self.all_asked(&list.resources),
                    self.supplies(&list.resources),
                    self.obstacles(list, width)
                );
            }
        }
        let width = lists.first().map_or(1, |list| list.width);
        if lists.iter().any(|list| list.width != width) {
            let spans =
                lists.iter().map(|list| format!("{} for {}", zone_count(list.width), self.all_asked(&list.resources)));
            return format!(
                "needs {}; restricted admits it only if all take the same number of zones",
                text::join(spans, " but ")
            );
        }
        let resources: Vec<_> = lists.iter().flat_map(|list| list.resources.clone()).collect();
        let asked = self.all_asked(&resources);
        let place = if width == 1 { "one zone".into() } else { format!("the same {width} zones") };
        let obstacles: String = lists.iter().map(|list| self.obstacles(list, width)).collect();
        format!("needs {asked} in {place}; {}{obstacles}", self.supplies(&resources))
    }

    fn no_memory(&self, affinity: Option<Mask>) -> String {
        let resources: Vec<_> = memory_in(&self.failure.request).into_keys().collect();
        let asked = self.all_asked(&resources);
        let place = affinity.map(|mask| format!(" on {}", self.node.names(mask))).unwrap_or_default();
        let supplies = self.supplies(&resources);
        let memory = self.failure.stock.memory.as_ref();
        let has_enough = |memory: &&MemoryStock| {
            resources.iter().all(|name| memory.free(name, self.node.all()) >= self.failure.request[name].value())
        };
        let groups = memory.filter(has_enough).map(|memory| self.groups(memory, true)).unwrap_or_default();
        format!("needs {asked}{place}; {supplies}{groups}")
    }

    fn too_few(&self, resource: &str, free: u64) -> String {
        format!("needs {}; the node has {free} free{}", self.asked(resource), self.holders(resource, self.node.all()))
    }

    /// What rules out zones that have enough.
    fn obstacles(&self, list: &Hints, width: usize) -> String {
        let stock = &self.failure.stock;
        if let Some(memory) = stock.memory.as_ref().filter(|_| list.is_memory()) {
            return self.groups(memory, width > 1);
        }
        let name = &list.resources[0];
        let (what, tied) = match stock.devices.get(name) {
            Some(devices) => (name.as_str(), devices::zones_of(&devices.reusable)),
            None => {
                ("CPUs", self.node.cpus.as_ref().map_or(Mask::EMPTY, |layout| layout.zones_of(&stock.cpus.reusable)))
            }
        };
        let untied = self.search.narrowest(&list.needs[..1], list.open).ok().flatten();
        if tied.is_empty() || untied.is_none_or(|mask| mask.len() > width) {
            String::new()
        } else {
            format!("; its init container's {what} tie it to {}", self.node.names(tied))
        }
    }

    fn groups(&self, memory: &MemoryStock, would_span: bool) -> String {
        let mut groups: Vec<_> = memory.zones.iter().map(|zone| zone.group).filter(|group| group.len() > 1).collect();
        groups.sort_unstable();
        groups.dedup();
        let bound = |group: Mask| {
            format!(
                "; memory that spans {} binds them into a group, whose zones cannot serve apart",
                self.node.names(group)
            )
        };
        let alone: Mask = memory.zones.iter().map(|zone| zone.group).filter(|group| group.len() == 1).collect();
        let lone = (would_span && !alone.is_empty() && memory.zones.len() > 1).then(|| {
            format!("; no memory can span into a zone where some is pinned alone, as in {}", self.node.names(alone))
        });
        groups.into_iter().map(bound).chain(lone).collect()
    }

    fn supplies(&self, resources: &[String]) -> String {
        match resources {
            [only] => self.supply(only),
            several => text::join(several.iter().map(|name| format!("{name}: {}", self.supply(name))), "; "),
        }
    }

    /// `node-0 has 3 free, node-1 has 4 (db-0 holds 4)`
    fn supply(&self, resource: &str) -> String {
        let mut zones: Vec<_> =
            self.node.all().iter().map(Mask::only).map(|zone| (zone, self.free(resource, zone))).collect();
        if zones.len() > MOST_ZONES_NAMED {
            zones.sort_by_key(|(zone, free)| (Reverse(*free), self.holders(resource, *zone).is_empty()));
        }
        let unnamed = zones.split_off(zones.len().min(MOST_ZONES_NAMED));
        zones.sort_unstable();
        let named = zones.iter().enumerate().map(|(index, (zone, free))| {
            let unit = if index == 0 { " free" } else { "" };
            format!(
                "{} has {}{unit}{}",
                self.node.names(*zone),
                units::amount(resource, *free),
                self.holders(resource, *zone)
            )
        });
        let rest = unnamed
            .first()
            .map(|(_, most)| format!("{} others have at most {}", unnamed.len(), units::amount(resource, *most)));
        let nowhere = self.failure.stock.devices.get(resource).map_or(0, |devices| {
            devices.free.iter().filter(|(place, _)| place.is_none_or(Mask::is_empty)).map(|(_, count)| count).sum()
        });
        text::join(named.chain(rest).chain((nowhere > 0).then(|| format!("and {nowhere} in no zone"))), ", ")
    }

    fn free(&self, resource: &str, zone: Mask) -> u64 {
        let stock = &self.failure.stock;
        match (&self.node.cpus, &stock.memory, stock.devices.get(resource)) {
            (Some(layout), _, _) if resource == CPU => {
                zone.iter().map(|zone| (&layout.zones[zone] & &stock.cpus.pool()).len() as u64).sum()
            }
            (_, Some(memory), _) if is_memory(resource) => {
                memory.free(resource, zone).saturating_add(memory.reusable(resource, zone))
            }
            (_, _, devices) => devices.map_or(0, |devices| devices.need(0).supply(zone)),
        }
    }

    /// ` (db-0 holds 4, web holds 2, and 3 more)`, or nothing.
    fn holders(&self, resource: &str, zones: Mask) -> String {
        let mut by_pod = BTreeMap::<&str, u64>::new();
        for holding in
            self.node.holdings.iter().filter(|holding| holding.resource == resource && zones.touches(holding.zones))
        {
            let held = by_pod.entry(&holding.pod).or_default();
            *held = held.saturating_add(holding.amount);
        }
        let mut holders: Vec<_> = by_pod.into_iter().filter(|(_, held)| *held > 0).collect();
        holders.sort_by_key(|(_, held)| Reverse(*held));
        let more = holders
            .len()
            .checked_sub(MOST_HOLDERS_NAMED)
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more"));
        let named = holders
            .iter()
            .take(MOST_HOLDERS_NAMED)
            .map(|(pod, held)| format!("{pod} holds {}", units::amount(resource, *held)));
        if holders.is_empty() { String::new() } else { format!(" ({})", text::join(named.chain(more), ", ")) }
    }

    fn asked(&self, resource: &str) -> String {
        quantity(resource, self.failure.request.get(resource).copied().unwrap_or_default())
    }

    fn all_asked(&self, resources: &[String]) -> String {
        let mut resources = Vec::from_iter(resources);
        resources.sort_by_key(|name| (*name != CPU, *name != MEMORY));
        listed(resources.into_iter().map(|name| self.asked(name)))
    }
}
