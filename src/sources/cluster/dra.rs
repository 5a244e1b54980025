//! One node's DRA devices from its ResourceSlices, and who has them from ResourceClaims.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Api, ApiError, escape};
use crate::base::input::null_as_default;
use crate::base::units::NodeId;
use crate::model::cluster::{Metadata, Pod};
use crate::model::dra::{Allocation, Dra, DraDevice, DraId};
use crate::model::kubelet::ListedContainer;
use crate::model::snapshot::Snapshot;

/// Newest first. Clusters before 1.34 serve only the beta ones, and only if asked to.
const VERSIONS: [&str; 3] = ["v1", "v1beta2", "v1beta1"];

/// The standard attribute, then those of single drivers. A name without a domain belongs to the device's own driver.
const ZONE: [&str; 4] = ["resource.kubernetes.io/numaNode", "dra.net/numaNode", "dra.cpu/numaNodeID", "numaNode"];
const ADDRESS: [&str; 4] = ["resource.kubernetes.io/pciBusID", "dra.net/pciAddress", "pciAddress", "pcieBusID"];
const ROOT: [&str; 1] = ["resource.kubernetes.io/pcieRoot"];

/// Claims are passed over where they may not be read. Only a list finds those that the kubelet does not name.
pub(crate) async fn read(api: &Api, snapshot: &Snapshot) -> Result<Dra, ApiError> {
    let mut dra = read_devices(api, &snapshot.node_name).await?;
    let pods = snapshot.pods.iter().flatten();
    let claiming = pods.filter(|pod| !pod.spec.resource_claims.is_empty() && !pod.is_finished());
    for namespace in claiming.map(|pod| &pod.metadata.namespace).collect::<BTreeSet<_>>() {
        match list::<Claim>(api, &format!("namespaces/{}/resourceclaims", escape(namespace))).await {
            Err(error) if error.is_forbidden() => {}
            claims => dra.allocations.extend(claims?.into_iter().flat_map(Claim::allocations)),
        }
    }
    match update_claims(api, snapshot, &mut dra).await {
        Err(error) if !error.is_forbidden() => Err(error),
        _ => Ok(dra),
    }
}

pub(crate) async fn read_devices(api: &Api, node_name: &str) -> Result<Dra, ApiError> {
    list(api, &format!("resourceslices?fieldSelector=spec.nodeName%3D{}", escape(node_name))).await.map(offered)
}

/// Drops the claims of other pods, and gets those that the kubelet names and `dra` lacks.
pub(crate) async fn update_claims(api: &Api, snapshot: &Snapshot, dra: &mut Dra) -> Result<(), ApiError> {
    let pods = snapshot.pods.iter().flatten().filter(|pod| !pod.is_finished());
    dra.allocations.retain(|allocation| pods.clone().any(|pod| allocation.pods.contains(&pod.metadata.uid)));
    for (pod, container) in claimants(snapshot) {
        let Metadata { namespace, uid, .. } = &pod.metadata;
        if !dra.has_claims_for(uid, &container.claimed) {
            for name in &container.claims {
                let path = format!("namespaces/{}/resourceclaims/{}", escape(namespace), escape(name));
                dra.allocations.extend(find::<Claim>(api, &path).await?.into_iter().flat_map(Claim::allocations));
            }
        }
    }
    Ok(())
}

/// The containers that the kubelet lists with DRA devices.
pub(crate) fn claimants(snapshot: &Snapshot) -> Vec<(&Arc<Pod>, &ListedContainer)> {
    let mut found = Vec::new();
    for listed in &snapshot.listed {
        for container in listed.containers.iter().filter(|container| !container.claimed.is_empty()) {
            let pod = snapshot.pods.iter().flatten().find(|pod| pod.cmp_name(&listed.pod).is_eq());
            found.extend(pod.filter(|pod| !pod.is_finished()).map(|pod| (pod, container)));
        }
    }
    found
}

