//! `fit`: would the kubelet admit this pod?

mod answer;
mod page;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::node_args::SourceArgs;
use super::output::{self, OutputArgs};
use super::table::Terminal;
use crate::decide::admission::Kubelet;
use crate::model::cluster::{Node, Phase, Pod};
use crate::model::kubelet::PodName;
use crate::model::nrt::Nrt;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{Api, Watched, paths};
use crate::sources::manifest::{self, Workload};
use crate::sources::node::AgentLink;
use answer::{Answer, Target};

const AFTER_HELP: &str = "Without --from, --node or --all-nodes, it asks this machine's kubelet if there is one, and else \
                          the cluster.\n\nExit status: 0 admitted, 1 refused, 2 an error, or it cannot be predicted.";

#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    /// Manifests with a Pod, or any workload with a pod template; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "pod", conflicts_with = "pod")]
    files: Vec<PathBuf>,

    /// Explain a pod that was rejected or is Pending, on the present state
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    pod: Option<String>,

    /// Say how many of this many copies fit, and where
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    replicas: u16,

    /// Ask this node's agent, through the API server
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "all_nodes"])]
    node: Option<String>,

    /// Print a row for each node of the cluster, from the NRT objects
    #[arg(long, short = 'A', conflicts_with = "from")]
    all_nodes: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: SourceArgs,
}

/// A pod of the cluster that is to be explained.
struct Existing {
    name: PodName,
    node_name: Option<String>,
    /// What has become of it so far.
    status: String,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reads_of_stdin = args.files.iter().chain(&args.source.from).filter(|path| *path == Path::new("-")).count();
    ensure!(reads_of_stdin <= 1, "standard input can be read only once; give the others as files");
    let found = if args.files.is_empty() { Default::default() } else { manifest::read(&args.files, false)? };
    let (mut workloads, unjudged, mut existing) = (found.workloads, found.unjudged, None);
    ensure!(args.files.is_empty() || !workloads.is_empty(), crate::base::text::join(&unjudged, "; "));
    unjudged.iter().for_each(|object| output::warn(object.to_string()));
    let assumed: std::collections::BTreeSet<_> = workloads.iter().flat_map(|workload| &workload.assumed).collect();
    assumed.iter().for_each(|settings| output::warn(format!("not checked: {settings}")));
    if let Some(name) = &args.pod {
        let (workload, pod) = args.fetch_pod(name).await?;
        (workloads, existing) = (vec![workload], Some(pod));
    }
    let target = args.target(existing.as_ref()).await?;
    let answer = Answer::new(&workloads, existing.map(|pod| pod.status), &target, args.replicas.into());
    args.output.output.emit(&answer, || page::render(&answer, &target, Terminal::detect()))?;
    Ok(match answer.verdict.admitted {
        Some(true) if unjudged.is_empty() => ExitCode::SUCCESS,
        Some(false) => ExitCode::FAILURE,
        _ => ExitCode::from(super::FAILURE),
    })
}

impl Args {
    async fn fetch_pod(&self, typed: &str) -> anyhow::Result<(Workload, Existing)> {
        let api = self.source.cluster.connect().await?;
        let default_namespace = self.source.cluster.namespace.as_deref().unwrap_or(api.default_namespace());
        let (namespace, name) = typed.split_once('/').unwrap_or((default_namespace, typed));
        ensure!(!namespace.is_empty() && !name.is_empty(), "--pod: expected NAME or NAMESPACE/NAME");
        let name = PodName { namespace: namespace.into(), name: name.into() };
        let object: Option<Value> =
            api.find(&paths::pod(&name)).await.with_context(|| format!("cannot read the pod {name}"))?;
        let object = object.with_context(|| format!("--pod: there is no pod {name}"))?;
        let mut pod = manifest::candidate(&object).with_context(|| format!("cannot read the pod {name}"))?;

        // The question is about a new copy, which may go to any node.
        let node_name = Some(std::mem::take(&mut pod.spec.node_name)).filter(|name| !name.is_empty());
        let phase = object["status"]["phase"].as_str().unwrap_or("Pending");
        let reason = object["status"]["reason"].as_str().map(|reason| format!(" with {reason}")).unwrap_or_default();
        let place = node_name.as_ref().map_or(", and has no node".into(), |node| format!(" on {node}"));
        let workload = Workload { kind: "Pod".into(), name: name.to_string(), pod, replicas: 1, assumed: Vec::new() };
        Ok((workload, Existing { name, node_name, status: format!("{phase}{reason}{place}") }))
    }

