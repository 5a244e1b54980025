//! A manager's refusal in the user's terms: each resource that is short, and what is in its way.

mod supply;

use super::cpu::{CpuFailure, CpuLayout};
use super::hints::{self, Hints};
use super::managers::{Failure, Problem, hints_for};
use super::memory::MemoryStock;
use super::search::{Budget, Search};
use super::wording::{listed, quantity, zone_count, zone_names};
use super::{Kubelet, devices};
use crate::base::text;
use crate::base::units::{CPU, MEMORY, is_memory};
use crate::model::kubelet::TopologyPolicy;
use crate::model::zone::Mask;

pub(super) struct Shortfall<'a> {
    kubelet: &'a Kubelet,
    failure: &'a Failure,
    search: Search<'a>,
    lists: Vec<Hints>,
}

impl Shortfall<'_> {
    /// The sentence about the container or pod, less its subject.
    pub fn words(kubelet: &Kubelet, failure: &Failure) -> String {
        let search = Search { distances: None, budget: &Budget::default() };
        let lists = hints_for(kubelet, &failure.request, &failure.stock, search).unwrap_or_default();
        text::join(Shortfall { kubelet, failure, search, lists }.clauses(), "; it also ")
    }

    /// Whether the policy would refuse even if no memory were held anywhere.
    pub fn is_unaligned_whatever_the_memory(kubelet: &Kubelet, failure: &Failure) -> bool {
        let search = Search { distances: None, budget: &Budget::default() };
        let lists = hints_for(kubelet, &failure.request, &failure.stock, search).unwrap_or_default();
        let scene = Shortfall { kubelet, failure, search, lists };
        scene.unequal_widths().is_some() || scene.lists.iter().any(|list| !list.is_memory() && scene.is_short(list))
    }

    /// What stopped the kubelet comes first, then whatever would have stopped it next.
    fn clauses(&self) -> Vec<String> {
        let threads = self.kubelet.setup.cpus.as_ref().map_or(1, CpuLayout::threads_per_core);
        let (first, about) = match &self.failure.problem {
            Problem::Unaligned => (None, ""),
            Problem::Devices(name) => (Some(self.too_few(name)), name.as_str()),
            Problem::Cpus(CpuFailure::TooFew) => (Some(self.too_few(CPU)), CPU),
            Problem::Cpus(CpuFailure::Miscounted) => (
                Some(format!(
                    "needs {}, and distribute-cpus-across-numa settles on a zone that lacks its share; {}",
                    self.asked(CPU),
                    self.supply(CPU)
                )),
                CPU,
            ),
            Problem::Cpus(CpuFailure::PartOfCore) => (
                Some(format!("needs {}, and full-pcpus-only gives out whole cores of {threads} CPUs", self.asked(CPU))),
                CPU,
            ),
            Problem::Cpus(CpuFailure::TooFewWholeCores { cpus }) => (
                Some(format!(
                    "needs {}; full-pcpus-only counts {cpus} free on cores without a reserved CPU",
                    self.asked(CPU)
                )),
                CPU,
            ),
            Problem::PartOfByte(name) => {
                let bytes = self.failure.request[name].millis() as f64 / 1000.0;
                (
                    Some(format!(
                        "asks for {bytes} bytes of {name}, and the memory manager takes no fraction of a byte; write it in Mi"
                    )),
                    MEMORY,
                )
            }
            Problem::Memory(affinity) => (Some(self.no_memory(affinity.mask)), MEMORY),
        };
        let is_other = |list: &&Hints| if list.is_memory() { about != MEMORY } else { list.resources[0] != about };
        let short =
            self.lists.iter().filter(is_other).filter(|list| self.is_short(list)).filter_map(|list| self.short(list));
        let is_unlisted =
            |name: &&String| *name != about && !self.lists.iter().any(|list| list.resources.contains(name));
        let is_lacking = |name: &&String| {
            self.failure
                .stock
                .devices
                .get(*name)
                .is_some_and(|devices| devices.available() < self.failure.request[*name].value())
        };
        let lacking = self.failure.request.keys().filter(is_unlisted).filter(is_lacking).map(|name| self.too_few(name));
        let mut clauses: Vec<_> = first.into_iter().chain(short).chain(self.unequal_widths()).collect();
        clauses.extend(clauses.is_empty().then(|| self.apart()));
        clauses.into_iter().chain(lacking).collect()
    }

    /// The most zones that the policy lets this resource take.
    fn widest(&self, list: &Hints) -> Option<usize> {
        match self.kubelet.setup.policy {
            TopologyPolicy::SingleNumaNode => Some(1),
            TopologyPolicy::Restricted => Some(list.width),
            TopologyPolicy::BestEffort | TopologyPolicy::None => None,
        }
    }

    fn is_short(&self, list: &Hints) -> bool {
        if list.by_socket.is_some() && self.widest(list).is_some() {
            return hints::preferred(std::slice::from_ref(list), self.kubelet.all(), self.search) == Ok(None);
        }
        list.narrowest(self.search)
            .is_ok_and(|mask| mask.is_none_or(|mask| self.widest(list).is_some_and(|widest| mask.len() > widest)))
    }

    fn short(&self, list: &Hints) -> Option<String> {
        let (name, widest) = (&list.resources[0], self.widest(list));
        let Some(width) = widest else {
            // Only the node's total counts here, and that includes devices that are in no zone.
            let is_short = list.is_memory() || self.free_in_all(name) < self.failure.request[name].value();
            return is_short.then(|| if list.is_memory() { self.no_memory(None) } else { self.too_few(name) });
        };
        let is_a_matter_of_place = self.kubelet.setup.policy == TopologyPolicy::SingleNumaNode
            || list.narrowest(self.search).is_ok_and(|mask| mask.is_some());
        let place = match list.by_socket.as_ref().map(|span| span.count) {
            _ if !is_a_matter_of_place => String::new(),
            None => format!(" in {}", zone_count(width)),
            Some(1) => " in one socket".into(),
            Some(sockets) => format!(" in {sockets} sockets"),
        };
        Some(format!(
            "needs {}{place}; {}{}",
            self.all_asked(&list.resources),
            self.supplies(&list.resources),
            self.obstacles(list, width)
        ))
    }

    fn unequal_widths(&self) -> Option<String> {
        let widest = self.lists.iter().map(|list| list.width).max()?;
        let is_unequal = !self.lists.iter().all(|list| list.may_take(widest));
        let spans =
            self.lists.iter().map(|list| format!("{} for {}", zone_count(list.width), self.all_asked(&list.resources)));
        (is_unequal && self.kubelet.setup.policy == TopologyPolicy::Restricted).then(|| {
            format!(
                "needs {}; restricted admits it only if all take the same number of zones",
                text::join(spans, " but ")
            )
        })
    }

    /// Each resource is to be had, in different zones.
    fn apart(&self) -> String {
        let width = self.lists.iter().map(|list| list.width).max().unwrap_or(1);
        let resources: Vec<_> = self.lists.iter().flat_map(|list| list.resources.clone()).collect();
        let place = if width == 1 { "one zone".into() } else { format!("the same {width} zones") };
        let obstacles: String = self.lists.iter().map(|list| self.obstacles(list, width)).collect();
        format!("needs {} in {place}; {}{obstacles}", self.all_asked(&resources), self.supplies(&resources))
    }

    fn no_memory(&self, affinity: Option<Mask>) -> String {
        let resources: Vec<_> = self.failure.request.keys().filter(|name| is_memory(name)).cloned().collect();
        let place = affinity.map(|mask| format!(" on {}", zone_names(mask))).unwrap_or_default();
        let has_enough = |memory: &&MemoryStock| {
            resources.iter().all(|name| memory.free(name, self.kubelet.all()) >= self.failure.request[name].value())
        };
        let groups = self
            .failure
            .stock
            .memory
            .as_ref()
            .filter(has_enough)
            .map(|memory| groups(memory, true))
            .unwrap_or_default();
        format!("needs {}{place}; {}{groups}", self.all_asked(&resources), self.supplies(&resources))
    }

    fn too_few(&self, resource: &str) -> String {
        if self.failure.stock.devices.get(resource).is_some_and(|devices| devices.healthy == 0) {
            return format!("asks for {resource}, and the node has no healthy one");
        }
        let holders = self.holders(resource, self.kubelet.all());
        format!("needs {}; the node has {} free{holders}", self.asked(resource), self.free_in_all(resource))
    }

    /// Of CPUs or devices.
    fn free_in_all(&self, resource: &str) -> u64 {
        let stock = &self.failure.stock;
        stock.devices.get(resource).map_or_else(|| stock.cpus.pool().len() as u64, |devices| devices.available())
    }

    /// What rules out zones that have enough.
    fn obstacles(&self, list: &Hints, width: usize) -> String {
        let stock = &self.failure.stock;
        if let Some(memory) = stock.memory.as_ref().filter(|_| list.is_memory()) {
            return groups(memory, width > 1);
        }
        let name = &list.resources[0];
        let (what, tied) = match stock.devices.get(name) {
            Some(devices) => (name.as_str(), devices::zones_of(&devices.reusable)),
            None => (
                "CPUs",
                self.kubelet.setup.cpus.as_ref().map_or(Mask::EMPTY, |layout| layout.zones_of(&stock.cpus.reusable)),
            ),
        };
        let untied = self.search.narrowest(&list.needs[..1], list.open).ok().flatten();
        if tied.is_empty() || untied.is_none_or(|mask| mask.len() > width) {
            String::new()
        } else {
            format!("; its init container's {what} tie it to {}", zone_names(tied))
        }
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

fn groups(memory: &MemoryStock, would_span: bool) -> String {
    let (alone, groups): (Vec<Mask>, _) = memory.groups().into_iter().partition(|group| group.len() == 1);
    let bound = |group| {
        format!("; memory that spans {} binds them into a group, whose zones cannot serve apart", zone_names(group))
    };
    let lone = (would_span && !alone.is_empty() && memory.tallies.zones().len() > 1).then(|| {
        format!(
            "; no memory can span into a zone where some is pinned alone, as in {}",
            zone_names(alone.into_iter().collect())
        )
    });
    groups.into_iter().map(bound).chain(lone).collect()
}
