//! One pod's way through the topology manager and the device, CPU and memory managers.
//!
//! Go files are in cm/topologymanager/, and the same in 1.32 to 1.36 where no version is named.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::cpu::CpuFailure;
use super::devices;
use super::hints::{self, Affinity, Hints};
use super::kubelet::{Kubelet, Stock};
use super::search::{Budget, OverBudget, Search};
use super::{Reason, Unknown};
use crate::base::units::{CPU, CpuSet, Quantity, ResourceList, is_memory};
use crate::model::candidate::Candidate;
use crate::model::cluster::{Container, PodSpec, Qos, Requirements};
use crate::model::kubelet::{Scope, TopologyPolicy};
use crate::model::managers::{Block, Bytes, HeldDevices};
use crate::model::zone::Mask;

/// How much the caller wants to know of an admitted pod. Each takes longer than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Depth {
    Zones,
    Cpus,
    /// Also all that it may leave for the next pod.
    Leftovers,
}

/// What a container gets of one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Grant {
    pub amount: u64,
    pub zones: Mask,
    pub cpus: Option<CpuSet>,
    /// If not, it gets some of the `zones`.
    pub is_exact: bool,
}

type Grants = BTreeMap<String, Grant>;

/// What one container gets, over all outcomes.
#[derive(Clone, Debug)]
pub(super) struct Served {
    pub grants: Grants,
    pub is_preferred: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Problem {
    /// The topology policy accepts no merge of the hints.
    Unaligned,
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

impl From<OverBudget> for Halt {
    fn from(_: OverBudget) -> Self {
        Self::Unknown(Unknown::OverBudget)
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

/// One way in which the containers so far may have been served.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Path {
    pub stock: Stock,
    /// What all containers share, or `None` if each gets its own.
    pod_affinity: Option<Affinity>,
    /// Kept only at [`Depth::Leftovers`].
    pub taken: Taken,
}

/// What a pod holds until it ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Taken {
    pub cpus: CpuSet,
    pub memory: Vec<Block>,
    pub devices: Vec<HeldDevices>,
}

/// Every way in which the admission can end. There are several only if the choice of devices is open.
#[derive(Debug)]
pub(super) struct Outcomes {
    pub admitted: BTreeSet<Path>,
    pub refused: Vec<Failure>,
    /// For each container in turn.
    pub served: Vec<Served>,
}

pub(super) struct Managers<'a> {
    kubelet: &'a Kubelet,
    pod: PodSpec,
    depth: Depth,
    search: Search<'a>,
    /// For a second opinion: the zones that some devices' hints are to hold instead.
    other_reach: BTreeMap<String, Mask>,
}

impl Outcomes {
    fn ends_like(&self, other: &Self) -> bool {
        self.refused.iter().map(Failure::reasons).eq(other.refused.iter().map(Failure::reasons))
            && self.admitted.iter().map(|path| &path.stock).eq(other.admitted.iter().map(|path| &path.stock))
            && (self.admitted.is_empty()
                || self.served.iter().map(|each| &each.grants).eq(other.served.iter().map(|each| &each.grants)))
    }
}

impl Failure {
    /// The reasons that the kubelet may give, the likeliest first. `GetPodAdmitResult` in cm/admission/errors.go.
    pub fn reasons(&self) -> &'static [Reason] {
        // If all of a plugin's devices are unhealthy, nothing shows whether they have a topology.
        let is_unseen = |name| self.stock.devices.get(name).is_some_and(|devices| devices.known.is_empty());
        match &self.problem {
            Problem::Unaligned if self.request.keys().any(is_unseen) => {
                const { &[Reason::TopologyAffinity, Reason::Unexpected] }
            }
            Problem::Unaligned => const { &[Reason::TopologyAffinity] },
            Problem::Cpus(CpuFailure::PartOfCore | CpuFailure::TooFewWholeCores { .. }) => {
                const { &[Reason::SmtAlignment] }
            }
            Problem::Cpus(CpuFailure::TooFew | CpuFailure::Miscounted)
            | Problem::Devices(_)
            | Problem::PartOfByte(_)
            | Problem::Memory(_) => const { &[Reason::Unexpected] },
        }
    }
}

impl Stock {
    /// What a pod's init containers hold is no longer for anyone to reuse.
    pub fn once_admitted(mut self, uid: &Arc<str>) -> Self {
        self.cpus.reusable = CpuSet::default();
        self.devices.values_mut().for_each(|devices| devices.reusable.clear());
        self.memory.iter_mut().for_each(|memory| memory.once_admitted(uid));
        self
    }
}

