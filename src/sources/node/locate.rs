//! Where a command's node is: in a file, under our feet, or in the cluster.

use std::path::PathBuf;

use anyhow::{Context, bail};

use super::local::{Host, Local};
use super::reader::node_name_in_environment;
use super::reading::{Reading, Use};
use super::remote::Remote;
use super::saved::Saved;
use crate::model::cluster::Node;
use crate::sources::cluster::{Api, paths};

pub(crate) enum Place {
    Saved(Saved),
    Local(Box<Local>),
    Remote(Remote),
    Cluster(Api),
}

/// What a command is about when no node is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Breadth {
    /// This node, or else the cluster's only one.
    Node,
    NodeElseCluster,
    ClusterElseNode,
    Cluster,
}

/// What the user has said.
pub(crate) struct Wish {
    pub from: Option<PathBuf>,
    pub node: Option<String>,
    pub host: Host,
    /// Whether the host's name was given, and whether its sources were.
    pub names_host: bool,
    pub points_at_host: bool,
    pub names_cluster: bool,
}

/// `connect` is not run for a saved node.
pub(crate) async fn locate(
    wish: Wish,
    breadth: Breadth,
    connect: impl Future<Output = anyhow::Result<Api>>,
) -> anyhow::Result<Place> {
    let Wish { from, node, host, names_host, points_at_host, names_cluster } = wish;
    let name = node.clone().or_else(|| names_host.then(|| host.name.clone()));
    if let Some(path) = from {
        return Ok(Place::Saved(Saved { path, name, host }));
    }
    let api = match connect.await {
        Err(error) if names_cluster || breadth == Breadth::Cluster => return Err(error),
        found => found,
    };
    // The socket is hidden from all but root. The folder is not, and it is still there when the kubelet is down.
    let (has_socket, has_folder) = (host.kubelet.socket.exists(), host.kubelet.root.exists());
    let is_local = match (breadth, &name) {
        (Breadth::Cluster, _) => false,
        (_, Some(name)) if *name != host.name => false,
        _ if points_at_host => true,
        _ if !cfg!(target_os = "linux") => false,
        (_, Some(_)) => has_socket || api.is_err() && node.is_none(),
        (Breadth::Node, None) => has_folder || has_socket || api.is_err(),
        (Breadth::NodeElseCluster, None) => has_socket || has_folder && api.is_err(),
        (Breadth::ClusterElseNode, None) => has_socket && api.is_err(),
    };
    if is_local {
        return Ok(Place::Local(Box::new(Local { host, api: api.ok(), needs_cluster: names_cluster })));
    }
    Ok(match (breadth, name) {
        (Breadth::Cluster, _) | (Breadth::ClusterElseNode, None) => Place::Cluster(api?),
        (_, Some(name)) => Place::Remote(Remote { api: api?, name }),
        (Breadth::NodeElseCluster, None) => {
            Place::Cluster(api.context("there is no kubelet here to ask (see --kubelet-dir and --from)")?)
        }
        (Breadth::Node, None) => {
            let api = api?;
            let name = only_node(&api).await.context("there is no kubelet here (see --kubelet-dir)")?;
            Place::Remote(Remote { api, name })
        }
    })
}

async fn only_node(api: &Api) -> anyhow::Result<String> {
    if let Some(name) = node_name_in_environment() {
        return Ok(name);
    }
    let mut names = Vec::new();
    let listed = api.for_each(paths::NODES, |node: Node| names.push(node.metadata.name)).await;
    listed.context("cannot list the nodes; name one with --node")?;
    match names.as_slice() {
        [only] => Ok(only.clone()),
        [] => bail!("the cluster has no nodes"),
        [first, ..] => bail!("the cluster has {} nodes; name one, as in `--node {first}`", names.len()),
    }
}

impl Place {
    pub(crate) fn api(&self) -> Option<&Api> {
        match self {
            Self::Saved(_) => None,
            Self::Local(local) => local.api.as_ref(),
            Self::Remote(Remote { api, .. }) | Self::Cluster(api) => Some(api),
        }
    }

    pub(crate) async fn read(&self, wanted: Use) -> anyhow::Result<Reading> {
        match self {
            Self::Saved(saved) => saved.read(wanted).await,
            Self::Local(local) => local.read(wanted).await,
            Self::Remote(remote) => remote.read(wanted).await,
            Self::Cluster(_) => bail!("name a node with --node"),
        }
    }
}
