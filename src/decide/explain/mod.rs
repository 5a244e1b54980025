//! Where a node's memory and CPU went. Pure: [`Evidence`] goes in, an [`Explanation`] comes out.
//!
//! Amounts are `i128`, so that a line may be negative and no sum of the kernel's `u64` counters overflows.

mod bill;
mod capacity;
mod host;
mod limit_range;
mod limits;
mod measured;
mod remote;
#[cfg(test)]
mod tests;
mod victims;
mod zones;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

pub(crate) use bill::{Bill, Item, Kind, Resource};
pub(crate) use capacity::Capacity;
pub(crate) use limit_range::{CAVEATS, Offer};
pub(crate) use limits::Limits;
pub(crate) use victims::Victims;
pub(crate) use zones::{Misplaced, ZoneBill};

use self::measured::Workloads;
use crate::base::units::NodeId;
use crate::model::cgroups::{Cgroups, Version};
use crate::model::cluster::{Metrics, Node, Pod, Summary};
use crate::model::kubelet::{KubeletConfig, PodName};
use crate::model::snapshot::Snapshot;

/// A node's measured use, from the best source to the poorest.
#[derive(Clone, Debug)]
pub(crate) enum Measurement {
    Cgroups(Arc<Cgroups>),
    Summary(Box<Summary>),
    MetricsApi { node: Box<Metrics>, pods: Vec<Metrics> },
}

/// What is known about a node besides its use. A part is `None` if it could not be read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    pub node_name: String,
    pub node: Option<Arc<Node>>,
    pub pods: Option<Vec<Arc<Pod>>>,
    pub kubelet_config: Option<Arc<KubeletConfig>>,
    /// The zones of each pod that has pinned memory or exclusive CPUs.
    pub pinned: BTreeMap<PodName, BTreeSet<NodeId>>,
    /// What `kubectl top node` shows, to compare with.
    pub top: Option<Metrics>,
    /// Keeps the LimitRange to one namespace.
    pub offer_only_to: Option<String>,
    /// What could not be read, and why.
    pub gaps: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Explanation {
    pub node: String,
    pub source: Source,
    pub memory: Account,
    /// `None` without a rate for the node.
    pub cpu: Option<Account>,
    pub zones: Vec<ZoneBill>,
    pub misplaced: Vec<Misplaced>,
    /// `None`, like the limits, without the pods' specs.
    pub victims: Option<Victims>,
    pub limit_range: Option<Offer>,
    pub gaps: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Source {
    CgroupV1,
    CgroupV2,
    KubeletSummary,
    MetricsApi,
}

/// All that is said about one resource.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Account {
    #[serde(flatten)]
    pub bill: Bill,
    #[serde(flatten)]
    pub capacity: Capacity,
    /// The node's figure in the metrics API, which is up to a minute old.
    pub kubectl_top: Option<i128>,
    /// Use that is real and yet no part of the total.
    pub beside: BTreeMap<&'static str, i128>,
    pub limits: Option<Limits>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the answer has no memory figure for the node; a kubelet that has just started has none, so try again in a minute"
)]
pub(crate) struct NoTotal;

impl Evidence {
    pub(crate) fn from_snapshot(snapshot: &Snapshot) -> Self {
        Self {
            node_name: snapshot.node_name.clone(),
            node: snapshot.node.clone(),
            pods: snapshot.pods.clone(),
            kubelet_config: snapshot.kubelet_config.clone(),
            pinned: zones::pinned_pods(snapshot),
            ..Self::default()
        }
    }

    pub(crate) fn is_windows(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.status.node_info.operating_system == "windows")
    }

    /// The pods that have not finished.
    fn active_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().flatten().map(Arc::as_ref).filter(|pod| !pod.is_finished())
    }
}

pub(crate) fn explain(measurement: &Measurement, evidence: &Evidence) -> Result<Explanation, NoTotal> {
    let mut gaps = evidence.gaps.clone();
    let (source, workloads, cgroups) = match measurement {
        Measurement::Cgroups(cgroups) => {
            let source = if cgroups.version == Version::V1 { Source::CgroupV1 } else { Source::CgroupV2 };
            gaps.extend(host::gaps(cgroups));
            (source, Workloads::from_cgroups(cgroups, evidence), Some(cgroups.as_ref()))
        }
        Measurement::Summary(summary) => (Source::KubeletSummary, Workloads::from_summary(summary), None),
        Measurement::MetricsApi { node, pods } => {
            (Source::MetricsApi, Workloads::from_metrics(node, pods, evidence), None)
        }
    };
    let services = match measurement {
        Measurement::Summary(summary) => remote::services(summary, &workloads, &mut gaps),
        _ => Vec::new(),
    };
    let account = |resource: Resource| {
        let bill = match cgroups {
            Some(cgroups) => host::bill(resource, cgroups, &workloads)?,
            None => remote::bill(resource, &workloads, &services, evidence)?,
        };
        Some(Account {
            capacity: Capacity::new(resource, bill.total, evidence, cgroups),
            kubectl_top: evidence.top.as_ref().and_then(|top| resource.listed(&top.usage)),
            beside: cgroups
                .filter(|_| resource == Resource::Memory)
                .map(|cgroups| host::beside(cgroups, evidence))
                .unwrap_or_default(),
            limits: evidence.pods.is_some().then(|| Limits::new(resource, bill.total, &workloads, evidence)),
            bill,
        })
    };
    let memory = account(Resource::Memory).ok_or(NoTotal)?;
    let cpu = account(Resource::Cpu);
    if cpu.is_none() {
        gaps.push("CPU use is unknown: it takes two readings of a counter that did not reset between them".to_owned());
    }
    Ok(Explanation {
        node: evidence.node_name.clone(),
        source,
        zones: cgroups.map(|cgroups| zones::bills(cgroups, &workloads)).unwrap_or_default(),
        misplaced: zones::misplaced(&workloads),
        victims: evidence.pods.is_some().then(|| Victims::new(source, &memory, &workloads, evidence)),
        limit_range: memory.limits.as_ref().and_then(|limits| Offer::new(limits, evidence)),
        memory,
        cpu,
        gaps,
    })
}
