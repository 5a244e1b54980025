//! `doctor`: checks the cluster, a node or a pod, and says what to fix.

mod cluster;
mod extender;
mod layout_table;
mod node;
mod pod;
mod rights;

use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::{bail, ensure};
use serde::Serialize;

use self::pod::Story;
use super::args::SelectorArgs;
use super::output::OutputArgs;
use super::source::SourceArgs;
use super::table::{Cell, Terminal};
use crate::base::text::some_of;
use crate::decide::doctor::{Finding, InformerMode, Status};
use crate::sources::cluster::Selection;
use crate::sources::node::{Breadth, Place};

#[derive(Debug, clap::Args)]
#[command(mut_arg("selector", |flag| flag.conflicts_with("from")))]
#[command(after_help = "Exits with 0 if there is no problem, 1 if there is one, and 2 if it could not check.")]
pub(super) struct Args {
    /// What to check [default: the node if there is a kubelet here, else the cluster]
    #[arg(value_enum)]
    target: Option<Target>,

    /// The pod, for `doctor pod`
    #[arg(value_name = "[NAMESPACE/]NAME", required_if_eq("target", "pod"))]
    name: Option<String>,

    /// The scheduler plugin's cache.informerMode [default: read from its ConfigMap]
    #[arg(long, value_name = "MODE", value_enum, ignore_case = true, conflicts_with = "from")]
    informer_mode: Option<InformerMode>,

    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    nodes: SelectorArgs,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Target {
    /// One node: its kubelet, our rights, and its object
    Node,
    /// Every node's object
    Cluster,
    /// One pod: why it was rejected or waits, or whether it is aligned
    Pod,
}

#[derive(Serialize)]
struct Outcome {
    target: Target,
    /// The worst among the findings.
    status: Status,
    findings: Vec<Finding>,
    /// A running pod's.
    #[serde(skip_serializing_if = "Option::is_none")]
    containers: Option<serde_json::Value>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (target, Story { mut findings, containers }) = match (args.target, &args.name) {
        (Some(Target::Pod), Some(name)) => (Target::Pod, pod::check(&args, name).await?),
        (_, Some(name)) => bail!("{name}: only `doctor pod` takes a name; name a node with --node"),
        (_, None) => check(&args).await.map(|(target, findings)| (target, findings.into()))?,
    };
    let (containers, table) = containers.unzip();
    // The worst come last, where a terminal leaves them in view.
    findings.sort_by_key(|finding| finding.status);
    let status = findings.last().map_or(Status::Ok, |worst| worst.status);
    let outcome = Outcome { target, status, findings, containers };
    let terminal = Terminal::detect();
    let table = table.map(|table| table.render(terminal) + "\n").unwrap_or_default();
    args.output.output.emit(&outcome, || table + &page(&outcome, terminal))?;
    let failing = if args.strict { Status::Warning } else { Status::Problem };
    Ok(if status >= failing { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn check(args: &Args) -> anyhow::Result<(Target, Vec<Finding>)> {
    let source = &args.source;
    let name = source.named.as_ref().or(source.node.node_name.as_ref()).filter(|_| args.nodes.selector.is_none());
    if args.target == Some(Target::Cluster) {
        ensure!(source.from.is_none(), "--from holds one node, and no cluster; use it with `doctor node`");
    }
    let breadth = match (args.target, &args.nodes.selector) {
        (Some(Target::Node | Target::Pod), Some(_)) => {
            bail!("--selector picks among the cluster's nodes; use it with `doctor cluster`")
        }
        (Some(Target::Node | Target::Pod), None) => Breadth::Node,
        (Some(Target::Cluster), _) | (None, Some(_)) => Breadth::Cluster,
        (None, None) if source.cluster.is_explicit() => Breadth::ClusterElseNode,
        (None, None) => Breadth::NodeElseCluster,
    };
    match source.locate(breadth).await? {
        Place::Cluster(api) => {
            source.refuse_overrides()?;
            let selection = name.cloned().map_or_else(|| args.nodes.selection(), Selection::Named);
            Ok((Target::Cluster, cluster::check(&api, &selection, args, None).await?))
        }
        place => Ok((Target::Node, node::check(args, &place).await?)),
    }
}

fn page(outcome: &Outcome, terminal: Terminal) -> String {
    const INDENT: &str = "         ";
    let mut page = String::new();
    for Finding { status, check, nodes, message, fix } in &outcome.findings {
        let (label, colour) = match status {
            Status::Ok => ("ok     ", AnsiColor::Green),
            Status::Warning => ("warning", AnsiColor::Yellow),
            Status::Problem => ("problem", AnsiColor::Red),
        };
        let subject = if nodes.is_empty() { (*check).to_owned() } else { format!("{check} ({})", some_of(nodes)) };
        let lines = terminal.wrap(INDENT, &format!("{subject}: {message}"));
        page += &format!("{}  {}", terminal.paint(&Cell::from(label).styled(colour.on_default())), lines.trim_start());
        page.extend(fix.iter().map(|fix| terminal.wrap(INDENT, &format!("Fix: {fix}."))));
    }
    let count = |status, noun: &str| match outcome.findings.iter().filter(|each| each.status == status).count() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    };
    page + &format!("\n{}, {}\n", count(Status::Problem, "problem"), count(Status::Warning, "warning"))
}
