//! Reads a whole cluster for a plan.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::template::Template;
use super::{Api, Nodes, Watched, is_agent, paths};
use crate::base::input::{self, is_default};
use crate::model::cluster::{ContainerStatus, Metadata, Phase, Pod, PodStatus, Selector};
use crate::model::cluster_snapshot::{
    ClusterSnapshot, Controller, DisruptionBudget, KIND, PriorityClass, SavedPod, Stage, VERSION,
};

const BUDGETS: &str = "/apis/policy/v1/poddisruptionbudgets";
const PRIORITY_CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";

/// Also returns the agents' pods, whole.
pub(crate) async fn capture(api: &Api, listed: &Nodes) -> anyhow::Result<(ClusterSnapshot, Vec<Pod>)> {
    let taken_at = Timestamp::now();
    ensure!(listed.knows_nodes, "cannot list the nodes: it is forbidden");
    let classes: Vec<Class> = api.list(PRIORITY_CLASSES).await.context("cannot list the priority classes")?;
    let mut reader = PodReader::new(api.list(BUDGETS).await.context("cannot list the disruption budgets")?);
    let mut read = Ok(());
    let each = |pod: Box<RawValue>| {
        if read.is_ok() {
            read = reader.add(pod.get());
        }
    };
    api.for_each(paths::PODS, each).await.context("cannot list the pods")?;
    read.context("cannot read a pod")?;

    let mut cluster = ClusterSnapshot { taken_at, ..reader.cluster };
    cluster.priority_classes = classes.into_iter().map(Into::into).collect();
    for member in listed.members.values().filter(|member| member.node.is_some()) {
        cluster.nodes.extend(member.node.clone());
        cluster.objects.extend(member.object.clone());
    }
    Ok((cluster, reader.agents))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Class {
    metadata: Metadata,
    #[serde(default)]
    value: i32,
    #[serde(default)]
    global_default: bool,
}

impl From<Class> for PriorityClass {
    fn from(class: Class) -> Self {
        Self { name: class.metadata.name, value: class.value, is_default: class.global_default }
    }
}

/// Turns Pods, one at a time, into those of a [`ClusterSnapshot`].
pub(crate) struct PodReader {
    pub cluster: ClusterSnapshot,
    agents: Vec<Pod>,
    /// By namespace, each with its budget's position.
    selectors: HashMap<String, Vec<(usize, Selector)>>,
    templates: HashMap<String, usize>,
}

impl PodReader {
    pub(crate) fn new(budgets: Vec<Value>) -> Self {
        let mut cluster = ClusterSnapshot { kind: KIND.into(), version: VERSION, ..ClusterSnapshot::default() };
        let mut selectors = HashMap::<_, Vec<_>>::new();
        for (position, budget) in budgets.iter().enumerate() {
            let (metadata, status) = (&budget["metadata"], &budget["status"]);
            let [namespace, name] = ["namespace", "name"].map(|key| metadata[key].as_str().unwrap_or_default());
            // `checkAndDecrement` in `pkg/registry/core/pod/storage/eviction.go` refuses while the status lags.
            let is_current = status["observedGeneration"].as_u64() >= metadata["generation"].as_u64();
            let allowed = usize::deserialize(&status["disruptionsAllowed"]).ok().filter(|_| is_current).unwrap_or(0);
            // `Create`, in the same file.
            let [healthy, desired] = ["currentHealthy", "desiredHealthy"].map(|key| status[key].as_u64().unwrap_or(0));
            let lets_unready_go =
                budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow" || (1..=healthy).contains(&desired);
            cluster.budgets.push(DisruptionBudget { name: name.into(), allowed, lets_unready_go });
            // Without a selector it covers no pod.
            let selector = Selector::deserialize(&budget["spec"]["selector"]).ok();
            selectors.entry(namespace.to_owned()).or_default().extend(selector.map(|selector| (position, selector)));
        }
        Self { cluster, agents: Vec::new(), selectors, templates: HashMap::new() }
    }

    pub(crate) fn add(&mut self, json: &str) -> serde_json::Result<()> {
        let mut pod: Pod = serde_json::from_str(json)?;
        self.agents.extend(is_agent(&pod).then(|| pod.clone()));
        if pod.is_finished() {
            return Ok(());
        }
        let covering = self.selectors.get(&pod.metadata.namespace).into_iter().flatten();
        let mut saved = SavedPod {
            name: pod.name(),
            uid: pod.kubelet_uid().into(),
            created: pod.metadata.creation_timestamp,
            node: pod.spec.node_name.clone(),
            stage: stage(&pod),
            controller: controller(&pod),
            budgets: covering.filter(|(_, selector)| selector.picks(&pod.metadata.labels)).map(|(at, _)| *at).collect(),
            ..SavedPod::default()
        };
        let key = serde_json::from_str::<Template>(json)?.into_key(&pod, saved.is_of_its_node())?;
        saved.template = self.position_of(key)?;
        pod.slim();
        saved.sizes = sizes(pod.status);
        self.cluster.pods.push(saved);
        Ok(())
    }

    fn position_of(&mut self, key: String) -> serde_json::Result<usize> {
        if let Some(position) = self.templates.get(&key) {
            return Ok(*position);
        }
        let mut template = serde_json::from_str(&key)?;
        input::drop_nulls(&mut template);
        self.cluster.templates.push(template);
        self.templates.insert(key, self.templates.len());
        Ok(self.templates.len() - 1)
    }
}

fn stage(pod: &Pod) -> Stage {
    match pod.status.phase {
        _ if pod.is_being_deleted() => Stage::Leaving,
        _ if !pod.is_acknowledged() => Stage::Arriving,
        Phase::Pending => Stage::Starting,
        _ if pod.is_ready() => Stage::Running,
        _ => Stage::Unready,
    }
}

fn controller(pod: &Pod) -> Option<Controller> {
    if pod.is_mirror() {
        return Some(Controller { kind: "Node".into(), name: pod.spec.node_name.clone() });
    }
    let owner = pod.metadata.owner_references.iter().find(|owner| owner.controller == Some(true))?;
    Some(Controller { kind: owner.kind.clone(), name: owner.name.clone() })
}

/// What is left of a slim status after a resize.
fn sizes(status: PodStatus) -> Option<Box<PodStatus>> {
    let resized = |statuses: Vec<ContainerStatus>| {
        let resized =
            statuses.into_iter().filter(|each| !each.allocated_resources.is_empty() || each.resources.is_some());
        resized.map(|each| ContainerStatus { container_id: String::new(), ..each }).collect()
    };
    let sizes = PodStatus {
        init_container_statuses: resized(status.init_container_statuses),
        container_statuses: resized(status.container_statuses),
        allocated_resources: status.allocated_resources,
        resources: status.resources,
        ..PodStatus::default()
    };
    (!is_default(&sizes)).then(|| Box::new(sizes))
}