impl<'a> Managers<'a> {
    pub fn new(kubelet: &'a Kubelet, pod: &Candidate, depth: Depth, budget: &'a Budget) -> Self {
        let search = Search { distances: kubelet.setup.closest_by.as_deref(), budget };
        Self {
            kubelet,
            pod: Self::share_of(kubelet, &pod.spec, pod.class(kubelet.rules())),
            depth,
            search,
            other_reach: BTreeMap::new(),
        }
    }

    /// The pod's containers, with only the requests that a manager acts on. `guaranteedCPUs` in
    /// cm/cpumanager/policy_static.go, `Allocate` in cm/memorymanager/policy_static.go and cm/devicemanager/manager.go.
    pub fn share_of(kubelet: &Kubelet, pod: &PodSpec, class: Qos) -> PodSpec {
        let (stock, is_pinned) = (kubelet.stock(), kubelet.rules().pins(class, pod));
        let share = |container: &Container| {
            let Requirements { requests, limits } = &container.resources;
            let memory = requests.iter().filter(|(name, _)| is_pinned && stock.memory.is_some() && is_memory(name));
            let devices = limits.iter().filter(|(name, _)| stock.devices.contains_key(*name));
            let mut requests = ResourceList::new();
            requests.extend(memory.chain(devices).map(|(name, amount)| (name.clone(), *amount)));
            if is_pinned && kubelet.setup.cpus.is_some() && container.whole_cpus() > 0 {
                requests.insert(CPU.into(), Quantity::whole(container.whole_cpus()));
            }
            Container {
                name: container.name.clone(),
                resources: Requirements { requests, limits: ResourceList::new() },
                restart_policy: container.restart_policy.clone(),
            }
        };
        PodSpec {
            init_containers: pod.init_containers.iter().map(share).collect(),
            containers: pod.containers.iter().map(share).collect(),
            ..PodSpec::default()
        }
    }

    pub fn pod(&self) -> &PodSpec {
        &self.pod
    }

    pub fn is_asked(&self) -> bool {
        self.pod.all_containers().any(|container| !container.resources.requests.is_empty())
    }

    /// Where it is not known which zones a device's hints may hold, both extremes must end alike.
    pub fn admit(&self) -> Result<Outcomes, Unknown> {
        let outcomes = self.admit_containers()?;
        let other_reach = devices::other_reach(self.kubelet, &self.pod);
        let Some(name) = other_reach.keys().next().cloned() else { return Ok(outcomes) };
        if (Self { pod: self.pod.clone(), other_reach, ..*self }).admit_containers()?.ends_like(&outcomes) {
            Ok(outcomes)
        } else if self.kubelet.rules().version.is_none() {
            Err(Unknown::Version(format!("the hints for {name}")))
        } else {
            Err(Unknown::UnhealthyDevices(name))
        }
    }

    /// `Admit` in scope_pod.go and scope_container.go.
    fn admit_containers(&self) -> Result<Outcomes, Unknown> {
        let containers: Vec<_> = self.pod.all_containers().collect();
        let mut served = vec![Served { grants: Grants::new(), is_preferred: true }; containers.len()];
        let (mut paths, mut refused) = (BTreeSet::new(), Vec::new());
        let whole_pod = (self.kubelet.setup.scope == Scope::Pod).then(|| self.pod_request());
        for stock in self.kubelet.stocks.iter() {
            match whole_pod.as_ref().map(|request| self.align(request, stock)).transpose() {
                Ok(pod_affinity) => {
                    paths.extend([Path { stock: stock.clone(), pod_affinity, taken: Taken::default() }])
                }
                Err(Halt::Refused(problem)) => {
                    let request = whole_pod.clone().unwrap_or_default();
                    refused.push(Failure { container: None, request, problem, stock: stock.clone() });
                }
                Err(Halt::Unknown(unknown)) => return Err(unknown),
            }
        }
        for (index, container) in containers.iter().enumerate().filter(|(_, each)| !each.resources.requests.is_empty())
        {
            let is_asked_again = |name: &str| {
                self.depth == Depth::Leftovers
                    || containers[index + 1..].iter().any(|later| later.resources.requests.contains_key(name))
            };
            let is_lent = index < self.pod.init_containers.len() && !container.is_sidecar();
            for path in std::mem::take(&mut paths) {
                match self.admit_container(container, is_lent, &path, &is_asked_again) {
                    Ok((ways, affinity)) => {
                        served[index].is_preferred &= affinity.preferred;
                        for (path, grants) in ways {
                            paths.insert(path);
                            widen(&mut served[index].grants, grants);
                        }
                    }
                    Err(Halt::Refused(problem)) => {
                        let (name, request) = (container.name.clone(), container.resources.requests.clone());
                        refused.push(Failure { container: Some(name), request, problem, stock: path.stock });
                    }
                    Err(Halt::Unknown(unknown)) => return Err(unknown),
                }
            }
        }
        Ok(Outcomes { admitted: paths, refused, served })
    }

