//! Where `top` gets its view: the cluster's objects, one node's agent, this node, or a file.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;

use super::view::{NodeView, View};
use super::{Args, page};
use crate::cli::node_args::{SourceArgs, doubts};
use crate::cli::table::Terminal;
use crate::decide::ledger::Ledger;
use crate::model::cgroups::Zones;
use crate::model::cluster::{Metadata, Node};
use crate::model::nrt::Nrt;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{Api, ApiError, Watched, paths};
use crate::sources::host::cgroup::Depth;
use crate::sources::node::AgentLink;

pub(super) enum Source<'a> {
    Cluster { api: Api, selector: Option<&'a str> },
    Remote { api: Api, node: &'a str, namespace: Option<&'a str> },
    Local { args: &'a SourceArgs, node: Option<&'a str> },
}

impl<'a> Source<'a> {
    pub(super) async fn choose(args: &'a Args) -> anyhow::Result<Self> {
        let (source, selector) = (&args.source, args.selector.as_deref());
        let node = args.node.as_deref().or(source.node.node_name.as_deref().filter(|_| selector.is_none()));
        let has_kubelet = source.node.kubelet_paths()?.socket.exists();
        let means_this_node = match node {
            Some(name) => name == source.node.node_name() && (has_kubelet || source.node.names_kubelet()),
            None => selector.is_none() && source.node.names_kubelet(),
        };
        if source.from.is_some() || means_this_node {
            return Ok(Self::Local { args: source, node: args.node.as_deref() });
        }
        let may_stay_local = has_kubelet && node.is_none() && selector.is_none() && !source.cluster.is_explicit();
        match (source.cluster.connect().await, node) {
            (Err(_), _) if may_stay_local => Ok(Self::Local { args: source, node }),
            (api, Some(node)) => Ok(Self::Remote { api: api?, node, namespace: source.cluster.namespace.as_deref() }),
            (api, None) => Ok(Self::Cluster { api: api?, selector }),
        }
    }

    pub(super) async fn read(&self) -> anyhow::Result<View> {
        match self {
            Self::Cluster { api, selector } => cluster(api, *selector).await,
            Self::Remote { api, node, namespace } => remote(api, node, *namespace).await,
            Self::Local { args, node } => {
                let (snapshot, measured) = local(args).await?;
                let name = &snapshot.node_name;
                ensure!(node.is_none_or(|node| node == name), "--from holds the node {name}; leave NODE out");
                Ok(detailed(&snapshot, measured, args.cluster.namespace.as_deref()))
            }
        }
    }

    pub(super) fn page(&self, view: &View, terminal: Terminal) -> String {
        match self {
            Self::Cluster { .. } => page::cluster(&view.nodes, terminal),
            _ => view.nodes.iter().map(|node| page::node(node, terminal)).collect(),
        }
    }
}

/// A Node's name. The rest is dropped, so that a watch is not woken by it.
#[derive(PartialEq, Deserialize)]
pub(super) struct NamedNode {
    pub metadata: Metadata,
}

impl Watched for NamedNode {
    fn metadata(&mut self) -> &mut Metadata {
        &mut self.metadata
    }

    fn slim(&mut self) {
        self.metadata = Metadata { name: std::mem::take(&mut self.metadata.name), ..Metadata::default() };
    }
}

async fn cluster(api: &Api, selector: Option<&str>) -> anyhow::Result<View> {
    let mut published = Vec::new();
    let keep = |object: Nrt| published.push(NodeView::from_object(&object));
    api.for_each(paths::NRTS, keep).await.map_err(unlisted)?;

    let mut names = BTreeSet::new();
    let listed =
        api.for_each(&paths::nodes_labelled(selector), |node: NamedNode| _ = names.insert(node.metadata.name)).await;
    match listed {
        Err(error) if selector.is_some() => return Err(error).context("--selector: cannot list the nodes"),
        // Without the Nodes we only lose those that have published nothing.
        Err(error) if !error.is_forbidden() => return Err(error).context("cannot list the nodes"),
        _ => {}
    }
    Ok(overview(published, &names, selector.is_some()))
}

fn unlisted(error: ApiError) -> anyhow::Error {
    if error.is_not_found() {
        anyhow!("this cluster has no NodeResourceTopology CRD; install the numawatch agent, which brings it")
    } else {
        anyhow!(error).context("cannot list the NodeResourceTopology objects")
    }
}

/// A selector picks among the Nodes, since no exporter copies their labels to its objects.
pub(super) fn overview(published: Vec<NodeView>, node_names: &BTreeSet<String>, are_selected: bool) -> View {
    let unpublished = node_names.iter().map(|name| NodeView::without_object(name));
    let published = published.into_iter().filter(|node| !are_selected || node_names.contains(&node.name));
    let by_name: BTreeMap<_, _> = unpublished.chain(published).map(|node| (node.name.clone(), node)).collect();
    let nodes: Vec<NodeView> = by_name.into_values().collect();
    let warning = if are_selected && nodes.is_empty() {
        Some("no node matches --selector")
    } else {
        nodes.iter().all(|node| node.zones.is_empty()).then_some("no zones are published; `numawatch doctor` says why")
    };
    View { nodes, warnings: warning.into_iter().map(str::to_owned).collect() }
}

async fn local(args: &SourceArgs) -> anyhow::Result<(Snapshot, anyhow::Result<Zones>)> {
    if args.from.is_some() {
        let snapshot = args.measured_snapshot(Depth::Pods).await?;
        let zones = snapshot.cgroups.as_ref().map(|cgroups| cgroups.zones.clone()).unwrap_or_default();
        return Ok((snapshot, Ok(zones)));
    }
    let snapshot = args.snapshot().await?;
    Ok((snapshot, args.node.roots().sample_zones().await.map_err(Into::into)))
}

/// Without an agent to ask, the node's object still gives its zones.
async fn remote(api: &Api, node: &str, namespace: Option<&str>) -> anyhow::Result<View> {
    let ask_agent = async {
        let agent = AgentLink::find(api, node).await?;
        let (snapshot, measured) = tokio::join!(agent.snapshot(), agent.zones());
        anyhow::Ok(detailed(&snapshot?, measured, namespace))
    };
    let no_agent = match ask_agent.await {
        Ok(view) => return Ok(view),
        Err(error) => error,
    };
    let object: Option<Nrt> = api.find(&paths::nrt(node)).await.context("cannot read the node's object")?;
    let Some(object) = object else {
        let is_unknown = matches!(api.find::<Node>(&paths::node(node)).await, Ok(None));
        ensure!(!is_unknown, "there is no node {node:?}; `kubectl get nodes` lists them");
        return Err(no_agent.context(format!("node {node} has no NodeResourceTopology object")));
    };
    Ok(View {
        nodes: vec![NodeView::from_object(&object)],
        warnings: vec![format!("pods are not shown: {no_agent:#}")],
    })
}

fn detailed(snapshot: &Snapshot, measured: anyhow::Result<Zones>, namespace: Option<&str>) -> View {
    let ledger = Ledger::of(snapshot);
    let mut warnings = doubts(snapshot, &ledger);
    let measured = measured.inspect_err(|error| warnings.push(format!("real use is not shown: {error:#}")));
    let node = NodeView::from_ledger(snapshot, &ledger, namespace).with_use(&measured.unwrap_or_default());
    View { nodes: vec![node], warnings }
}
