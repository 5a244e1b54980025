//! What a pod asks of a kubelet's resource managers. Replicas share one value, and so their verdicts.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::units::is_extended;
use crate::decide::admission::Kubelet;
use crate::model::candidate::Candidate;
use crate::model::cluster::{Pod, PodSpec, Qos};

#[derive(Debug)]
pub(crate) struct Demand {
    /// Equal for equal demands, as long as one of them is in use.
    pub(super) id: u64,
    class: Qos,
    pub(super) pod: Candidate,
}

impl Demand {
    pub(super) fn concerns(&self, kubelet: &Kubelet) -> bool {
        kubelet.is_sensitive(&self.pod.spec, self.class)
    }

    pub(super) fn priority(&self) -> i32 {
        self.pod.spec.priority.unwrap_or_default()
    }
}

/// Whether the managers of some node might act on the pod.
pub(crate) fn may_be_sensitive(pod: &PodSpec, class: Qos) -> bool {
    class == Qos::Guaranteed
        || pod.all_containers().any(|container| container.resources.limits.keys().any(|name| is_extended(name)))
}

#[derive(Clone, Debug, Default)]
pub(super) struct Demands {
    by_spec: HashMap<Vec<u8>, Arc<Demand>>,
    made: u64,
}

impl Demands {
    /// `None` for a pod that no manager of any node would touch.
    pub fn of(&mut self, pod: &Pod) -> Option<Arc<Demand>> {
        let class = pod.qos();
        if !may_be_sensitive(&pod.spec, class) {
            return None;
        }
        let mut pod = Candidate::copy_of(pod);
        pod.spec.termination_grace_period_seconds = None;
        let key = serde_json::to_vec(&(&pod.spec, class)).expect("a spec's maps have text for keys");
        let demand = self.by_spec.entry(key).or_insert_with(|| {
            self.made += 1;
            Arc::new(Demand { id: self.made, class, pod })
        });
        Some(demand.clone())
    }

    pub fn drop_unused(&mut self) {
        self.by_spec.retain(|_, demand| Arc::strong_count(demand) > 1);
    }
}
