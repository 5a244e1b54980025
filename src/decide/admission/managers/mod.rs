//! One pod's way through the topology manager and the device, CPU and memory managers.
//!
//! Go files are in cm/topologymanager/, and the same in 1.32 to 1.36 where no version is named.

mod align;
mod outcome;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

pub(super) use align::hints_for;
pub(super) use outcome::{Failure, Grant, Outcomes, Problem, Served};
use outcome::{Grants, Halt, Path, Taken, widen};

use super::cpu::CpuFailure;
use super::hints::Affinity;
use super::kubelet::Kubelet;
use super::search::{Budget, Search};
use super::{Unknown, devices};
use crate::base::units::{CPU, Quantity, ResourceList, is_memory};
use crate::model::candidate::Candidate;
use crate::model::cluster::{Container, PodSpec, Qos, Requirements};
use crate::model::kubelet::{Scope, TopologyPolicy};
use crate::model::managers::{Block, Bytes};
use crate::model::zone::Mask;

/// How much the caller wants to know of an admitted pod. Each takes longer than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Depth {
    Zones,
    Cpus,
    /// Also all that it may leave for the next pod.
    Leftovers,
}

pub(super) struct Managers<'a> {
    kubelet: &'a Kubelet,
    pod: PodSpec,
    depth: Depth,
    search: Search<'a>,
    /// For a second opinion: the zones that some devices' hints are to hold instead.
    other_reach: BTreeMap<String, Mask>,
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

fn memory_in(request: &ResourceList) -> Bytes {
    request.iter().filter(|(name, _)| is_memory(name)).map(|(name, bytes)| (name.clone(), bytes.value())).collect()
}

/// A kind of memory whose request is no whole number of bytes, as `1.1Gi` is not.
fn part_of_byte(request: &ResourceList) -> Option<&String> {
    request.iter().find(|(name, bytes)| is_memory(name) && !bytes.is_whole()).map(|(name, _)| name)
}
