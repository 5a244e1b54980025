//! `fit --pod`: a pod of the cluster, and a new copy of it.

use anyhow::Context;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::base::text;
use crate::cli::args::ClusterArgs;
use crate::cli::output;
use crate::decide::admission::Kubelet;
use crate::decide::alignment::Alignment;
use crate::decide::ledger::Ledger;
use crate::model::cluster::Pod;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::paths;
use crate::sources::manifest::{self, Workload};
use crate::sources::node::Place;

pub(super) struct Existing {
    pod: Pod,
    /// Where on its node it is, if the node was read and it holds anything.
    whereabouts: String,
}

pub(super) async fn fetch(typed: &str, cluster: &ClusterArgs) -> anyhow::Result<(Workload, Existing)> {
    let api = cluster.connect().await?;
    let name = cluster.pod_name(typed, Some(&api)).context("--pod")?;
    let object = api.find(&paths::pod(&name)).await.with_context(|| format!("cannot read the pod {name}"))?;
    let object = object.with_context(|| format!("--pod: there is no pod {name}"))?;
    read(&object).with_context(|| format!("cannot read the pod {name}"))
}

pub(super) fn read(object: &Value) -> anyhow::Result<(Workload, Existing)> {
    let mut copy = manifest::candidate(object)?;
    // A new copy may go to any node.
    copy.spec.node_name.clear();
    let pod = Pod::deserialize(object)?;
    Ok((
        Workload {
            kind: "Pod".into(),
            namespace: None,
            name: pod.name().to_string(),
            pod: copy,
            replicas: 1,
            assumed: Vec::new(),
        },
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

    /// Its node as it found it, if it was rejected there. Says so if the agent has no record.
    pub(super) async fn rejection_on(&self, place: &Place) -> Option<Snapshot> {
        let node = match place {
            Place::Local(local) => &local.host.name,
            Place::Remote(remote) => &remote.name,
            Place::Saved(_) | Place::Cluster(_) => return None,
        };
        self.pod.rejection().filter(|_| *node == self.pod.spec.node_name)?;
        let moment = place.rejection_of(&self.pod).await;
        moment.inspect_err(|error| output::warn(format!("the node as it was then is not known: {error:#}"))).ok()
    }

    pub(super) fn rejected_at(&self) -> Option<Timestamp> {
        self.pod.status.start_time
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
