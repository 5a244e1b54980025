//! A measured node to build eviction's tests on. It has two zones of four CPUs and 8Gi, and CPU 0 is reserved.

use std::sync::Arc;

use serde_json::json;

use super::{Lending, Lent, Plan, Planner, Terms};
use crate::base::units::{MEMORY, NodeId};
pub(super) use crate::cli::eviction_args::tests::settings;
use crate::model::cgroups::{Cgroups, Memory, PodGroup};
use crate::model::cluster::Pod;
use crate::model::kubelet::Resources;
use crate::model::snapshot::Snapshot;
use crate::testing::{base_node, nothing, parsed, pod_object};

pub(super) const MI: u64 = 1 << 20;

/// A Job's pod that asks for this much reclaimed CPU and memory.
pub(super) fn reclaimed(name: &str, millicores: u64, mebibytes: u64) -> Pod {
    let policy = settings("").policy;
    let requests = json!({policy.resource(Lent::Cpu): millicores, policy.resource(Lent::Memory): mebibytes * MI});
    let mut pod = pod_object(name, requests);
    pod.metadata.owner_references = parsed(json!([{"kind": "Job", "controller": true}]));
    pod.spec.priority = Some(0);
    pod
}

pub(super) struct Lender {
    pub snapshot: Snapshot,
    pub cgroups: Cgroups,
}

impl Lender {
    pub(super) fn new() -> Self {
        let idle = json!({"cpu": {"nanocores": 0}});
        let cgroups = json!({"root": idle, "zones": {"0": {}, "1": {}}, "allPods": {"counters": idle}});
        Self { snapshot: base_node(), cgroups: parsed(cgroups) }
    }

    /// An owner with this much memory pinned in a zone, all of it in use.
    pub(super) fn pinning(self, zone: u32, mebibytes: u64) -> Self {
        let used = [0, 1].map(|each| if each == zone { mebibytes } else { 0 });
        let held = nothing().with_memory(MEMORY, mebibytes * MI, &[zone]);
        self.holding(pod_object(&format!("owner-{zone}"), json!({})), held, used)
    }

    /// A pod that is not pinned, with these Mi in each zone.
    pub(super) fn with(self, pod: Pod, used: [u64; 2]) -> Self {
        self.holding(pod, nothing(), used)
    }

    pub(super) fn holding(mut self, pod: Pod, held: Resources, used: [u64; 2]) -> Self {
        let memory = |mebibytes| Memory { unreclaimable: mebibytes * MI, ..Memory::default() };
        let counters = &mut self.group(&pod.metadata.name).counters;
        counters.zones = Some((0..).map(NodeId).zip(used.map(memory)).collect());
        counters.cpu.nanocores = Some(0);
        self.snapshot = self.snapshot.listing(&pod.name().to_string(), &[("app", held)]).with_object(pod);
        self.with_system(used)
    }

    pub(super) fn with_system(mut self, used: [u64; 2]) -> Self {
        self.cgroups.zones.values_mut().zip(used).for_each(|(zone, used)| zone.memory.unreclaimable += used * MI);
        self
    }

    /// `None` is the system.
    pub(super) fn busy(mut self, pod: Option<&str>, millicores: u64) -> Self {
        if let Some(pod) = pod {
            self.group(pod).counters.cpu.nanocores = Some(millicores * 1_000_000);
            let all_pods = self.cgroups.all_pods.get_or_insert_default();
            *all_pods.counters.cpu.nanocores.get_or_insert(0) += millicores * 1_000_000;
        }
        *self.cgroups.root.cpu.nanocores.get_or_insert(0) += millicores * 1_000_000;
        self
    }

    pub(super) fn group(&mut self, pod: &str) -> &mut PodGroup {
        self.cgroups.all_pods.get_or_insert_default().pods.entry(format!("uid-{pod}")).or_default()
    }

    pub(super) fn pod(&mut self, name: &str) -> &mut Pod {
        Arc::make_mut(self.snapshot.pods.iter_mut().flatten().find(|pod| pod.metadata.name == name).unwrap())
    }

    pub(super) fn lending(&self, flags: &str) -> Lending {
        Lending::of(&self.snapshot, Some(&self.cgroups), &settings(flags).policy).unwrap()
    }

    pub(super) fn plan(&self, flags: &str) -> Plan {
        let (lending, policy) = (self.lending(flags), settings(flags).policy);
        let supply = lending.supply(&lending.figures(&policy), &policy);
        Planner::new(Terms::of(&policy)).plan(&supply, &lending.borrowers, |_| true).unwrap()
    }

    pub(super) fn victims(&self, flags: &str) -> Vec<String> {
        self.plan(flags).victims.iter().map(|victim| victim.borrower.pod.metadata.name.clone()).collect()
    }
}