async fn find<T: DeserializeOwned>(api: &Api, object: &str) -> Result<Option<T>, ApiError> {
    for version in VERSIONS {
        if let Some(found) = api.find(&format!("/apis/resource.k8s.io/{version}/{object}")).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Empty on a cluster without DRA.
async fn list<T: DeserializeOwned>(api: &Api, collection: &str) -> Result<Vec<T>, ApiError> {
    for version in VERSIONS {
        match api.list(&format!("/apis/resource.k8s.io/{version}/{collection}")).await {
            Err(error) if error.is_not_found() => {}
            listed => return listed,
        }
    }
    Ok(Vec::new())
}

/// A driver that changes a pool raises its generation, and the slices of the last one linger for a moment.
fn offered(slices: Vec<Slice>) -> Dra {
    let is_current = |spec: &&SliceSpec| {
        let mut same_pool = slices.iter().map(|other| &other.spec).filter(|other| other.pool_key() == spec.pool_key());
        same_pool.all(|other| other.pool.generation <= spec.pool.generation)
    };
    let current = slices.iter().map(|slice| &slice.spec).filter(is_current);
    let mut devices: Vec<DraDevice> =
        current.clone().flat_map(|spec| spec.devices.iter().map(|device| device.described(spec))).collect();
    devices.sort_by(|a, b| a.id.cmp(&b.id));
    let lacks_slices = |spec: &&SliceSpec| {
        current.clone().filter(|other| other.pool_key() == spec.pool_key()).count() < spec.pool.resource_slice_count
    };
    let incomplete = current.clone().filter(lacks_slices).map(|spec| spec.pool_key().join("/")).collect();
    Dra { devices, incomplete, allocations: Vec::new() }
}

#[derive(Deserialize)]
struct Slice {
    spec: SliceSpec,
}

#[derive(Deserialize)]
struct SliceSpec {
    driver: String,
    pool: Pool,
    #[serde(default, deserialize_with = "null_as_default")]
    devices: Vec<Device>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pool {
    name: String,
    generation: i64,
    resource_slice_count: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Device {
    name: String,
    attributes: BTreeMap<String, Value>,
    consumes_counters: Vec<Value>,
    /// Where `v1beta1` keeps those two.
    basic: Option<Box<Device>>,
}

impl SliceSpec {
    fn pool_key(&self) -> [&str; 2] {
        [&self.driver, &self.pool.name]
    }
}

impl Device {
    fn described(&self, spec: &SliceSpec) -> DraDevice {
        let Self { attributes, consumes_counters, .. } = self.basic.as_deref().unwrap_or(self);
        let named = |name: &str| {
            let short = name.strip_prefix(&spec.driver).and_then(|rest| rest.strip_prefix('/')).unwrap_or(name);
            attributes.get(short).or_else(|| attributes.get(&format!("{}/{short}", spec.driver)))
        };
        let text = |names: &[&str]| names.iter().find_map(|name| Some(named(name)?["string"].as_str()?.to_owned()));
        // Drivers write -1 for "unknown". A list has the device's own zone first.
        let zone = |value: &Value| value["int"].as_u64().or(value["ints"][0].as_u64())?.try_into().ok();
        DraDevice {
            id: DraId { driver: spec.driver.clone(), pool: spec.pool.name.clone(), device: self.name.clone() },
            numa_node: ZONE.iter().find_map(|name| zone(named(name)?)).map(NodeId),
            pci_address: text(&ADDRESS),
            pcie_root: text(&ROOT),
            counter_sets: consumes_counters
                .iter()
                .filter_map(|each| Some(each["counterSet"].as_str()?.into()))
                .collect(),
        }
    }
}

#[derive(Deserialize)]
struct Claim {
    #[serde(default)]
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimStatus {
    allocation: Value,
    reserved_for: Vec<Metadata>,
}

impl Claim {
    fn allocations(self) -> Vec<Allocation> {
        let ClaimStatus { allocation, reserved_for } = self.status;
        let allocation_of = |result: &Value| {
            Some(Allocation {
                id: DraId::deserialize(result).ok()?,
                pods: reserved_for.iter().map(|pod| pod.uid.clone()).collect(),
                admin_access: result["adminAccess"] == true,
            })
        };
        allocation["devices"]["results"].as_array().into_iter().flatten().filter_map(allocation_of).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parsed;

    fn slice(driver: &str, generation: i64, device: Value) -> Slice {
        let pool = json!({"name": "p", "generation": generation, "resourceSliceCount": 2});
        parsed(json!({"spec": {"driver": driver, "pool": pool, "devices": [device]}}))
    }

    #[test]
    fn each_driver_names_the_zone_its_own_way_and_minus_1_is_none() {
        let standard = "resource.kubernetes.io/numaNode";
        for (driver, device, zone) in [
            ("gpu.nvidia.com", json!({"attributes": {standard: {"int": 0}, "numaNode": {"int": 1}}}), Some(0)),
            ("gpu.nvidia.com", json!({"attributes": {standard: {"ints": [8, 0]}}}), Some(8)),
            ("dra.cpu", json!({"attributes": {"numaNodeID": {"int": 1}}}), Some(1)),
            ("dra.net", json!({"basic": {"attributes": {"dra.net/numaNode": {"int": 1}}}}), Some(1)),
            ("sriov.example", json!({"attributes": {"dra.net/numaNode": {"int": -1}}}), None),
            ("other.example", json!({"attributes": {"numaNodeID": {"int": 1}}}), None),
        ] {
            assert_eq!(
                offered(vec![slice(driver, 1, device.clone())]).devices[0].numa_node,
                zone.map(NodeId),
                "{device}"
            );
        }
    }

    #[test]
    fn only_a_pools_highest_generation_counts_and_it_may_lack_slices() {
        let slices = [("a", 1, "old"), ("a", 2, "new"), ("b", 1, "one"), ("b", 1, "two")];
        let dra =
            offered(slices.map(|(driver, generation, name)| slice(driver, generation, json!({"name": name}))).into());
        assert_eq!(Vec::from_iter(dra.devices.iter().map(|device| device.id.to_string())), ["a/new", "b/one", "b/two"]);
        assert_eq!(dra.incomplete, ["a/p".to_owned()].into());
    }

    #[test]
    fn a_partition_names_what_it_is_cut_from() {
        let dra = offered(vec![slice("a", 1, json!({"consumesCounters": [{"counterSet": "gpu-0", "counters": {}}]}))]);
        assert_eq!(dra.devices[0].counter_sets, ["gpu-0".to_owned()].into());
    }
}
