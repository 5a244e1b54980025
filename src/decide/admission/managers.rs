//! One pod's way through the topology manager and the device, CPU and memory managers.

use std::collections::{BTreeMap, BTreeSet};

use super::cpu::CpuFailure;
use super::hints::{self, Affinity, Hints};
use super::mask::Mask;
use super::memory::{Block, Bytes};
use super::node::{NodeState, Stock};
use super::search::{Budget, Search, Unknown};
use crate::base::units::{CPU, CpuSet, Quantity, ResourceList, is_memory};
use crate::model::cluster::{Container, PodSpec};
use crate::model::kubelet::{Scope, TopologyPolicy};

/// What a container gets of one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Grant {
    pub amount: u64,
    pub zones: Mask,
    pub cpus: Option<CpuSet>,
    /// If not, it gets some of the `zones`.
    pub is_exact: bool,
}

pub(super) type Grants = BTreeMap<String, Grant>;

#[derive(Clone, Debug)]
pub(super) enum Problem {
    /// The topology policy accepts no merge of these hints.
    Unaligned(Vec<Hints>),
    Devices(String),
    Cpus(CpuFailure),
    PartOfByte(String),
    Memory(Affinity),
}

/// Why a step has no result.
enum Halt {
    Refused(Problem),
    Unknown(Unknown),
}

impl From<Problem> for Halt {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

impl From<Unknown> for Halt {
    fn from(unknown: Unknown) -> Self {
        Self::Unknown(unknown)
    }
}

/// Where a pod was stopped, and what was left at that point.
#[derive(Clone, Debug)]
pub(super) struct Failure {
    /// `None` if the pod was judged as a whole.
    pub container: Option<String>,
    pub request: ResourceList,
    pub problem: Problem,
    pub stock: Stock,
}

/// Every way in which the admission can end. There are several only if the choice of devices is open.
#[derive(Debug, Default)]
pub(super) struct Outcomes {
    pub admitted: BTreeSet<Stock>,
    pub refused: Vec<Failure>,
    /// For each container in turn, over all outcomes.
    pub grants: Vec<Grants>,
}

pub(super) struct Managers<'a> {
    node: &'a NodeState,
    /// The pod, with only the requests that a manager acts on.
    pod: PodSpec,
    search: Search<'a>,
}

impl<'a> Managers<'a> {
    pub fn new(node: &'a NodeState, pod: &PodSpec, budget: &'a Budget) -> Self {
        let is_pinned = pod.can_be_pinned();
        let mut pod = pod.clone();
        for container in pod.init_containers.iter_mut().chain(&mut pod.containers) {
            let cpus = container.whole_cpus();
            let resources = &mut container.resources;
            resources.requests.retain(|name, _| is_pinned && node.stock.memory.is_some() && is_memory(name));
            if is_pinned && node.cpus.is_some() && cpus > 0 {
                resources.requests.insert(CPU.into(), Quantity::whole(cpus));
            }
            let devices = resources.limits.iter().filter(|(name, _)| node.stock.devices.contains_key(*name));
            resources.requests.extend(devices.map(|(name, count)| (name.clone(), *count)));
        }
        Self { node, pod, search: Search { distances: node.closest_by.as_deref(), budget } }
    }

    /// `more_follow` says that further pods like this one will be judged on what it leaves.
    pub fn admit(&self, stocks: &BTreeSet<Stock>, more_follow: bool) -> Result<Outcomes, Unknown> {
        let requested = self.pod.peak(|container| &container.resources.requests);
        if let Some(blind_spot) = self.node.blind_spots.iter().find(|spot| spot.hides(&requested)) {
            return Err(Unknown(blind_spot.why.clone()));
        }
        let containers: Vec<_> = self.pod.all_containers().collect();
        let mut outcomes = Outcomes { grants: vec![Grants::new(); containers.len()], ..Outcomes::default() };
        let mut paths = BTreeSet::new();
        for stock in stocks {
            match self.align_pod(&requested, stock) {
                Ok(affinity) => paths.extend([(stock.clone(), affinity)]),
                Err(Halt::Refused(problem)) => {
                    let (request, stock) = (requested.clone(), stock.clone());
                    outcomes.refused.push(Failure { container: None, request, problem, stock });
                }
                Err(Halt::Unknown(unknown)) => return Err(unknown),
            }
        }
        for (index, container) in containers.iter().enumerate() {
            let is_asked_again = |name: &str| {
                more_follow || containers[index + 1..].iter().any(|later| later.resources.requests.contains_key(name))
            };
            let is_lent = index < self.pod.init_containers.len() && !container.is_sidecar();
            for (stock, pod_affinity) in std::mem::take(&mut paths) {
                match self.admit_container(container, is_lent, &stock, pod_affinity, &is_asked_again) {
                    Ok(ways) => {
                        for (stock, grants) in ways {
                            paths.insert((stock, pod_affinity));
                            widen(&mut outcomes.grants[index], grants);
                        }
                    }
                    Err(Halt::Refused(problem)) => {
                        let (name, request) = (container.name.clone(), container.resources.requests.clone());
                        outcomes.refused.push(Failure { container: Some(name), request, problem, stock });
                    }
                    Err(Halt::Unknown(unknown)) => return Err(unknown),
                }
            }
        }
        outcomes.admitted = paths.into_iter().map(|(stock, _)| stock.once_started()).collect();
        Ok(outcomes)
    }