    /// `getPodRequestedResources` in cm/memorymanager/policy_static.go leaves out what no app container asks for.
    fn pod_request(&self) -> ResourceList {
        let gives_memory_hints =
            self.pod.all_containers().all(|container| part_of_byte(&container.resources.requests).is_none());
        let app_asks_for =
            |name: &str| self.pod.containers.iter().any(|container| container.resources.requests.contains_key(name));
        let mut request = self.pod.peak(|container| &container.resources.requests);
        request.retain(|name, _| !is_memory(name) || (gives_memory_hints && app_asks_for(name)));
        request
    }

    /// `Merge` in policy_single_numa_node.go, policy_restricted.go, policy_best_effort.go and policy_none.go.
    fn align(&self, request: &ResourceList, stock: &Stock) -> Result<Affinity, Halt> {
        let (policy, all) = (self.kubelet.setup.policy, self.kubelet.all());
        if policy == TopologyPolicy::None {
            return Ok(Affinity::default());
        }
        let mut lists = hints_for(self.kubelet, request, stock, self.search)?;
        // If no zones can serve, the memory manager says that it does not care, and fails later.
        if let Some(memory) = lists.last().filter(|list| list.is_memory())
            && memory.groups.is_empty()
            && (memory.open.is_empty() || !memory.offers(memory.open))
        {
            lists.pop();
        }
        for list in &mut lists {
            list.open = self.other_reach.get(&list.resources[0]).copied().unwrap_or(list.open);
        }
        if policy == TopologyPolicy::SingleNumaNode && lists.iter().any(|list| list.width > 1) {
            return Err(Problem::Unaligned.into());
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
            (None, _) => Err(Problem::Unaligned.into()),
        }
    }

    /// Unhealthy devices count for the width, so those out of sight could make a preferred mask too wide.
    fn check_widths(&self, request: &ResourceList, stock: &Stock, mask: Mask) -> Result<(), Halt> {
        for (name, devices) in stock.devices.iter().filter(|(_, devices)| devices.hidden > 0 && devices.has_topology())
        {
            if let Some(count) = request.get(name)
                && devices.width(count.value().saturating_sub(devices.hidden), self.kubelet.all(), self.search)?
                    < mask.len()
            {
                return Err(Halt::Unknown(Unknown::UnhealthyDevices(name.clone())));
            }
        }
        Ok(())
    }

    /// Devices, then CPUs, then memory: the order of `AddHintProvider` in cm/container_manager_linux.go.
    /// What a plain init container gets `is_lent` to the containers after it.
    fn admit_container(
        &self,
        container: &Container,
        is_lent: bool,
        path: &Path,
        is_asked_again: &dyn Fn(&str) -> bool,
    ) -> Result<(Vec<(Path, Grants)>, Affinity), Halt> {
        let (request, stock) = (&container.resources.requests, &path.stock);
        let steps_per_way =
            10 * (self.kubelet.all().len() + self.kubelet.setup.cpus.as_ref().map_or(0, |layout| layout.len()));
        self.search.budget.spend(steps_per_way)?;
        let affinity = path.pod_affinity.map_or_else(|| self.align(request, stock), Ok)?;
        let mut device_ways = Vec::new();
        for (name, count, devices) in
            request.iter().filter_map(|(name, count)| Some((name, count.value(), stock.devices.get(name)?)))
        {
            let is_moot = self.kubelet.setup.policy == TopologyPolicy::None && is_asked_again(name);
            let devices = if is_moot { Cow::Owned(devices.blurred()) } else { Cow::Borrowed(devices) };
            let ways = devices.take(count, affinity.mask, is_lent, is_asked_again(name), self.search)?;
            if ways.is_empty() {
                return Err(Problem::Devices(name.clone()).into());
            }
            device_ways.push((name, count, devices, ways));
        }
        let needs_numbers = self.depth != Depth::Zones || is_asked_again(CPU);
        let mut ways = vec![self.pin(request, is_lent, needs_numbers, path.clone(), affinity)?];
        for (name, amount, before, choices) in device_ways.into_iter().filter(|(_, count, ..)| *count > 0) {
            self.search.budget.spend(ways.len() * choices.len() * steps_per_way / 10)?;
            let combinations = ways.iter().flat_map(|way| choices.iter().map(move |taken| (way.clone(), taken)));
            let combined = combinations.map(|((mut path, mut grants), taken)| {
                if self.depth == Depth::Leftovers {
                    path.taken.add_devices(name, before.taken_since(&taken.stock));
                }
                path.stock.devices.insert(name.clone(), taken.stock.clone());
                grants.insert(name.clone(), Grant { amount, zones: taken.zones, cpus: None, is_exact: taken.is_exact });
                (path, grants)
            });
            ways = combined.collect();
        }
        Ok((ways, affinity))
    }

