//! A node's NUMA zones, and how much of what is free there lies in pieces.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::amount::Amount;
use crate::base::units::{NodeId, Quantity};
use crate::decide::stranding::Stranding;
use crate::model::nrt::{self, Nrt};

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
    largest_fit: Amount,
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
        let Stranding { available, largest_fit, stranded } =
            Stranding::of(resource, zones, |zone, name| zone.counts(name));
        let amount = |count| Amount::of(resource, Quantity::whole(count));
        Self { available: amount(available), largest_fit: amount(largest_fit), stranded: amount(stranded) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::units::{CPU, MEMORY};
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
