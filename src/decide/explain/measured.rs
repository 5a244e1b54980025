//! The use of the node, its pods and their containers, in one shape whichever source measured it.

use std::collections::{BTreeMap, BTreeSet};

use super::bill::{Draft, Parts};
use super::{Evidence, Kind, Resource};
use crate::base::text;
use crate::base::units::NodeId;
use crate::model::cgroups::{Cgroups, Counters, Memory, PodGroup};
use crate::model::cluster::{Metrics, Pod, Stats, Summary};
use crate::model::kubelet::PodName;

/// As many characters of a container's ID as `crictl ps` shows.
const SHORT_ID: usize = 13;

/// What one thing uses. `None` is unknown.
#[derive(Clone, Debug, Default)]
pub(super) struct Use {
    pub working_set: Option<i128>,
    pub anon: Option<i128>,
    pub parts: Option<Parts>,
    pub nanocores: Option<i128>,
    pub zones: Option<BTreeMap<NodeId, Memory>>,
}

#[derive(Debug, Default)]
pub(super) struct PodUse {
    /// `namespace/name`, or `pod <uid>` where only the cgroup is known.
    pub label: String,
    pub whole: Use,
    pub containers: BTreeMap<String, Use>,
    pub pinned_to: BTreeSet<NodeId>,
}

#[derive(Debug, Default)]
pub(super) struct Workloads {
    pub node: Use,
    pub all_pods: Use,
    pub pods: Vec<PodUse>,
}

impl Use {
    pub(super) fn of(&self, resource: Resource) -> Option<i128> {
        match resource {
            Resource::Memory => self.working_set,
            Resource::Cpu => self.nanocores,
        }
    }

    /// Whether this can be another reading of the same cgroup, taken a little earlier or later.
    pub(super) fn is_nearly(&self, whole: &Self) -> bool {
        self.working_set.zip(whole.working_set).is_some_and(|(part, whole)| part * 100 >= whole * 95)
    }
}

impl From<&Counters> for Use {
    fn from(counters: &Counters) -> Self {
        Self {
            working_set: Some(counters.working_set().into()),
            anon: Some(counters.memory.anon.into()),
            parts: Some(counters.into()),
            nanocores: counters.cpu.nanocores.map(i128::from),
            zones: counters.zones.clone(),
        }
    }
}

impl From<&Stats> for Use {
    fn from(stats: &Stats) -> Self {
        Self {
            working_set: stats.memory.working_set().map(i128::from),
            anon: stats.memory.rss_bytes.map(i128::from),
            nanocores: stats.cpu.usage_nano_cores.map(i128::from),
            ..Self::default()
        }
    }
}

impl From<&Metrics> for Use {
    fn from(metrics: &Metrics) -> Self {
        Self {
            working_set: Resource::Memory.listed(&metrics.usage),
            nanocores: Resource::Cpu.listed(&metrics.usage),
            ..Self::default()
        }
    }
}

impl PodUse {
    fn from_cgroup(uid: &str, group: &PodGroup, pod: Option<&Pod>, evidence: &Evidence) -> Self {
        // An ID that the status lacks is the sandbox or a dead container, and so part of the pod's remainder.
        let name_of = |id: &str| match pod {
            Some(pod) => pod.status.container_with_id(id).map(str::to_owned),
            None => Some(id.chars().take(SHORT_ID).collect()),
        };
        let granted = pod.and_then(|pod| evidence.pinned.get(&pod.name()));
        Self {
            label: pod.map_or_else(|| format!("pod {uid}"), |pod| pod.name().to_string()),
            whole: Use::from(&group.counters),
            containers: group
                .containers
                .iter()
                .filter_map(|(id, counters)| Some((name_of(id)?, counters.into())))
                .collect(),
            pinned_to: granted.unwrap_or(&group.pinned_to).clone(),
        }
    }

    fn line_of(&self, container: &str) -> String {
        format!("{}/{container}", self.label)
    }

    /// The pod's own figure, or failing that its containers' sum.
    pub(super) fn total(&self, figure: impl Fn(&Use) -> Option<i128>) -> Option<i128> {
        figure(&self.whole).or_else(|| self.containers.values().filter_map(&figure).reduce(|sum, amount| sum + amount))
    }
}

