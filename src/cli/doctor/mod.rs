//! `doctor`: checks this node or the cluster, and says what to fix.

mod cluster;
mod node;
mod rights;

use std::process::ExitCode;
use std::time::Duration;

use anstyle::AnsiColor;
use serde::Serialize;

use super::node_args::SourceArgs;
use super::output::OutputArgs;
use super::table::{Cell, Terminal};
use crate::base::text::some_of;
use crate::decide::doctor::{Finding, InformerMode, Status};

/// A difference that does not outlast this was a write on its way.
const SETTLING_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
#[command(after_help = "Exits with 0 if there is no problem, 1 if there is one, and 2 if it could not check.")]
pub(super) struct Args {
    /// What to check [default: the node if there is a kubelet here, else the cluster]
    #[arg(value_enum)]
    target: Option<Target>,

    /// Only the nodes with these labels, as in kubectl
    #[arg(long, short = 'l', value_name = "SELECTOR", conflicts_with = "from")]
    selector: Option<String>,

    /// The scheduler plugin's cache.informerMode [default: read from its ConfigMap]
    #[arg(long, value_name = "MODE", value_enum, ignore_case = true)]
    informer_mode: Option<InformerMode>,

    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Target {
    /// This node: its kubelet, our rights, and its object
    Node,
    /// Every node's object
    Cluster,
}

#[derive(Serialize)]
struct Outcome {
    target: Target,
    /// The worst among the findings.
    status: Status,
    findings: Vec<Finding>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target = args.target.unwrap_or_else(|| args.implied_target());
    let mut findings = match target {
        Target::Node => node::check(&args).await?,
        Target::Cluster => cluster::check_all(&args).await?,
    };
    // The worst come last, where a terminal leaves them in view.
    findings.sort_by_key(|finding| finding.status);
    let status = findings.last().map_or(Status::Ok, |worst| worst.status);
    let outcome = Outcome { target, status, findings };
    args.output.output.emit(&outcome, || page(&outcome, Terminal::detect()))?;
    let failing = if args.strict { Status::Warning } else { Status::Problem };
    Ok(if status >= failing { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Args {
    fn implied_target(&self) -> Target {
        let SourceArgs { from, node, cluster } = &self.source;
        let names_cluster = cluster.is_explicit() && node.node_name.is_none();
        let is_on_node = from.is_some() || node.names_kubelet() || node.kubelet_dir.exists() && !names_cluster;
        if is_on_node && self.selector.is_none() { Target::Node } else { Target::Cluster }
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
