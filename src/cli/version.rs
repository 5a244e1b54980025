//! `version`: this program's, and the agents'.

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use serde::Serialize;

use super::args::{ClusterArgs, SelectorArgs};
use super::output::{self, OutputArgs};
use crate::base::text;
use crate::decide::doctor::is_ours;
use crate::model::nrt::names;
use crate::sources::cluster::{Api, Nodes, Selection};
use crate::sources::node::Remote;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Ask no cluster
    #[arg(long, conflicts_with_all = ["node", "selector", "kubeconfig", "context"])]
    client: bool,

    /// Only this node's agent
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    node: Option<String>,

    #[command(flatten)]
    nodes: SelectorArgs,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Serialize)]
struct Versions {
    version: &'static str,
    /// `None` if no cluster was asked.
    agents: Option<Vec<Agents>>,
}

#[derive(Serialize)]
struct Agents {
    /// `None` for agents from before they told it.
    version: Option<String>,
    nodes: Vec<String>,
}

/// Our own version is printed even if the cluster fails.
pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (agents, outcome) = match args.agents().await {
        Ok(agents) => (agents, Ok(ExitCode::SUCCESS)),
        Err(error) => (None, Err(error)),
    };
    let versions = Versions { version: env!("CARGO_PKG_VERSION"), agents };
    args.output.output.emit(&versions, || page(&versions))?;
    outcome
}

impl Args {
    async fn agents(&self) -> anyhow::Result<Option<Vec<Agents>>> {
        if self.client {
            return Ok(None);
        }
        let is_asked_for = self.cluster.is_explicit() || self.node.is_some() || self.nodes.selector.is_some();
        match self.cluster.connect().await {
            Err(_) if !is_asked_for => {
                output::warn("no cluster was found, so the agents' versions are not shown");
                Ok(None)
            }
            api => self.agents_in(api?).await.map(Some),
        }
    }

    /// Each agent notes its version on its object, so none has to be asked.
    async fn agents_in(&self, api: Api) -> anyhow::Result<Vec<Agents>> {
        let selection = self.node.clone().map_or_else(|| self.nodes.selection(), Selection::Named);
        let nodes = Nodes::list(&api, &selection).await?;
        if let Selection::Named(name) = selection {
            Remote { api, name }.must_exist().await?;
        }
        let mut by_version = BTreeMap::<Option<String>, Vec<String>>::new();
        for (name, member) in nodes.members {
            if let Some(object) =
                member.object.filter(|object| is_ours(object) && (member.node.is_some() || !nodes.knows_nodes))
            {
                by_version
                    .entry(object.metadata.annotations.get(names::AGENT_VERSION).cloned())
                    .or_default()
                    .push(name);
            }
        }
        Ok(by_version.into_iter().map(|(version, nodes)| Agents { version, nodes }).collect())
    }
}

fn page(Versions { version, agents }: &Versions) -> String {
    let line = |Agents { version, nodes }: &Agents| {
        let said = format!("{} on {}", version.as_deref().unwrap_or("unknown"), text::some_of(nodes));
        format!("Agents:  {}\n", text::printable(&said))
    };
    let agents = match agents.as_deref() {
        Some([]) => "Agents:  none\n".to_owned(),
        known => known.into_iter().flatten().map(line).collect(),
    };
    format!("Client:  {version}\n{agents}")
}
