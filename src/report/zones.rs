//! A node's NUMA zones, and how much of what is free there lies in pieces.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::amount::Amount;
use crate::base::units::{CPU, MEMORY, NodeId, Quantity};
use crate::model::nrt::{self, Counts, Nrt};

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Topology {
    #[serde(skip_serializing_if = "Option::is_none")]
    topology_policy: Option<String>,
    pub zones: Vec<Zone>,
    pub fragmentation: BTreeMap<String, Fragmentation>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Zone {
    name: String,
    #[serde(rename = "NUMANode")]
    numa_node: Option<NodeId>,
    resources: BTreeMap<String, ZoneResource>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
struct ZoneResource {
    capacity: Amount,
    allocatable: Amount,
    available: Amount,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Fragmentation {
    available: Amount,
    /// The most that one zone can give one pod.
    largest_fit: Amount,
    /// What is free in zones that have run out of CPUs or memory, and in partly used zones other than the roomiest.
    pub stranded: Amount,
}

impl Topology {
    pub(super) fn new(object: &Nrt) -> Self {
        let mut zones: Vec<&nrt::Zone> = object.numa_zones().collect();
        zones.sort_by_key(|zone| zone.kernel_id());
        let names: BTreeSet<&String> = zones.iter().flat_map(|zone| &zone.resources).map(|each| &each.name).collect();
        Self {
            topology_policy: object.policy().map(|policy| policy.name().into()),
            fragmentation: names.into_iter().map(|name| (name.clone(), Fragmentation::new(name, &zones))).collect(),
            zones: zones.into_iter().map(Zone::new).collect(),
        }
    }
}

impl Zone {
    fn new(zone: &nrt::Zone) -> Self {
        let resource = |each: &nrt::Resource| {
            let [capacity, allocatable, available] =
                [each.capacity, each.allocatable, each.available].map(|value| Amount::of(&each.name, value));
            (each.name.clone(), ZoneResource { capacity, allocatable, available })
        };
        let resources = zone.resources.iter().map(resource).collect();
        Self { name: zone.name.clone(), numa_node: zone.kernel_id(), resources }
    }
}

impl Fragmentation {
    fn new(resource: &str, zones: &[&nrt::Zone]) -> Self {
        let is_whole = |counts: &Counts| counts.available >= counts.allocatable;
        let (mut open, mut spent) = (Vec::new(), Vec::new());
        for zone in zones {
            let mut essentials = [CPU, MEMORY].into_iter().filter_map(|name| zone.counts(name));
            let has_run_out = essentials.any(|counts| counts.available == 0 && counts.allocatable > 0);
            if has_run_out { &mut spent } else { &mut open }.extend(zone.counts(resource));
        }
        open.sort_by_key(|counts| (counts.available, is_whole(counts)));
        let roomiest = open.pop();
        let total = |zones: &mut dyn Iterator<Item = &Counts>| {
            Amount::of(resource, zones.map(|counts| Quantity::whole(counts.available)).sum())
        };
        Self {
            available: total(&mut roomiest.iter().chain(&open).chain(&spent)),
            largest_fit: total(&mut roomiest.iter()),
            stranded: total(&mut open.iter().filter(|counts| !is_whole(counts)).chain(&spent)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::ledger::Ledger;
    use crate::decide::nrt::render;
    use crate::model::snapshot::Snapshot;
    use crate::testing::{GI, base_node, cpus};

    /// Available, largest fit and stranded.
    fn figures(node: &Snapshot, resource: &str) -> [String; 3] {
        let object = render(node, &Ledger::of(node), &Default::default()).object;
        let Fragmentation { available, largest_fit, stranded } = Topology::new(&object).fragmentation[resource];
        [available, largest_fit, stranded].map(|amount| amount.to_string())
    }

    #[test]
    fn an_idle_node_strands_nothing() {
        assert_eq!(figures(&base_node(), CPU), ["7", "4", "0"]);
    }

    #[test]
    fn the_smaller_leftover_is_stranded() {
        assert_eq!(figures(&base_node().running("a", cpus("1")).running("b", cpus("4")), CPU), ["5", "3", "2"]);
    }

    #[test]
    fn a_zone_without_free_cpus_strands_its_memory() {
        let node = base_node().running("a", cpus("4-7").with_memory(MEMORY, GI, &[1]));
        let node = node.running("b", cpus("1").with_memory(MEMORY, 6 * GI, &[0]));
        assert_eq!(figures(&node, MEMORY), ["9Gi", "2Gi", "7Gi"]);
    }
}
