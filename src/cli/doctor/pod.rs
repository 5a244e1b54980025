//! Reads what `doctor pod` judges: the pod, and then whatever its state calls for.

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Args, layout_table};
use crate::cli::fit;
use crate::cli::source::SourceArgs;
use crate::cli::table::Table;
use crate::decide::alignment::Layout;
use crate::decide::doctor::Finding;
use crate::decide::doctor::pod::{self as story, Room};
use crate::decide::ledger::Ledger;
use crate::model::cluster::{Phase, Pod};
use crate::model::kubelet::PodName;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::paths;
use crate::sources::node::{Breadth, Place, Scrutiny, Use};

#[derive(Default)]
pub(super) struct Story {
    pub findings: Vec<Finding>,
    /// A running pod's containers, for programs and for people.
    pub containers: Option<(Value, Table)>,
}

impl From<Vec<Finding>> for Story {
    fn from(findings: Vec<Finding>) -> Self {
        Self { findings, containers: None }
    }
}

impl Story {
    fn and(mut self, finding: Option<Finding>) -> Self {
        self.findings.extend(finding);
        self
    }
}

pub(super) async fn check(args: &Args, typed: &str) -> anyhow::Result<Story> {
    let mut source = args.source.clone();
    source.typed.refuse(&["selector", "informer-mode"], "on one pod")?;
    let api = match source.from {
        Some(_) => None,
        None if source.cluster.is_explicit() => Some(source.cluster.connect().await?),
        None => source.cluster.connect().await.ok(),
    };
    let name = source.cluster.pod_name(typed, api.as_ref())?;
    let object: Option<Value> = match &api {
        // The agent's own account may list its node's pods, and get none.
        Some(api) => match api.find(&paths::pod(&name)).await {
            Err(error) if error.is_forbidden() && source.node.kubelet_paths()?.socket.exists() => None,
            found => found.with_context(|| format!("cannot read the pod {name}"))?,
        },
        None => None,
    };
    let Some(object) = object else { return by_its_node(&source, &name).await };

    let pod = Pod::deserialize(&object).with_context(|| format!("cannot read the pod {name}"))?;
    let node = &pod.spec.node_name;
    if let Some(ended) = story::ended(&pod).filter(|_| pod.rejection().is_none()) {
        return Ok(vec![ended].into());
    }
    if node.is_empty() {
        source.typed.refuse(&["node"], "on a pod that has no node")?;
        return Ok(story::unscheduled(&pod, room_for(&object, &source).await).into());
    }
    ensure!(source.named.as_ref().is_none_or(|named| named == node), "--node: {name} is on {node}; leave the name out");
    source.named = Some(node.clone());
    let place = source.locate(Breadth::Node).await?;
    if pod.rejection().is_some() {
        return Ok(rejected(&pod, place.rejection_of(&pod).await));
    }
    let held_up = story::held_up(&pod, &waiting(&object));
    let laid_out = async { running(&source.inspect(&place, Use::Nothing, Scrutiny::Everything).await?, &name) };
    match (laid_out.await, held_up) {
        (Err(_), Some(held_up)) if pod.status.phase == Phase::Pending => Ok(vec![held_up].into()),
        (story, held_up) => Ok(story?.and(held_up)),
    }
}

/// For a pod that no API server shows us: one in a file, on a node without a cluster, or deleted since its rejection.
async fn by_its_node(source: &SourceArgs, name: &PodName) -> anyhow::Result<Story> {
    let place = source.locate(Breadth::NodeElseCluster).await?;
    ensure!(
        !matches!(place, Place::Cluster(_)),
        "there is no pod {name}. If it was rejected and has been deleted, name its node with --node"
    );
    let snapshot = source.inspect(&place, Use::Nothing, Scrutiny::Everything).await?;
    if let Some(pod) = snapshot.rejected.clone().filter(|pod| pod.name() == *name) {
        return Ok(rejected(&pod, Ok(snapshot)));
    }
    let pod = snapshot.pods.iter().flatten().find(|pod| pod.name() == *name);
    if let Some(pod) = pod.filter(|pod| pod.rejection().is_some()) {
        return Ok(rejected(pod, place.rejection_of(pod).await));
    }
    let standing = pod.and_then(|pod| story::ended(pod).or_else(|| story::held_up(pod, &[])));
    match (running(&snapshot, name), standing) {
        (Ok(story), standing) => Ok(story.and(standing)),
        (Err(_), Some(standing)) => Ok(vec![standing].into()),
        (Err(unlisted), None) => {
            let moment = place.last_rejection_of(name).await.ok();
            moment.and_then(|moment| Some(rejected(&*moment.rejected.clone()?, Ok(moment)))).ok_or(unlisted)
        }
    }
}

fn rejected(pod: &Pod, moment: anyhow::Result<Snapshot>) -> Story {
    story::rejected(pod, moment.as_ref()).into()
}

async fn room_for(pod: &Value, source: &SourceArgs) -> Room {
    let answer = match fit::on_the_cluster(source, pod).await {
        Ok(answer) => answer,
        Err(error) => return Room::Unknown(format!("{error:#}")),
    };
    let with_room = answer.nodes.into_iter().filter(|node| !node.replicas.is_empty());
    match answer.verdict.admitted {
        Some(true) => Room::On(with_room.map(|node| node.name).collect()),
        Some(false) => Room::Nowhere(answer.verdict.cause.unwrap_or_default()),
        None => Room::Unknown(answer.verdict.cause.unwrap_or_default()),
    }
}

fn running(snapshot: &Snapshot, name: &PodName) -> anyhow::Result<Story> {
    let ledger = Ledger::of(snapshot);
    let Some(layout) = Layout::of(snapshot, &ledger, name) else {
        bail!("the kubelet of {} runs no pod {name}", snapshot.node_name);
    };
    let containers = (serde_json::to_value(&layout.containers)?, layout_table::of(&layout, &snapshot.machine));
    Ok(Story { findings: story::running(&layout, snapshot, &ledger), containers: Some(containers) })
}

/// Such as `app (ImagePullBackOff)`.
fn waiting(pod: &Value) -> Vec<String> {
    let lists = ["initContainerStatuses", "containerStatuses"].map(|key| pod["status"][key].as_array());
    let reason = |status: &Value| {
        Some(format!("{} ({})", status["name"].as_str()?, status["state"]["waiting"]["reason"].as_str()?))
    };
    lists.into_iter().flatten().flatten().filter_map(reason).collect()
}