    async fn target(&self, existing: Option<&Existing>) -> anyhow::Result<Target> {
        let bound_to = existing.and_then(|pod| pod.node_name.as_ref());
        let is_local = self.source.from.is_some()
            || (self.source.is_on_a_node()? && bound_to.is_none_or(|node| *node == self.source.node.node_name()));
        if is_local && self.node.is_none() && !self.all_nodes {
            return Ok(self.observed(self.source.snapshot().await?, existing));
        }
        let api = match self.source.cluster.connect().await {
            Err(error) if self.node.is_none() && !self.all_nodes => {
                return Err(error.context("there is no kubelet here to ask (see --kubelet-dir and --from)"));
            }
            connected => connected?,
        };
        let Some(name) =
            self.node.as_ref().or(bound_to).or(self.source.node.node_name.as_ref()).filter(|_| !self.all_nodes)
        else {
            return cluster(&api).await.map(Target::Cluster);
        };
        let error = match async { AgentLink::find(&api, name).await?.snapshot().await }.await {
            Ok(snapshot) => return Ok(self.observed(snapshot, existing)),
            Err(error) => error,
        };
        let node = api.find(&paths::node(name)).await;
        let Ok(object) = api.get::<Nrt>(&paths::nrt(name)).await else {
            ensure!(!matches!(node, Ok(None)), "--node: there is no node {name}");
            return Err(error);
        };
        output::warn(format!("going by the node's NRT object: {error:#}"));
        let mut kubelet = Kubelet::published(&object, node.ok().flatten().map(Arc::new));
        let mut pods = Vec::<Pod>::new();
        if api.for_each(&paths::pods_on(name), |pod| pods.push(pod)).await.is_ok() {
            kubelet.add_pods(&pods);
        }
        Ok(Target::Node(kubelet))
    }

    /// A pod that is already on the node must not stand in its own way.
    fn observed(&self, mut snapshot: Snapshot, existing: Option<&Existing>) -> Target {
        if let Some(Existing { name, .. }) = existing {
            snapshot.listed.retain(|listed| listed.pod != *name);
            for pod in snapshot.pods.iter_mut().flatten().filter(|pod| pod.name() == *name) {
                Arc::make_mut(pod).status.phase = Phase::Failed;
            }
        }
        Target::Node(Kubelet::observed(&snapshot, &self.source.ledger(&snapshot)))
    }
}

/// Every node by name, with its state if it has an NRT object.
async fn cluster(api: &Api) -> anyhow::Result<BTreeMap<String, Option<Kubelet>>> {
    let mut nodes = BTreeMap::new();
    let listed = api.for_each(paths::NODES, |mut node: Node| {
        node.slim();
        nodes.insert(node.metadata.name.clone(), Arc::new(node));
    });
    let knows_nodes = match listed.await {
        Err(error) if error.is_forbidden() => false,
        other => other.map(|_| true).context("cannot list the Nodes")?,
    };
    let mut states: BTreeMap<_, _> = nodes.keys().map(|name| (name.clone(), None)).collect();
    let listed = api.for_each(paths::NRTS, |object: Nrt| {
        // An object can outlive its Node.
        let node = nodes.get(&object.metadata.name).cloned();
        if node.is_some() || !knows_nodes {
            states.insert(object.metadata.name.clone(), Some(Kubelet::published(&object, node)));
        }
    });
    if let Err(error) = listed.await
        && !error.is_not_found()
    {
        return Err(error).context("cannot list the NodeResourceTopology objects");
    }
    if states.values().all(Option::is_none) {
        bail!("no node has a NodeResourceTopology object; install the numawatch agent, or run this on a node");
    }
    let listed = api.for_each(paths::PODS, |pod: Pod| {
        states.get_mut(&pod.spec.node_name).into_iter().flatten().for_each(|kubelet| kubelet.add_pods([&pod]));
    });
    match listed.await {
        Ok(_) => states.values_mut().flatten().for_each(|kubelet| kubelet.add_pods([])),
        Err(error) if error.is_forbidden() => {}
        Err(error) => return Err(error).context("cannot list the pods"),
    }
    Ok(states)
}