    /// The affinity that all containers share, or `None` if each gets its own.
    fn align_pod(&self, requested: &ResourceList, stock: &Stock) -> Result<Option<Affinity>, Halt> {
        if self.node.scope == Scope::Container {
            return Ok(None);
        }
        let gives_memory_hints =
            self.pod.all_containers().all(|container| part_of_byte(&container.resources.requests).is_none());
        let app_asks_for =
            |name: &str| self.pod.containers.iter().any(|container| container.resources.requests.contains_key(name));
        let mut request = requested.clone();
        request.retain(|name, _| !is_memory(name) || (gives_memory_hints && app_asks_for(name)));
        self.align(&request, stock).map(Some)
    }

    fn align(&self, request: &ResourceList, stock: &Stock) -> Result<Affinity, Halt> {
        let (policy, all) = (self.node.policy, self.node.all());
        if policy == TopologyPolicy::None {
            return Ok(Affinity::default());
        }
        let mut lists = self.hints(request, stock)?;
        if policy == TopologyPolicy::SingleNumaNode && lists.iter().any(|list| list.width > 1) {
            return Err(Problem::Unaligned(lists).into());
        }
        match (hints::preferred(&lists, all, self.search)?, policy) {
            (Some(mask), TopologyPolicy::SingleNumaNode) => {
                Ok(Affinity { mask: (mask != all).then_some(mask), preferred: true })
            }
            (Some(mask), _) => {
                self.check_widths(request, stock, mask)?;
                Ok(Affinity { mask: Some(mask), preferred: true })
            }
            (None, TopologyPolicy::BestEffort) => {
                Ok(Affinity { mask: Some(hints::compromise(&lists, all, self.search)?), preferred: false })
            }
            (None, _) => {
                lists.sort_by_key(Hints::is_memory);
                Err(Problem::Unaligned(lists).into())
            }
        }
    }

    fn hints(&self, request: &ResourceList, stock: &Stock) -> Result<Vec<Hints>, Unknown> {
        let mut lists = Vec::new();
        if let Some((layout, count)) = self.node.cpus.as_ref().zip(request.get(CPU)) {
            lists.push(layout.hints(&stock.cpus, count.value(), self.search)?);
        }
        for (name, devices) in stock.devices.iter().filter(|(_, devices)| devices.has_topology()) {
            if let Some(count) = request.get(name) {
                lists.push(devices.hints(name, count.value(), self.node.all(), self.search)?);
            }
        }
        let bytes = memory_in(request);
        if let Some(memory) = stock.memory.as_ref().filter(|_| !bytes.is_empty() && part_of_byte(request).is_none()) {
            let list = memory.hints(&bytes, self.search)?;
            // If no zones can serve, the memory manager says that it does not care, and fails later.
            if list.narrowest(self.search)?.is_some() {
                lists.push(list);
            }
        }
        Ok(lists)
    }

    /// Unhealthy devices count for the width, so those out of sight could make a preferred mask too wide.
    fn check_widths(&self, request: &ResourceList, stock: &Stock, mask: Mask) -> Result<(), Unknown> {
        for (name, devices) in stock.devices.iter().filter(|(_, devices)| devices.hidden > 0 && devices.has_topology())
        {
            if let Some(count) = request.get(name)
                && devices.width(count.value().saturating_sub(devices.hidden), self.node.all(), self.search)?
                    < mask.len()
            {
                return Err(Unknown(format!(
                    "it depends on the zones of the unhealthy {name}, which the kubelet does not report"
                )));
            }
        }
        Ok(())
    }

