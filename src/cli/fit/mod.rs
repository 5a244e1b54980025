//! `fit`: would the kubelet admit this pod?

mod existing;
mod page;
mod target;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::ArgGroup;
use serde_json::Value;

use super::args::SelectorArgs;
use super::output::{self, OutputArgs};
use super::source::SourceArgs;
use super::table::Terminal;
use crate::base::text;
use crate::decide::fit::{Answer, Past, Question, Target, WorkloadAnswer};
use crate::sources::cluster::Selection;
use crate::sources::manifest::{self, Found, Workload};
use crate::sources::node::{Breadth, Place};
use existing::Existing;

const AFTER_HELP: &str = "Without --from, --node, -l or -A, it asks this machine's kubelet if there is one, and else \
                          the cluster.\n\nExit status: 0 admitted, 1 refused, 2 an error, or it cannot be predicted.";

#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP, group(ArgGroup::new("input").required(true).multiple(true)))]
#[command(mut_arg("selector", |flag| flag.conflicts_with("from")))]
pub(super) struct Args {
    /// Short for -f
    #[arg(value_name = "FILE", group = "input")]
    files: Vec<PathBuf>,

    /// A file or folder of manifests, with pods or workloads; - is standard input. Repeat it for more
    #[arg(long, short = 'f', value_name = "FILE", group = "input")]
    filename: Vec<PathBuf>,

    /// Also read the folders within a folder
    #[arg(long, short = 'R', conflicts_with = "pod")]
    recursive: bool,

    /// Judge a new copy of this pod of the cluster; a rejected one, on its node as it was then
    #[arg(long, value_name = "[NAMESPACE/]NAME", group = "input", conflicts_with_all = ["files", "filename"])]
    pod: Option<String>,

    /// Say how many of this many copies fit, and where [default: the workload's own count]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    replicas: Option<u16>,

    /// Print a row for each node of the cluster, from the NRT objects
    #[arg(long, short = 'A', conflicts_with_all = ["from", "node"])]
    all_nodes: bool,

    #[command(flatten)]
    nodes: SelectorArgs,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: SourceArgs,
}

pub(super) async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let (mut workloads, unjudged, mut existing) = match &args.pod {
        Some(name) => {
            let (copy, pod) = existing::fetch(name, &args.source.cluster).await?;
            (vec![copy], Vec::new(), Some(pod))
        }
        None => args.read_files().map(|found| (found.workloads, found.unjudged, None))?,
    };
    let breadth =
        if args.all_nodes || args.nodes.selector.is_some() { Breadth::Cluster } else { Breadth::NodeElseCluster };
    let source = &mut args.source;
    source.asks_cluster = existing.is_some();
    if source.named.is_none() && source.from.is_none() {
        source.named = existing.as_ref().and_then(Existing::node_name);
    }
    let place = source.locate(breadth).await?;
    let mut target = target::read(source, &place, &args.nodes.selection(), existing.as_mut()).await?;
    target::ask_control_plane(&place, &target, &mut workloads).await;

    let judge = |target: &Target, existing: Option<&Existing>| {
        let questions = workloads.iter().map(|workload| question(workload, args.replicas, existing));
        anyhow::Ok(Answer::new(&questions.collect::<Result<Vec<_>, _>>()?, target))
    };
    let mut answer = judge(&target, existing.as_ref())?;
    if let Some(existing) = existing.as_ref().filter(|_| args.replicas.is_none())
        && let Some(snapshot) = existing.rejection_on(&place).await
    {
        let as_of = existing.rejected_at().unwrap_or(snapshot.taken_at);
        let past = Past { as_of, admitted_now: answer.verdict.admitted };
        target = target::at_rejection(&args.source, snapshot);
        answer = judge(&target, Some(existing))?;
        answer.workloads.iter_mut().for_each(|workload| workload.past = Some(past));
    }
    unjudged.iter().for_each(output::warn);
    let answer = answer.besides(unjudged.iter().map(ToString::to_string).collect());
    args.output.output.emit(&answer, || page::render(&answer, &target, Terminal::detect()))?;
    Ok(super::exit_code(answer.verdict.admitted))
}

impl Args {
    fn read_files(&self) -> anyhow::Result<Found> {
        self.source.typed.refuse(&["namespace"], "without --pod")?;
        let files = [&self.filename[..], &self.files].concat();
        let reads_of_stdin = files.iter().chain(&self.source.from).filter(|path| *path == Path::new("-")).count();
        ensure!(reads_of_stdin <= 1, "standard input can be read only once; give the others as files");
        let found = manifest::read(&files, self.recursive)?;
        ensure!(!found.workloads.is_empty(), text::join(&found.unjudged, "; "));
        Ok(found)
    }
}

/// A workload that is scaled to zero is judged by the first pod that it would make.
fn question<'a>(
    workload: &'a Workload,
    asked: Option<u16>,
    existing: Option<&Existing>,
) -> anyhow::Result<Question<'a>> {
    let Workload { kind, name, pod, replicas, assumed, .. } = workload;
    let too_many =
        || format!("{kind} {name} has {replicas} replicas, and at most {} are judged; pass --replicas", u16::MAX);
    let wanted = asked.or(u16::try_from(*replicas).ok()).with_context(too_many)?;
    Ok(Question { kind, name, pod, assumed, wanted: wanted.max(1).into(), status: existing.map(Existing::status) })
}

/// For `doctor pod`, on a pod that has no node.
pub(super) async fn on_the_cluster(source: &SourceArgs, pod: &Value) -> anyhow::Result<WorkloadAnswer> {
    let (copy, _) = existing::read(pod)?;
    let place = Place::Cluster(source.cluster.connect().await?);
    let target = target::read(source, &place, &Selection::All, None).await?;
    Answer::new(&[question(&copy, None, None)?], &target).workloads.pop().context("there is no answer")
}
