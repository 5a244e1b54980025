//! `unadvertise`: takes the reclaimed resources off every Node, for agents that were removed before they could.

use std::process::ExitCode;

use anyhow::{Context, ensure};

use super::args::ClusterArgs;
use super::eviction_args::NameArgs;
use super::output;
use crate::base::text::printable;
use crate::decide::eviction::Lent;
use crate::model::cluster::Node;
use crate::sources::cluster::{paths, set_capacity};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    names: NameArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(super) async fn run(Args { names, cluster }: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        cluster.namespace.as_deref().is_none_or(str::is_empty),
        "unadvertise changes every Node, and cannot be kept to a namespace; drop --namespace"
    );
    let (api, names) = (cluster.connect().await?, names.names());
    let mut advertising = Vec::new();
    let note = |node: Node| {
        if Lent::BOTH.into_iter().any(|lent| node.status.capacity.contains_key(names.of(lent))) {
            advertising.push(node.metadata.name);
        }
    };
    api.for_each(paths::NODES, note).await.context("cannot list the Nodes")?;
    if advertising.is_empty() {
        output::print("No Node advertises the reclaimed resources.\n")?;
    }
    let mut failures = 0;
    for node in &advertising {
        match set_capacity(&api, node, &Lent::BOTH.map(|lent| (names.of(lent), None))).await {
            Err(error) if !error.is_not_found() => {
                output::warn(format!("{node}: {error}"));
                failures += 1;
            }
            _ => output::print(&format!("{}: withdrew the reclaimed resources\n", printable(node)))?,
        }
    }
    ensure!(failures == 0, "{failures} of {} Nodes still advertise the reclaimed resources", advertising.len());
    Ok(ExitCode::SUCCESS)
}
