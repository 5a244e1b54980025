//! The topology manager: gathering the other managers' hints, and merging them by its policy.
//!
//! Go files are in cm/topologymanager/, and the same in 1.32 to 1.36 where no version is named.

use super::outcome::{Halt, Problem};
use super::{Managers, memory_in, part_of_byte};
use crate::base::units::{CPU, ResourceList, is_memory};
use crate::decide::admission::Unknown;
use crate::decide::admission::hints::{self, Affinity, Hints};
use crate::decide::admission::kubelet::{Kubelet, Stock};
use crate::decide::admission::search::{OverBudget, Search};
use crate::model::kubelet::TopologyPolicy;
use crate::model::zone::Mask;

impl Managers<'_> {
    /// `getPodRequestedResources` in cm/memorymanager/policy_static.go leaves out what no app container asks for.
    pub(super) fn pod_request(&self) -> ResourceList {
        let gives_memory_hints =
            self.pod.all_containers().all(|container| part_of_byte(&container.resources.requests).is_none());
        let app_asks_for =
            |name: &str| self.pod.containers.iter().any(|container| container.resources.requests.contains_key(name));
        let mut request = self.pod.peak(|container| &container.resources.requests);
        request.retain(|name, _| !is_memory(name) || (gives_memory_hints && app_asks_for(name)));
        request
    }

    /// `Merge` in policy_single_numa_node.go, policy_restricted.go, policy_best_effort.go and policy_none.go.
    pub(super) fn align(&self, request: &ResourceList, stock: &Stock) -> Result<Affinity, Halt> {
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
}

/// Each manager's hints, with the memory manager's last.
pub(in crate::decide::admission) fn hints_for(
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
