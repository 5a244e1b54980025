//! The podresources messages, and their translation to plain data in a stable order.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use hyper::body::Body;
use prost::Message;

use super::reply::{Fault, Reply, Span};
use crate::base::units::NodeId;
use crate::model::dra::DraId;
use crate::model::kubelet::{
    DeviceIdsBuilder, IdSetBuilder, ListedContainer, ListedPod, MemoryBlock, OnNoNode, PodName, Resources,
};

tonic::include_proto!("v1");

/// In one container, or on offer. GPU sharing by the MiB makes 650,000 of eight GPUs.
const MOST_DEVICE_IDS: usize = 2_000_000;

/// The numbers of the fields that lead to devices.
pub(super) const LIST_PODS: u32 = 1;
const POD_CONTAINERS: u32 = 3;
const CONTAINER_DEVICES: u32 = 2;
const ALLOCATABLE_DEVICES: u32 = 1;

pub(super) async fn read_allocatable(mut reply: Reply<impl Body<Data = Bytes> + Unpin>) -> Result<Resources, Fault> {
    let (devices, others) = Devices::read(&mut reply, Span::WHOLE, ALLOCATABLE_DEVICES).await?;
    reply.close().await?;
    AllocatableResourcesResponse::decode(&*others)?.with(devices)
}

/// Never holds more than one of its device entries as it came.
pub(super) async fn read_pod(
    reply: &mut Reply<impl Body<Data = Bytes> + Unpin>,
    pod: Span,
) -> Result<ListedPod, Fault> {
    let (mut containers, mut of_pod) = (Vec::new(), Vec::new());
    while let Some(container) = reply.seek(pod, POD_CONTAINERS, &mut of_pod).await? {
        let (devices, others) = Devices::read(reply, container, CONTAINER_DEVICES).await?;
        containers.push(ContainerResources::decode(&*others)?.with(devices)?);
    }
    Ok(ListedPod { containers, ..PodResources::decode(&*of_pod)?.translate()? })
}

impl AllocatableResourcesResponse {
    pub(super) fn translate(self) -> Result<Resources, Fault> {
        self.with(Devices::default())
    }

    fn with(self, devices: Devices) -> Result<Resources, Fault> {
        resources(self.cpu_ids, self.memory, self.devices, devices)
    }
}

impl PodResources {
    pub(super) fn translate(self) -> Result<ListedPod, Fault> {
        let containers = self.containers.into_iter().map(|container| container.with(Devices::default()));
        Ok(ListedPod {
            pod: PodName { namespace: self.namespace, name: self.name },
            containers: containers.collect::<Result<_, _>>()?,
            pod_level: resources(self.cpu_ids, self.memory, Vec::new(), Devices::default())?,
        })
    }
}

impl ContainerResources {
    fn with(self, devices: Devices) -> Result<ListedContainer, Fault> {
        Ok(ListedContainer {
            name: self.name,
            resources: resources(self.cpu_ids, self.memory, self.devices, devices)?,
            claimed: self.dynamic_resources.iter().flat_map(|claim| &claim.claim_resources).map(claimed).collect(),
            claims: self.dynamic_resources.into_iter().map(|claim| claim.claim_name).collect(),
        })
    }
}

fn claimed(device: &ClaimResource) -> DraId {
    DraId { driver: device.driver_name.clone(), pool: device.pool_name.clone(), device: device.device_name.clone() }
}

/// The device entries so far. The kubelet sends one for each ID and each of its nodes.
#[derive(Default)]
struct Devices {
    by_resource: BTreeMap<String, DeviceIdsBuilder>,
    on_no_node: BTreeMap<String, IdSetBuilder>,
    count: usize,
}

impl Devices {
    /// The entries in field `tag` of a message, and its other fields still encoded.
    async fn read(
        reply: &mut Reply<impl Body<Data = Bytes> + Unpin>,
        message: Span,
        tag: u32,
    ) -> Result<(Self, Vec<u8>), Fault> {
        let (mut devices, mut others) = (Self::default(), Vec::new());
        while let Some(entry) = reply.seek(message, tag, &mut others).await? {
            devices.add(ContainerDevices::decode(&*reply.take(entry).await?)?)?;
        }
        Ok((devices, others))
    }

