//! The report's `Nodes`: each node, and what its pods request of it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::amount::{Amount, Amounts};
use super::inventory::IDENTITY;
use super::pod::Pod;
use super::projection::Shape::{Computed, Object, Objects, Verbatim};
use super::projection::{Field, Record, field, project, scrub, text};
use super::sizing::GPU_NAMES;
use super::zones::Topology;
use crate::base::units::{CPU, MEMORY, Quantity};

const PODS: &str = "pods";
/// The format's schema demands these, though Windows nodes and some kernels have none.
const ALWAYS_LISTED: [&str; 3] = ["hugepages-1Gi", "hugepages-2Mi", "ephemeral-storage"];

const TAINT: &[Field] =
    &[text("Key", "/key").or_blank(), text("Value", "/value"), text("Effect", "/effect").or_blank()];
const ADDRESS: &[Field] = &[text("Type", "/type").or_blank(), text("Address", "/address").or_blank()];
const CONDITION: &[Field] = &[
    text("Type", "/type").or_blank(),
    text("Status", "/status").or_blank(),
    text("Reason", "/reason"),
    text("Message", "/message"),
    text("LastTransitionTime", "/lastTransitionTime").or(|| "0001-01-01T00:00:00Z".into()),
];
const NODE_INFO: &[Field] = &[
    text("Architecture", "/architecture"),
    text("OperatingSystem", "/operatingSystem"),
    text("OSImage", "/osImage"),
    text("ContainerRuntimeVersion", "/containerRuntimeVersion"),
    text("KernelVersion", "/kernelVersion"),
    text("KubeletVersion", "/kubeletVersion"),
];
const DETAILS: &[Field] = &[
    text("CreationTimestamp", "/metadata/creationTimestamp"),
    field("IsControlPlaneNode", "/metadata/labels", Computed(has_control_plane_role)).or(|| false.into()),
    field("Unschedulable", "/spec/unschedulable", Verbatim).or(|| false.into()),
    text("ProviderID", "/spec/providerID"),
    field("Taints", "/spec/taints", Objects(TAINT)),
    field("Addresses", "/status/addresses", Objects(ADDRESS)),
    field("Conditions", "/status/conditions", Objects(CONDITION)),
    text("KubeletVersion", "/status/nodeInfo/kubeletVersion").or_blank(),
    text("KubeProxyVersion", "/status/nodeInfo/kubeProxyVersion").or_blank(),
    field("NodeInfo", "/status/nodeInfo", Object(NODE_INFO)).or(|| Record::new().into()),
];

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct NodeSummary {
    #[serde(flatten)]
    details: Record,
    pub capacity: Amounts,
    allocatable: Amounts,
    #[serde(flatten)]
    pub allocated: Allocation,
    pub utilization: Utilization,
    #[serde(flatten)]
    pub topology: Option<Topology>,
}

/// The sum over a node's pods that have not finished.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Allocation {
    #[serde(rename = "AllocatedRequests")]
    pub requests: Amounts,
    #[serde(rename = "AllocatedLimits")]
    pub limits: Amounts,
}

/// Allocated over capacity, where 1 is full. Despite the name, it is not use.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Utilization {
    pub cpu_requests_fraction: f64,
    pub cpu_limits_fraction: f64,
    pub memory_requests_fraction: f64,
    pub memory_limits_fraction: f64,
    pub gpu_requests_fraction: f64,
    gpu_limits_fraction: f64,
}

impl Default for Allocation {
    fn default() -> Self {
        let nothing: Amounts = [CPU, MEMORY, PODS].map(|name| (name.to_owned(), Amount::default())).into();
        Self { requests: nothing.clone(), limits: nothing }
    }
}

impl Allocation {
    pub(super) fn charge(&mut self, pod: &Pod) {
        for (totals, amounts) in [(&mut self.requests, pod.requests()), (&mut self.limits, pod.limits())] {
            for (name, amount) in amounts.into_iter().chain([(PODS.to_owned(), Amount::of(PODS, Quantity::whole(1)))]) {
                let total = totals.entry(name).or_default();
                *total = total.plus(amount);
            }
        }
    }

    pub(crate) fn pods(&self) -> u64 {
        self.requests.get(PODS).map_or(0, |count| count.value.value())
    }
}

impl NodeSummary {
    pub(super) fn new(mut node: Value, allocated: Allocation) -> Self {
        scrub(&mut node);
        let [capacity, allocatable] = ["capacity", "allocatable"].map(|key| {
            let mut amounts = Amounts::deserialize(&node["status"][key]).unwrap_or_default();
            for name in ALWAYS_LISTED {
                amounts.entry(name.to_owned()).or_default();
            }
            amounts
        });
        let utilization = Utilization {
            cpu_requests_fraction: fraction(&allocated.requests, &capacity, &[CPU]),
            cpu_limits_fraction: fraction(&allocated.limits, &capacity, &[CPU]),
            memory_requests_fraction: fraction(&allocated.requests, &capacity, &[MEMORY]),
            memory_limits_fraction: fraction(&allocated.limits, &capacity, &[MEMORY]),
            gpu_requests_fraction: fraction(&allocated.requests, &capacity, &GPU_NAMES),
            gpu_limits_fraction: fraction(&allocated.limits, &capacity, &GPU_NAMES),
        };
        let details = [IDENTITY, DETAILS].into_iter().flat_map(|fields| project(fields, &node)).collect();
        Self { details, capacity, allocatable, allocated, utilization, topology: None }
    }

    pub(crate) fn name(&self) -> &str {
        super::inventory::identity(&self.details).1
    }

    pub(crate) fn has_gpus(&self) -> bool {
        GPU_NAMES.iter().any(|&name| millis(&self.capacity, name) > 0.0)
    }
}

/// Counts only those of `names` that the node has.
fn fraction(allocated: &Amounts, capacity: &Amounts, names: &[&str]) -> f64 {
    let present = || names.iter().filter(|name| millis(capacity, name) > 0.0);
    let total = |amounts| present().map(|name| millis(amounts, name)).sum::<f64>();
    if present().next().is_some() { total(allocated) / total(capacity) } else { 0.0 }
}

fn millis(amounts: &Amounts, name: &str) -> f64 {
    amounts.get(name).map_or(0.0, |amount| amount.value.millis() as f64)
}

fn has_control_plane_role(labels: &Value) -> Option<Value> {
    let roles = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
    Some(roles.iter().any(|role| labels.get(role).is_some()).into())
}
