//! The kubelet's replies as other programs see and supply them: in plain maps, where we pack the device IDs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId};
use crate::model::kubelet::{self as model, MemoryBlock, PodName};
use crate::sources::kubelet::{KubeletClient, Replies};

/// Where a scan gets the kubelet's two replies. Implement it to put a client of your own in.
pub trait PodResourcesSource {
    /// The `List` reply: the pods, and what they hold. A source may share a pod between its replies.
    fn list(&mut self) -> impl Future<Output = Result<Vec<Arc<ListedPod>>, Error>> + Send;

    /// The `GetAllocatableResources` reply: all that the kubelet can grant, in use or not.
    fn allocatable(&mut self) -> impl Future<Output = Result<Resources, Error>> + Send;
}

/// Resource name, then device ID, then the NUMA nodes that the device is on (none if it has no topology).
pub type Devices = BTreeMap<String, BTreeMap<String, BTreeSet<NodeId>>>;

/// Exclusive CPUs, pinned memory and devices: what one container holds, or all that the kubelet can grant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Resources {
    /// Exclusive CPUs.
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: CpuSet,
    /// Blocks of memory and hugepages.
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Vec<MemoryBlock>,
    /// Devices from device plugins.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Devices,
    #[serde(rename = "devicesOnNoNode", skip_serializing_if = "is_default")]
    devices_on_no_node: model::OnNoNode,
}

/// A pod in the kubelet's `List` reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListedPod {
    /// Which pod it is. The reply has no UID.
    pub pod: PodName,
    /// Its sidecars and app containers. Plain init containers are never listed.
    #[serde(default)]
    pub containers: Vec<ListedContainer>,
    /// What the pod holds as a whole, its containers' share included. Kubelets fill this from 1.37.
    #[serde(default, rename = "podLevel", skip_serializing_if = "is_default")]
    pub pod_level: Resources,
}

/// A container in the kubelet's `List` reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListedContainer {
    /// The container's name.
    pub name: String,
    /// What it holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
    /// The names of its DRA claims, which belong to no zone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: Vec<String>,
}

impl<Source: PodResourcesSource> PodResourcesSource for &mut Source {
    fn list(&mut self) -> impl Future<Output = Result<Vec<Arc<ListedPod>>, Error>> + Send {
        (**self).list()
    }

    fn allocatable(&mut self) -> impl Future<Output = Result<Resources, Error>> + Send {
        (**self).allocatable()
    }
}

impl PodResourcesSource for KubeletClient {
    async fn list(&mut self) -> Result<Vec<Arc<ListedPod>>, Error> {
        Ok(Replies::list(self).await?.iter().map(|pod| Arc::new(ListedPod::unpacked(pod))).collect())
    }

    async fn allocatable(&mut self) -> Result<Resources, Error> {
        Ok(Resources::unpacked(&Replies::allocatable(self).await?))
    }
}

pub(super) struct Packing<Source>(pub Source);

impl<Source: PodResourcesSource> Replies for Packing<Source> {
    async fn list(&mut self) -> Result<Vec<Arc<model::ListedPod>>, Error> {
        self.0.list().await?.iter().map(|pod| pod.packed().map(Arc::new)).collect()
    }

    async fn allocatable(&mut self) -> Result<model::Resources, Error> {
        self.0.allocatable().await?.packed()
    }
}

impl ListedPod {
    fn unpacked(pod: &model::ListedPod) -> Self {
        let container = |each: &model::ListedContainer| ListedContainer {
            name: each.name.clone(),
            resources: Resources::unpacked(&each.resources),
            claims: each.claims.clone(),
        };
        let containers = pod.containers.iter().map(container).collect();
        Self { pod: pod.pod.clone(), containers, pod_level: Resources::unpacked(&pod.pod_level) }
    }

    fn packed(&self) -> Result<model::ListedPod, Error> {
        let container = |each: &ListedContainer| {
            let (name, claims) = (each.name.clone(), each.claims.clone());
            each.resources.packed().map(|resources| model::ListedContainer {
                name,
                resources,
                claims,
                claimed: Vec::new(),
            })
        };
        let containers = self.containers.iter().map(container).collect::<Result<_, _>>()?;
        Ok(model::ListedPod { pod: self.pod.clone(), containers, pod_level: self.pod_level.packed()? })
    }
}

impl Resources {
    fn unpacked(packed: &model::Resources) -> Self {
        let model::Resources { cpus, memory, devices, devices_on_no_node } = packed.clone();
        let devices = devices.into_iter().map(|(name, ids)| (name, ids.to_map())).collect();
        Self { cpus, memory, devices, devices_on_no_node }
    }

    fn packed(&self) -> Result<model::Resources, Error> {
        let Self { cpus, memory, devices, devices_on_no_node } = self.clone();
        let mut packed = model::Resources { cpus, memory, devices_on_no_node, ..Default::default() };
        for (name, ids) in devices {
            let mut builder = model::DeviceIdsBuilder::default();
            ids.into_iter().try_for_each(|(id, nodes)| builder.add(nodes, [id])).map_err(Error::other)?;
            packed.devices.insert(name, builder.finish());
        }
        Ok(packed)
    }
}