    fn add(&mut self, entry: ContainerDevices) -> Result<(), Fault> {
        self.count += entry.device_ids.len();
        if self.count > MOST_DEVICE_IDS {
            return Err(Fault::TooLarge(format!("{MOST_DEVICE_IDS} device IDs")));
        }
        if entry.topology.iter().flat_map(|topology| &topology.nodes).any(|node| node.id < 0) {
            let on_no_node = self.on_no_node.entry(entry.resource_name.clone()).or_default();
            entry.device_ids.iter().try_for_each(|id| on_no_node.add(id.clone()))?;
        }
        if !entry.device_ids.is_empty() {
            self.by_resource.entry(entry.resource_name).or_default().add(nodes(entry.topology), entry.device_ids)?;
        }
        Ok(())
    }
}

fn resources(
    cpus: Vec<i64>,
    memory: Vec<ContainerMemory>,
    entries: Vec<ContainerDevices>,
    mut devices: Devices,
) -> Result<Resources, Fault> {
    let block = |block: ContainerMemory| MemoryBlock {
        nodes: nodes(block.topology),
        resource: block.memory_type,
        bytes: block.size,
    };
    let mut memory: Vec<_> = memory.into_iter().map(block).collect();
    memory.sort();
    entries.into_iter().try_for_each(|entry| devices.add(entry))?;
    Ok(Resources {
        cpus: cpus.into_iter().filter_map(|cpu| u32::try_from(cpu).ok()).collect(),
        memory,
        devices: devices.by_resource.into_iter().map(|(name, ids)| (name, ids.finish())).collect(),
        devices_on_no_node: OnNoNode(devices.on_no_node.into_iter().map(|(name, ids)| (name, ids.finish())).collect()),
    })
}

/// Plugins say -1 for "on no node".
fn nodes(topology: Option<TopologyInfo>) -> BTreeSet<NodeId> {
    topology
        .iter()
        .flat_map(|topology| &topology.nodes)
        .filter_map(|node| node.id.try_into().ok().map(NodeId))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::reply::tests::trickling;
    use super::*;
    use crate::testing::parsed;

    /// An allocatable reply with device `d` of resource `r`, followed by these topology bytes.
    async fn offered(topology: &[u8]) -> serde_json::Value {
        let device = [b"\x0a\x01r\x12\x01d", topology].concat();
        let reply = [&[0x0a, device.len() as u8], device.as_slice()].concat();
        json!(read_allocatable(trickling(&reply).await).await.unwrap())
    }

    #[tokio::test]
    async fn a_node_whose_id_protobuf_omits_is_node_0() {
        assert_eq!(offered(b"\x1a\x02\x0a\x00").await, json!({"devices": {"r": {"d": [0]}}}));
    }

    #[tokio::test]
    async fn no_topology_and_node_minus_1_both_mean_no_node_and_are_told_apart() {
        assert_eq!(offered(b"").await, json!({"devices": {"r": {"d": []}}}));
        assert_eq!(
            offered(b"\x1a\x0d\x0a\x0b\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01").await,
            json!({"devices": {"r": {"d": []}}, "devicesOnNoNode": [["r", "d"]]})
        );
    }

    #[tokio::test]
    async fn a_pod_reads_the_same_field_by_field_as_whole() {
        let device = |id, node| json!({"resourceName": "r", "deviceIds": [id], "topology": {"nodes": [{"ID": node}]}});
        let container =
            json!({"name": "app", "devices": [device("a", 0), device("b", 1), device("a", 1)], "cpuIds": [2]});
        let pod: PodResources =
            parsed(json!({"name": "p", "containers": [container, {"name": "idle"}], "cpuIds": [2, 3]}));

        let streamed = read_pod(&mut trickling(&pod.encode_to_vec()).await, Span::WHOLE).await.unwrap();

        assert_eq!(json!(streamed.containers[0].resources.devices), json!({"r": {"a": [0, 1], "b": [1]}}));
        assert_eq!(streamed, pod.translate().unwrap());
    }

    #[test]
    fn one_id_too_many_is_refused_by_name() {
        let mut devices = Devices { count: MOST_DEVICE_IDS, ..Devices::default() };
        let refusal = devices.add(parsed(json!({"deviceIds": ["a"]}))).unwrap_err();
        assert_eq!(refusal.to_string(), "its reply is over the limit of 2000000 device IDs");
    }
}
