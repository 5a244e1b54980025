//! A node of the cluster, from its agent or else from its object.

use std::sync::Arc;

use anyhow::ensure;

use super::agent_link::AgentLink;
use super::local::api_objects;
use super::reading::{Gap, Reading, Use};
use crate::model::cgroups::Cgroups;
use crate::model::cluster::Node;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{Api, Nodes, Selection, paths};
use crate::sources::kubelet::Configz;

pub(crate) struct Remote {
    pub api: Api,
    pub name: String,
}

pub(crate) enum Fetched {
    Agent(Box<Reading>),
    /// The node alone, with its object, and why its agent gave nothing.
    Object(Nodes, anyhow::Error),
}

/// An agent that cannot read its kubelet can still measure, and the reverse.
pub(crate) struct Answers {
    pub snapshot: anyhow::Result<Snapshot>,
    pub measured: Option<anyhow::Result<Cgroups>>,
}

/// Fails if the node has no agent to ask.
pub(crate) async fn ask(api: &Api, name: &str, wanted: Use) -> anyhow::Result<Answers> {
    let agent = AgentLink::find(api, name).await?;
    let measure = async {
        match wanted {
            Use::Nothing => None,
            Use::Zones => Some(agent.zones().await.map(|zones| Cgroups { zones, ..Cgroups::default() })),
            Use::Cgroups(_) => Some(agent.cgroups().await),
        }
    };
    let (snapshot, measured) = tokio::join!(agent.snapshot(), measure);
    Ok(Answers { snapshot, measured })
}

/// For a command that can do with less than a snapshot.
pub(crate) async fn fetch(remote: &Remote, wanted: Use) -> anyhow::Result<Fetched> {
    let Remote { api, name } = remote;
    let no_agent = match remote.through_agent(wanted).await {
        Ok(reading) => return Ok(Fetched::Agent(Box::new(reading))),
        Err(error) => error,
    };
    let nodes = Nodes::list(api, &Selection::Named(name.clone())).await?;
    if nodes.members.values().all(|member| member.object.is_none()) {
        remote.must_exist().await?;
        return Err(no_agent.context(format!("node {name} has no NodeResourceTopology object")));
    }
    Ok(Fetched::Object(nodes, no_agent))
}

impl Remote {
    pub(super) async fn read(&self, wanted: Use) -> anyhow::Result<Reading> {
        let reading = self.through_agent(wanted).await;
        if reading.is_err() {
            self.must_exist().await?;
        }
        reading
    }

    /// Fails only if the cluster says that it has no such Node.
    pub(crate) async fn must_exist(&self) -> anyhow::Result<()> {
        let is_unknown = matches!(self.api.find::<Node>(&paths::node(&self.name)).await, Ok(None));
        ensure!(!is_unknown, "there is no node {:?}; `kubectl get nodes` lists them", self.name);
        Ok(())
    }

    /// An agent in a peer's pod has that peer's few rights, so we add what it lacks with our own.
    async fn through_agent(&self, wanted: Use) -> anyhow::Result<Reading> {
        let Self { api, name } = self;
        let Answers { snapshot, measured } = ask(api, name, wanted).await?;
        let (mut snapshot, mut gaps) = (snapshot?, Vec::new());
        if snapshot.pods.is_none() || snapshot.node.is_none() {
            let ours = api_objects(api, name).await.map_err(|error| gaps.push(Gap::Cluster(error))).unwrap_or_default();
            (snapshot.node, snapshot.pods) = (snapshot.node.or(ours.node), snapshot.pods.or(ours.pods));
        }
        if snapshot.kubelet_config.is_none() {
            // The ledger warns if it stays unknown.
            snapshot.kubelet_config = Configz::fetch_by_proxy(api, name).await.ok().map(Arc::new);
        }
        Ok(Reading { snapshot, gaps }.with_use(measured))
    }
}