    /// CPUs and memory, which the kubelet picks the same way every time.
    fn pin(
        &self,
        request: &ResourceList,
        is_lent: bool,
        needs_numbers: bool,
        mut path: Path,
        affinity: Affinity,
    ) -> Result<(Path, Grants), Halt> {
        let Path { stock, taken, .. } = &mut path;
        let mut grants = Grants::new();
        if let Some((layout, amount)) =
            self.kubelet.setup.cpus.as_ref().zip(request.get(CPU).map(|count| count.value()))
        {
            layout.check(&stock.cpus, amount).map_err(Problem::Cpus)?;
            let grant = match affinity
                .mask
                .filter(|mask| !needs_numbers && layout.keeps_to_one_zone(&stock.cpus, amount, *mask))
            {
                Some(zones) => Grant { amount, zones, cpus: None, is_exact: true },
                None => {
                    let picked =
                        layout.pick(&stock.cpus, amount, affinity.mask, self.search.budget).map_err(Halt::Unknown)?;
                    let cpus = picked.ok_or(Problem::Cpus(CpuFailure::Miscounted))?;
                    stock.cpus.take(&cpus, is_lent);
                    taken.cpus.extend(cpus.iter().filter(|_| self.depth == Depth::Leftovers));
                    Grant { amount, zones: layout.zones_of(&cpus), cpus: Some(cpus), is_exact: true }
                }
            };
            grants.insert(CPU.into(), grant);
        }
        if let Some(name) = part_of_byte(request) {
            return Err(Problem::PartOfByte(name.clone()).into());
        }
        let bytes = memory_in(request);
        if let Some(memory) = stock.memory.as_mut().filter(|_| !bytes.is_empty()) {
            let zones = memory.choose(&bytes, affinity, self.search)?.ok_or(Problem::Memory(affinity))?;
            for (resource, amount) in bytes {
                let block = Block { resource, zones, bytes: amount };
                memory.take(&block, is_lent);
                taken.memory.extend((self.depth == Depth::Leftovers && !is_lent).then(|| block.clone()));
                grants.insert(block.resource, Grant { amount, zones, cpus: None, is_exact: true });
            }
        }
        Ok((path, grants))
    }
}

impl Taken {
    fn add_devices(&mut self, resource: &str, counts: impl Iterator<Item = (Option<Mask>, u64)>) {
        for (zones, count) in counts {
            match self.devices.iter_mut().find(|held| held.resource == resource && held.zones == zones) {
                Some(held) => held.count += count,
                None => self.devices.push(HeldDevices { resource: resource.into(), zones, count, unhealthy: 0 }),
            }
        }
        self.devices.sort_unstable();
    }
}

/// Each manager's hints, with the memory manager's last.
pub(super) fn hints_for(
    kubelet: &Kubelet,
    request: &ResourceList,
    stock: &Stock,
    search: Search,
) -> Result<Vec<Hints>, OverBudget> {
    let mut lists = Vec::new();
    if let Some((layout, count)) = kubelet.setup.cpus.as_ref().zip(request.get(CPU)) {
        lists.push(layout.hints(&stock.cpus, count.value(), search)?);
    }
    for (name, devices) in stock.devices.iter().filter(|(_, devices)| devices.has_topology()) {
        if let Some(count) = request.get(name) {
            let open = devices.reach(kubelet.all(), kubelet.rules());
            lists.push(devices.hints(name, count.value(), open, search)?);
        }
    }
    let bytes = memory_in(request);
    if let Some(memory) = stock.memory.as_ref().filter(|_| !bytes.is_empty() && part_of_byte(request).is_none()) {
        lists.push(memory.hints(&bytes, search)?);
    }
    Ok(lists)
}

/// Makes `grants` cover one more outcome.
fn widen(grants: &mut Grants, outcome: Grants) {
    if grants.is_empty() {
        *grants = outcome;
        return;
    }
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