    /// Devices, then CPUs, then memory. What a plain init container gets `is_lent` to the containers after it.
    fn admit_container(
        &self,
        container: &Container,
        is_lent: bool,
        stock: &Stock,
        pod_affinity: Option<Affinity>,
        is_asked_again: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<(Stock, Grants)>, Halt> {
        let request = &container.resources.requests;
        let steps_per_way = 10 * (self.node.zones.len() + self.node.cpus.as_ref().map_or(0, |layout| layout.len()));
        self.search.budget.spend(steps_per_way)?;
        let affinity = pod_affinity.map_or_else(|| self.align(request, stock), Ok)?;
        let mut device_ways = Vec::new();
        for (name, count, devices) in
            request.iter().filter_map(|(name, count)| Some((name, count.value(), stock.devices.get(name)?)))
        {
            let ways = devices.take(count, affinity.mask, is_lent, is_asked_again(name), self.search)?;
            if ways.is_empty() {
                return Err(Problem::Devices(name.clone()).into());
            }
            device_ways.push((name, count, ways));
        }
        let mut ways = vec![self.pin(request, is_lent, stock.clone(), affinity)?];
        for (name, amount, choices) in device_ways.into_iter().filter(|(_, count, _)| *count > 0) {
            self.search.budget.spend(ways.len() * choices.len() * steps_per_way / 10)?;
            let combinations = ways.iter().flat_map(|way| choices.iter().map(move |taken| (way.clone(), taken)));
            let combined = combinations.map(|((mut stock, mut grants), taken)| {
                stock.devices.insert(name.clone(), taken.stock.clone());
                grants.insert(name.clone(), Grant { amount, zones: taken.zones, cpus: None, is_exact: taken.is_exact });
                (stock, grants)
            });
            ways = combined.collect();
        }
        Ok(ways)
    }

    /// CPUs and memory, which the kubelet picks the same way every time.
    fn pin(
        &self,
        request: &ResourceList,
        is_lent: bool,
        mut stock: Stock,
        affinity: Affinity,
    ) -> Result<(Stock, Grants), Halt> {
        let mut grants = Grants::new();
        if let Some((layout, amount)) = self.node.cpus.as_ref().zip(request.get(CPU).map(|count| count.value())) {
            let cpus = layout.choose(&stock.cpus, amount, affinity.mask).map_err(Problem::Cpus)?;
            stock.cpus.take(&cpus, is_lent);
            let zones = layout.zones_of(&cpus);
            grants.insert(CPU.into(), Grant { amount, zones, cpus: Some(cpus), is_exact: true });
        }
        if let Some(name) = part_of_byte(request) {
            return Err(Problem::PartOfByte(name.clone()).into());
        }
        let bytes = memory_in(request);
        if let Some(memory) = stock.memory.as_mut().filter(|_| !bytes.is_empty()) {
            let zones = memory.choose(&bytes, affinity, self.search)?.ok_or(Problem::Memory(affinity))?;
            for (resource, amount) in bytes {
                memory.take(Block { resource: resource.clone(), zones, bytes: amount }, is_lent);
                grants.insert(resource, Grant { amount, zones, cpus: None, is_exact: true });
            }
        }
        Ok((stock, grants))
    }
}

/// Makes `grants` cover one more outcome.
fn widen(grants: &mut Grants, outcome: Grants) {
    for (name, other) in outcome {
        let grant = grants.entry(name).or_insert_with(|| other.clone());
        grant.is_exact &= other.is_exact && other.zones == grant.zones;
        grant.zones = grant.zones | other.zones;
        grant.cpus = grant.cpus.take().filter(|cpus| other.cpus.as_ref() == Some(cpus));
    }
}

pub(super) fn memory_in(request: &ResourceList) -> Bytes {
    request.iter().filter(|(name, _)| is_memory(name)).map(|(name, bytes)| (name.clone(), bytes.value())).collect()
}

/// A kind of memory whose request is no whole number of bytes, as `1.1Gi` is not.
fn part_of_byte(request: &ResourceList) -> Option<&String> {
    request.iter().find(|(name, bytes)| is_memory(name) && !bytes.is_whole()).map(|(name, _)| name)
}