impl Workloads {
    pub(super) fn from_cgroups(cgroups: &Cgroups, evidence: &Evidence) -> Self {
        let by_uid: BTreeMap<&str, &Pod> =
            evidence.pods.iter().flatten().map(|pod| (pod.kubelet_uid(), pod.as_ref())).collect();
        let groups = cgroups.all_pods.iter().flat_map(|all| &all.pods);
        Self {
            node: Use::from(&cgroups.root),
            all_pods: cgroups.all_pods.as_ref().map(|all| Use::from(&all.counters)).unwrap_or_default(),
            pods: groups
                .map(|(uid, group)| PodUse::from_cgroup(uid, group, by_uid.get(uid.as_str()).copied(), evidence))
                .collect(),
        }
    }

    pub(super) fn from_summary(summary: &Summary) -> Self {
        let pod_use = |pod: &Stats| PodUse {
            label: pod.pod_ref.to_string(),
            whole: pod.into(),
            containers: pod.containers.iter().map(|container| (container.name.clone(), container.into())).collect(),
            ..PodUse::default()
        };
        let mut node = Use::from(&summary.node);
        // The kubelet reports 0 until it has two samples, and no node is that idle.
        node.nanocores = node.nanocores.filter(|rate| *rate > 0);
        let pods: Vec<PodUse> = summary.pods.iter().map(pod_use).collect();
        let in_pods: i128 = pods.iter().filter_map(|pod| pod.total(|used| used.working_set)).sum();
        // With `cgroupsPerQOS` off, pods have no cgroup in common, and the root is reported in its place.
        let is_the_root = |all: &Use| all.is_nearly(&node) && all.working_set > Some(2 * in_pods);
        let all_pods = summary.system_container("pods").map(Use::from).filter(|all| !is_the_root(all));
        Self { all_pods: all_pods.unwrap_or_default(), node, pods }
    }

    /// The metrics API does not say where a pod runs, so only those known to be on this node count.
    pub(super) fn from_metrics(node: &Metrics, pods: &[Metrics], evidence: &Evidence) -> Self {
        let here: BTreeSet<PodName> = evidence.active_pods().map(Pod::name).collect();
        let pod_use = |pod: &Metrics| {
            let name =
                here.get(&PodName { namespace: pod.metadata.namespace.clone(), name: pod.metadata.name.clone() })?;
            let containers =
                pod.containers.iter().map(|container| (container.name.clone(), container.into())).collect();
            Some(PodUse { label: name.to_string(), containers, ..PodUse::default() })
        };
        Self { node: node.into(), all_pods: Use::default(), pods: pods.iter().filter_map(pod_use).collect() }
    }

    pub(super) fn pod(&self, pod: &Pod) -> Option<&PodUse> {
        let label = pod.name().to_string();
        self.pods.iter().find(|each| each.label == label)
    }

    /// By the name of each container's line.
    pub(super) fn parts(&self) -> BTreeMap<String, Parts> {
        let containers = self.pods.iter().flat_map(|pod| pod.containers.iter().map(move |each| (pod, each)));
        containers.filter_map(|(pod, (name, used))| Some((pod.line_of(name), used.parts?))).collect()
    }

    /// Bills each container, each pod's remainder, and what the pods' cgroup holds beyond its pods.
    pub(super) fn bill(&self, draft: &mut Draft, figure: impl Fn(&Use) -> Option<i128>) {
        let mut in_pods = 0;
        let mut unmeasured = Vec::new();
        for pod in &self.pods {
            let Some(whole) = pod.total(&figure) else {
                unmeasured.push(pod.label.as_str());
                continue;
            };
            let mut remainder = whole;
            for (name, amount) in pod.containers.iter().filter_map(|(name, used)| Some((name, figure(used)?))) {
                draft.add(Kind::Container, pod.line_of(name), amount);
                remainder -= amount;
            }
            draft.add(Kind::PodRemainder, format!("{} remainder", pod.label), remainder);
            in_pods += whole;
        }
        if let Some(all_pods) = figure(&self.all_pods) {
            draft.add(Kind::DepartedPods, including("departed pods", &unmeasured), all_pods - in_pods);
        }
    }
}

/// A line that must take in pods without figures of their own says which.
pub(super) fn including(line: &str, pods: &[impl AsRef<str>]) -> String {
    if pods.is_empty() {
        line.to_owned()
    } else {
        format!("{line}, with unmeasured {}", text::some_of(pods.iter().map(AsRef::as_ref)))
    }
}
