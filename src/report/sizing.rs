//! A container's CPU, memory and GPUs, as the report shows and compares them.

use serde::{Deserialize, Serialize};

use super::amount::{Amount, Amounts};
use crate::base::input::null_as_default;
use crate::base::units::{CPU, MEMORY, Quantity};

/// The resources that the report's format counts as GPUs.
pub(super) const GPU_NAMES: [&str; 7] = [
    "amd.com/gpu",
    "google.com/tpu",
    "habana.ai/gaudi",
    "intel.com/gpu",
    "k8s.amazonaws.com/vgpu",
    "nvidia.com/gpu",
    "nvidia.com/gpu.shared",
];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    #[serde(deserialize_with = "null_as_default")]
    pub requests: Amounts,
    #[serde(deserialize_with = "null_as_default")]
    pub limits: Amounts,
}

/// Requests and limits, where a limit stands in for a missing request as it does in a pod.
#[derive(Clone, Debug, Default)]
pub(super) struct Sizing {
    pub requests: Side,
    pub limits: Side,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Side {
    cpu: Option<Amount>,
    memory: Option<Amount>,
    pub gpus: Amounts,
}

#[derive(Debug, Serialize)]
pub(crate) struct CpuAndMemory {
    #[serde(rename = "Memory")]
    pub memory: String,
    #[serde(rename = "CPU")]
    pub cpu: String,
}

impl Requirements {
    pub(super) fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.limits.is_empty()
    }

    pub(super) fn sizing(&self) -> Sizing {
        let limit = |name: &str| self.limits.get(name).copied();
        let is_set = |amount: &Amount| !amount.value.is_zero();
        let request = |name: &str| {
            let written = self.requests.get(name).copied();
            match name {
                CPU | MEMORY => written.filter(is_set).or(limit(name).filter(is_set)).or(written),
                _ => written.or(limit(name)),
            }
        };
        Sizing { requests: Side::new(request), limits: Side::new(limit) }
    }
}

impl Sizing {
    /// By value, with unset as zero.
    pub(super) fn equals(&self, other: &Self) -> bool {
        self.requests.values().eq(other.requests.values()) && self.limits.values().eq(other.limits.values())
    }
}

impl Side {
    fn new(amount: impl Fn(&str) -> Option<Amount>) -> Self {
        let gpus = GPU_NAMES.iter().filter_map(|&name| amount(name).map(|found| (name.to_owned(), found))).collect();
        Self { cpu: amount(CPU), memory: amount(MEMORY), gpus }
    }

    fn values(&self) -> impl Iterator<Item = Quantity> {
        let gpus = GPU_NAMES.iter().map(|&name| self.gpus.get(name).copied());
        [self.cpu, self.memory].into_iter().chain(gpus).map(|amount| amount.unwrap_or_default().value)
    }

    pub(super) fn shown(&self, unset: &str) -> CpuAndMemory {
        let show = |amount: Option<Amount>| amount.map_or_else(|| unset.to_owned(), |amount| amount.to_string());
        CpuAndMemory { memory: show(self.memory), cpu: show(self.cpu) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn sizing(resources: Value) -> Sizing {
        Requirements::deserialize(resources).unwrap().sizing()
    }

    #[test]
    fn a_template_with_only_limits_equals_the_pod_made_from_it() {
        let template = sizing(json!({"limits": {"cpu": 0.5, "memory": "1024Mi", "amd.com/gpu": 1}}));
        let applied = json!({"cpu": "500m", "memory": "1Gi", "amd.com/gpu": "1", "example.com/nic": "2"});
        assert!(template.equals(&sizing(json!({"requests": applied, "limits": applied}))));
        assert!(!template.equals(&sizing(json!({"limits": {"cpu": "500m", "memory": "1Gi"}}))));
    }
}
