//! The one join of Nodes with their objects and, when asked, their pods: listed, or watched.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use serde::Deserialize;
use tokio::sync::watch::Receiver;

use super::{Api, ApiError, Mirror, Watched, paths};
use crate::model::cluster::{Metadata, Node, Pod};
use crate::model::nrt::Nrt;

const AGENT_LABELS: [(&str, &str); 2] =
    [("app.kubernetes.io/name", "numawatch"), ("app.kubernetes.io/component", "agent")];

#[derive(Clone, Debug)]
pub(crate) enum Selection {
    All,
    /// A selector picks among the Nodes, since no exporter copies their labels to its objects.
    Labelled(String),
    Named(String),
}

/// One name of the cluster. An object can outlive its Node, and a Node may have published nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Member {
    pub node: Option<Arc<Node>>,
    pub object: Option<Arc<Nrt>>,
}

#[derive(Debug)]
pub(crate) struct Nodes {
    pub selection: Selection,
    pub members: BTreeMap<String, Member>,
    pub has_crd: bool,
    /// False without the right to list them, and then no member has a Node.
    pub knows_nodes: bool,
}

/// It needs the pod's labels, which slimming drops.
pub(crate) fn is_agent(pod: &Pod) -> bool {
    AGENT_LABELS.iter().all(|(key, value)| pod.metadata.labels.get(*key).is_some_and(|found| found == value))
}

impl Selection {
    pub(crate) fn labelled(selector: Option<&str>) -> Self {
        selector.filter(|selector| !selector.is_empty()).map_or(Self::All, |selector| Self::Labelled(selector.into()))
    }

    /// The lists of Nodes, objects and pods.
    fn paths(&self) -> [String; 3] {
        match self {
            Self::All => [paths::NODES, paths::NRTS, paths::PODS].map(str::to_owned),
            Self::Labelled(selector) => [paths::nodes_labelled(selector), paths::NRTS.into(), paths::PODS.into()],
            Self::Named(name) => {
                [paths::only(paths::NODES, name), paths::only(paths::NRTS, name), paths::pods_on(name)]
            }
        }
    }

    fn needs_nodes(&self) -> bool {
        matches!(self, Self::Labelled(_))
    }
}

impl Nodes {
    pub(crate) async fn list(api: &Api, selection: &Selection) -> anyhow::Result<Self> {
        let [nodes, objects, _] = selection.paths();
        let objects = match slim_list(api, &objects, selection, paths::nrt).await {
            Err(error) if error.is_not_found() => None,
            listed => Some(listed.context("cannot list the NodeResourceTopology objects")?),
        };
        let nodes = match slim_list(api, &nodes, selection, paths::node).await {
            Err(error) if selection.needs_nodes() => return Err(error).context("--selector: cannot list the nodes"),
            Err(error) if error.is_forbidden() => None,
            listed => Some(listed.context("cannot list the nodes")?),
        };
        Ok(Self::join(selection, nodes, objects))
    }

    fn join(selection: &Selection, nodes: Option<Vec<Arc<Node>>>, objects: Option<Vec<Arc<Nrt>>>) -> Self {
        let (knows_nodes, has_crd) = (nodes.is_some(), objects.is_some());
        let member = |node: Arc<Node>| (node.metadata.name.clone(), Member { node: Some(node), object: None });
        let mut members: BTreeMap<String, Member> = nodes.into_iter().flatten().map(member).collect();
        for object in objects.into_iter().flatten() {
            let name = object.metadata.name.clone();
            if !selection.needs_nodes() || members.contains_key(&name) {
                members.entry(name).or_default().object = Some(object);
            }
        }
        Self { selection: selection.clone(), members, has_crd, knows_nodes }
    }

    /// Hands over the pods one at a time, some of other nodes among them. False without the right to list them.
    pub(crate) async fn each_pod(api: &Api, selection: &Selection, mut each: impl FnMut(&Pod)) -> anyhow::Result<bool> {
        let [.., pods] = selection.paths();
        match api.for_each(&pods, |pod: Pod| each(&pod)).await {
            Err(error) if error.is_forbidden() => Ok(false),
            listed => listed.map(|_| true).context("cannot list the pods"),
        }
    }
}

/// For one node, the right to get it does as well as the right to list.
async fn slim_list<T: Watched>(
    api: &Api,
    list: &str,
    selection: &Selection,
    path_of: fn(&str) -> String,
) -> Result<Vec<Arc<T>>, ApiError> {
    let mut all = Vec::new();
    let mut keep = |mut object: T| {
        object.slim();
        all.push(Arc::new(object));
    };
    match (api.for_each(list, &mut keep).await, selection) {
        (Err(error), Selection::Named(name)) if error.is_forbidden() => {
            api.find(&path_of(name)).await?.into_iter().for_each(keep)
        }
        (listed, _) => drop(listed?),
    }
    Ok(all)
}

/// The same lists, kept current.
pub(crate) struct NodesWatch {
    selection: Selection,
    nodes: Receiver<Mirror<Node>>,
    objects: Receiver<Mirror<Nrt>>,
    pods: Receiver<Mirror<AnyPod>>,
}

/// Slim, but for an agent's, whose labels and readiness are read.
#[derive(PartialEq, Deserialize)]
#[serde(transparent)]
struct AnyPod(Pod);

impl Watched for AnyPod {
    fn metadata(&mut self) -> &mut Metadata {
        &mut self.0.metadata
    }

    fn slim(&mut self) {
        if !is_agent(&self.0) {
            self.0.slim();
        }
    }
}

impl NodesWatch {
    pub(crate) fn start(api: &Api, selection: &Selection) -> Self {
        let [nodes, objects, pods] = selection.paths();
        Self {
            selection: selection.clone(),
            nodes: Mirror::follow(api, nodes),
            objects: Mirror::follow(api, objects),
            pods: Mirror::follow(api, pods),
        }
    }

    pub(crate) fn has_news(&self) -> bool {
        let answers = [
            self.nodes.borrow().has_answered(),
            self.objects.borrow().has_answered(),
            self.pods.borrow().has_answered(),
        ];
        let changes = [self.nodes.has_changed(), self.objects.has_changed(), self.pods.has_changed()];
        !answers.contains(&false) && changes.iter().flatten().any(|has| *has)
    }

    /// Fails with the reason why the copy may be behind.
    pub(crate) fn nodes(&mut self) -> Result<Nodes, String> {
        let nodes = current(&mut self.nodes, !self.selection.needs_nodes());
        let objects = current(&mut self.objects, false);
        Ok(Nodes::join(&self.selection, nodes?, objects?))
    }

    /// As [`Nodes::each_pod`].
    pub(crate) fn each_pod(&mut self, mut each: impl FnMut(&Pod)) -> Result<bool, String> {
        let pods = current(&mut self.pods, true)?;
        pods.iter().flatten().for_each(|pod| each(&pod.0));
        Ok(pods.is_some())
    }
}

/// `None` for a list that is forbidden, and that we can do without.
fn current<T: Watched>(mirror: &mut Receiver<Mirror<T>>, is_optional: bool) -> Result<Option<Vec<Arc<T>>>, String> {
    let mirror = mirror.borrow_and_update();
    match (&mirror.trouble, mirror.objects()) {
        _ if is_optional && mirror.is_forbidden() => Ok(None),
        (None, Some(objects)) => Ok(Some(objects.cloned().collect())),
        (Some(trouble), _) => Err(trouble.to_string()),
        (None, None) => Err("the watch has not started yet".to_owned()),
    }
}
