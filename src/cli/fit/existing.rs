//! `fit --pod`: a pod of the cluster, and a new copy of it.

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::base::text;
use crate::cli::args::ClusterArgs;
use crate::decide::admission::Kubelet;
use crate::decide::alignment::Alignment;
use crate::decide::ledger::Ledger;
use crate::model::cluster::Pod;
use crate::model::kubelet::PodName;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::paths;
use crate::sources::manifest::{self, Workload};

pub(super) struct Existing {
    pod: Pod,
    /// Where on its node it is, if the node was read and it holds anything.
    whereabouts: String,
}

pub(super) async fn fetch(typed: &str, cluster: &ClusterArgs) -> anyhow::Result<(Workload, Existing)> {
    let api = cluster.connect().await?;
    let default_namespace = cluster.namespace.as_deref().unwrap_or(api.default_namespace());
    let (namespace, name) = typed.split_once('/').unwrap_or((default_namespace, typed));
    ensure!(!namespace.is_empty() && !name.is_empty(), "--pod: expected NAME or NAMESPACE/NAME");
    let name = PodName { namespace: namespace.into(), name: name.into() };
    let unreadable = || format!("cannot read the pod {name}");
    let object: Option<Value> = api.find(&paths::pod(&name)).await.with_context(unreadable)?;
    let object = object.with_context(|| format!("--pod: there is no pod {name}"))?;
    let mut copy = manifest::candidate(&object).with_context(unreadable)?;
    // A new copy may go to any node.
    copy.spec.node_name.clear();
    let pod = Pod::deserialize(&object).with_context(unreadable)?;
    Ok((
        Workload { kind: "Pod".into(), name: name.to_string(), pod: copy, replicas: 1, assumed: Vec::new() },
        Existing { pod, whereabouts: String::new() },
    ))
}

impl Existing {
    pub(super) fn node_name(&self) -> Option<String> {
        Some(self.pod.spec.node_name.clone()).filter(|name| !name.is_empty())
    }

    /// What has become of it so far.
    pub(super) fn status(&self) -> String {
        let Self { pod, whereabouts } = self;
        let reason = if pod.status.reason.is_empty() { String::new() } else { format!(" with {}", pod.status.reason) };
        let place = self.node_name().map_or(", and has no node".into(), |node| format!(" on {node}"));
        format!("{:?}{reason}{place}{whereabouts}", pod.status.phase)
    }

    pub(super) fn find_in(&mut self, snapshot: &Snapshot, ledger: &Ledger) {
        let Some(holder) = ledger.live_holders().find(|holder| *holder.pod() == self.pod.name()) else { return };
        let (zones, cpus) = (Alignment::of(holder, &snapshot.machine).zones, holder.total().cpus);
        if !zones.is_empty() && snapshot.node_name == self.pod.spec.node_name {
            let cpus = if cpus.is_empty() { String::new() } else { format!(" with CPUs {cpus}") };
            self.whereabouts = format!(", in NUMA {}{cpus}", text::join(zones, ","));
        }
    }

    /// A pod that runs keeps what it holds. One that its kubelet has yet to judge must not stand in its own way.
    pub(super) fn leave(&self, kubelet: &mut Kubelet) {
        if !self.pod.is_acknowledged() && kubelet.name() == self.pod.spec.node_name {
            // If it cannot be taken out, it counts, which errs toward a refusal.
            let _ = kubelet.remove_pod(&self.pod);
        }
    }
}
