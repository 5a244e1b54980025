//! `capture`: a snapshot on standard output.

use std::process::ExitCode;

use anyhow::{Context, ensure};

use super::output::{self, Format};
use super::source::SourceArgs;
use super::typed::WHAT_IF;
use crate::model::cluster::Pod;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::paths;
use crate::sources::host::cgroup::Depth;
use crate::sources::node::{Breadth, Scrutiny, Use};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The node as it was when the kubelet rejected this pod, as its agent recorded it
    #[arg(long, value_name = "[NAMESPACE/]NAME", conflicts_with = "from")]
    pod: Option<String>,

    /// The whole cluster, for `plan --from`
    #[arg(long, short = 'A', conflicts_with_all = ["from", "node", "pod"])]
    all_nodes: bool,

    #[command(flatten)]
    source: SourceArgs,
}

pub(super) async fn run(Args { pod, all_nodes, source }: Args) -> anyhow::Result<ExitCode> {
    let snapshot = match pod {
        Some(pod) => at_rejection(&pod, source).await?,
        None if all_nodes => return whole_cluster(&source).await,
        None => {
            source.typed.refuse(&["namespace"], "without --pod")?;
            let place = source.locate(Breadth::Node).await?;
            source.inspect(&place, Use::Cgroups(Depth::Everything), Scrutiny::Everything).await?
        }
    };
    Format::Json.emit(&snapshot, String::new)?;
    Ok(ExitCode::SUCCESS)
}

async fn whole_cluster(source: &SourceArgs) -> anyhow::Result<ExitCode> {
    source.typed.refuse(&["namespace", "node-name"], "on a whole cluster")?;
    source.refuse_overrides()?;
    source.locate(Breadth::Cluster).await?;
    let saved = super::survey::whole_cluster(&source.cluster.connect().await?).await?;
    // Indented, a large one would be twice the size.
    output::print(&(serde_json::to_string(&saved)? + "\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// A pod that has been deleted, or that we may not read, is looked for on the node that the flags name.
async fn at_rejection(typed: &str, mut source: SourceArgs) -> anyhow::Result<Snapshot> {
    source.typed.refuse(&WHAT_IF, "with --pod")?;
    let api = source.cluster.connect().await.ok();
    let name = source.cluster.pod_name(typed, api.as_ref())?;
    if let Some(api) = api.filter(|_| source.named.is_none())
        && let Ok(pod) = api.get::<Pod>(&paths::pod(&name)).await
    {
        ensure!(!pod.spec.node_name.is_empty(), "--pod: {name} has no node, so no kubelet has rejected it");
        source.named = Some(pod.spec.node_name);
    }
    let moment = source.locate(Breadth::Node).await?.last_rejection_of(&name).await;
    moment.with_context(|| format!("--pod: no rejection of {name} is on record"))
}
