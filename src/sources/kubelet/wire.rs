//! The podresources messages, and their translation to plain data in a stable order.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::units::NodeId;
use crate::model::kubelet::{ListedContainer, ListedPod, MemoryBlock, PodName, Resources};

tonic::include_proto!("v1");

impl From<ListPodResourcesResponse> for Vec<Arc<ListedPod>> {
    fn from(reply: ListPodResourcesResponse) -> Self {
        let mut pods: Self = reply.pod_resources.into_iter().map(|pod| Arc::new(pod.into())).collect();
        pods.sort_by(|a, b| a.pod.cmp(&b.pod));
        pods
    }
}

impl From<AllocatableResourcesResponse> for Resources {
    fn from(reply: AllocatableResourcesResponse) -> Self {
        resources(reply.cpu_ids, reply.memory, reply.devices)
    }
}

impl From<PodResources> for ListedPod {
    fn from(pod: PodResources) -> Self {
        let container = |container: ContainerResources| ListedContainer {
            name: container.name,
            resources: resources(container.cpu_ids, container.memory, container.devices),
            claims: container.dynamic_resources.into_iter().map(|claim| claim.claim_name).collect(),
        };
        Self {
            pod: PodName { namespace: pod.namespace, name: pod.name },
            containers: pod.containers.into_iter().map(container).collect(),
            pod_level: resources(pod.cpu_ids, pod.memory, Vec::new()),
        }
    }
}

fn resources(cpus: Vec<i64>, memory: Vec<ContainerMemory>, devices: Vec<ContainerDevices>) -> Resources {
    let block = |block: ContainerMemory| MemoryBlock {
        nodes: nodes(block.topology.as_ref()),
        resource: block.memory_type,
        bytes: block.size,
    };
    let mut resources = Resources {
        cpus: cpus.into_iter().filter_map(|cpu| u32::try_from(cpu).ok()).collect(),
        memory: memory.into_iter().map(block).collect(),
        ..Resources::default()
    };
    resources.memory.sort();
    // A device on several nodes comes once for each.
    for entry in devices {
        for id in &entry.device_ids {
            resources.add_device(&entry.resource_name, id, nodes(entry.topology.as_ref()));
            if entry.topology.iter().flat_map(|topology| &topology.nodes).any(|node| node.id < 0) {
                resources.devices_on_no_node.insert((entry.resource_name.clone(), id.clone()));
            }
        }
    }
    resources
}

/// Plugins say -1 for "on no node".
fn nodes(topology: Option<&TopologyInfo>) -> BTreeSet<NodeId> {
    topology
        .iter()
        .flat_map(|topology| &topology.nodes)
        .filter_map(|node| node.id.try_into().ok().map(NodeId))
        .collect()
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    /// An allocatable reply with device `d` of resource `r`, followed by these topology bytes.
    fn device_nodes(topology: &[u8]) -> Vec<NodeId> {
        let device = [b"\x0a\x01r\x12\x01d", topology].concat();
        let reply = [&[0x0a, device.len() as u8], device.as_slice()].concat();
        let resources = Resources::from(AllocatableResourcesResponse::decode(reply.as_slice()).unwrap());
        resources.devices["r"]["d"].iter().copied().collect()
    }

    #[test]
    fn a_node_whose_id_protobuf_omits_is_node_0() {
        assert_eq!(device_nodes(b"\x1a\x02\x0a\x00"), [NodeId(0)]);
    }

    #[test]
    fn no_topology_and_node_minus_1_both_mean_no_node() {
        assert_eq!(device_nodes(b""), []);
        assert_eq!(device_nodes(b"\x1a\x0d\x0a\x0b\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), []);
    }
}
