//! Capacity, what is held back from it, and allocatable.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Evidence, Resource};
use crate::base::units::{MEMORY, Quantity, is_memory};
use crate::model::cgroups::Cgroups;
use crate::model::kubelet::KubeletConfig;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Capacity {
    pub capacity: Option<i128>,
    /// These add up to capacity less allocatable. What the kubelet's configuration does not explain is `other`.
    pub reservations: BTreeMap<&'static str, i128>,
    pub allocatable: Option<i128>,
    pub percent_of_capacity: Option<i128>,
    pub percent_of_allocatable: Option<i128>,
}

impl Capacity {
    pub(super) fn new(resource: Resource, used: i128, evidence: &Evidence, cgroups: Option<&Cgroups>) -> Self {
        let status = evidence.node.as_ref().map(|node| &node.status);
        let zones =
            cgroups.filter(|_| resource == Resource::Memory).into_iter().flat_map(|cgroups| cgroups.zones.values());
        let in_zones = zones.map(|zone| i128::from(zone.total)).reduce(|sum, total| sum + total);
        let capacity = status.and_then(|status| resource.listed(&status.capacity)).or(in_zones);
        let allocatable = status.and_then(|status| resource.listed(&status.allocatable));
        Self {
            capacity,
            reservations: capacity
                .zip(allocatable)
                .map(|(all, left)| reservations(resource, all, left, evidence))
                .unwrap_or_default(),
            allocatable,
            percent_of_capacity: percent(used, capacity),
            percent_of_allocatable: percent(used, allocatable),
        }
    }

    pub(crate) fn share_of_allocatable(&self, amount: i128) -> Option<i128> {
        percent(amount, self.allocatable)
    }
}

/// Cut down to a whole number, as `kubectl top` does.
fn percent(part: i128, whole: Option<i128>) -> Option<i128> {
    (part * 100).checked_div(whole?)
}

fn reservations(
    resource: Resource,
    capacity: i128,
    allocatable: i128,
    evidence: &Evidence,
) -> BTreeMap<&'static str, i128> {
    let mut left = capacity - allocatable;
    let mut lines = BTreeMap::new();
    if resource == Resource::Memory {
        lines.insert("hugepages", hugepages(evidence));
        left -= hugepages(evidence);
    }
    let configured =
        evidence.kubelet_config.as_deref().map(|config| configured(resource, capacity, config)).unwrap_or_default();
    let explained: i128 = configured.iter().map(|(_, amount)| amount).sum();
    // More than the Node shows means that the running kubelet does not follow this file.
    if explained <= left {
        lines.extend(configured);
        left -= explained;
    }
    lines.insert("other", left);
    lines.retain(|_, amount| *amount != 0);
    lines
}

fn configured(resource: Resource, capacity: i128, config: &KubeletConfig) -> Vec<(&'static str, i128)> {
    let capacity = Quantity::whole(capacity.try_into().unwrap_or_default());
    config.withheld(resource.name(), capacity).into_iter().map(|(key, amount)| (key, resource.amount(amount))).collect()
}

pub(super) fn hugepages(evidence: &Evidence) -> i128 {
    let capacity = evidence.node.iter().flat_map(|node| &node.status.capacity);
    capacity
        .filter(|(name, _)| is_memory(name) && *name != MEMORY)
        .map(|(_, bytes)| Resource::Memory.amount(*bytes))
        .sum()
}
