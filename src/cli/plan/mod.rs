//! `plan`: what to move, drain, change or buy. It only reads.

mod page;
mod progress;
mod steps;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::ArgGroup;

use super::args::ClusterArgs;
use super::output::{self, OutputArgs};
use super::survey;
use super::table::Terminal;
use super::typed::Typed;
use crate::base::units::parse_duration;
use crate::decide::plan::{self, Effort, Ground, Like, Wanted};
use crate::model::cluster::Selector;
use crate::model::cluster_snapshot::{self, ClusterSnapshot};
use crate::model::snapshot::{self, Snapshot};
use crate::sources::{files, kubelet, manifest};
use progress::Progress;

const MOST_PODS: usize = 10_000;

#[derive(Debug, clap::Args)]
#[command(after_help = "Exit status: 0 yes, 1 no, 2 an error, or it cannot be predicted.")]
pub(super) struct Args {
    #[command(subcommand)]
    question: Question,
}

#[derive(Debug, clap::Subcommand)]
enum Question {
    /// Which pods to move so that a workload fits
    Room {
        #[command(flatten)]
        manifests: Manifests,
        #[command(flatten)]
        common: Common,
    },
    /// Where each pod of some nodes would go
    #[command(group(ArgGroup::new("which").required(true)))]
    Drain {
        /// Short for --node
        #[arg(value_name = "NODE", group = "which")]
        nodes: Vec<String>,
        /// A node to drain. Repeat it to drain several together
        #[arg(long, value_name = "NAME", group = "which")]
        node: Vec<String>,
        /// Ask it of every node, each by itself
        #[arg(long, group = "which")]
        any_one: bool,
        #[command(flatten)]
        common: Common,
    },
    /// What another KubeletConfiguration would do to today's pods
    Config {
        /// The whole file, as the kubelets would get it; - is standard input
        file: PathBuf,
        #[command(flatten)]
        common: Common,
    },
    /// How many more nodes of one shape some workloads need
    Nodes {
        #[command(flatten)]
        manifests: Manifests,
        /// A node of the cluster, or a file that `capture` wrote
        #[arg(long, value_name = "NODE|FILE")]
        like: String,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new("input").required(true).multiple(true)))]
struct Manifests {
    /// Short for -f
    #[arg(value_name = "FILE", group = "input")]
    files: Vec<PathBuf>,

    /// A file or folder of manifests, with pods or workloads; - is standard input. Repeat it for more
    #[arg(long, short = 'f', value_name = "FILE", group = "input")]
    filename: Vec<PathBuf>,

    /// Also read the folders within a folder
    #[arg(long, short = 'R')]
    recursive: bool,

    /// This many new pods of each workload [default: what its manifest says]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    replicas: Option<u16>,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("namespace", |flag| flag.hide(true)))]
struct Common {
    #[command(flatten)]
    typed: Typed,

    /// Plan with only the nodes that have these labels, as in kubectl
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// Read a cluster that `capture -A` saved; - is standard input
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,

    /// How long to search, once the cluster is read
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = parse_duration)]
    search_time: Duration,

    /// The schedulers that ask numawatch's extender. For other pods the steps do its work
    #[arg(long, value_name = "NAME", default_value = "numawatch", value_delimiter = ',')]
    scheduler_name: Vec<String>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let terminal = Terminal::detect();
    let verdict = match args.question {
        Question::Room { manifests, common } => {
            let workloads = manifests.read(&common)?;
            let cluster = common.read().await?;
            let ground = common.ground(&cluster, wanted(workloads, &cluster)?)?;
            let plan = common.search(|effort| plan::room(&ground, effort));
            common.output.output.emit(&plan, || page::room(&plan, &manifests.apply_command(), terminal))?;
            plan.verdict()
        }
        Question::Drain { any_one: true, common, .. } => {
            let cluster = common.read().await?;
            let ground = common.ground(&cluster, Vec::new())?;
            let drains = common.search(|effort| plan::drain_any_one(&ground, effort));
            common.output.output.emit(&drains, || page::drains(&drains, terminal))?;
            drains.verdict()
        }
        Question::Drain { nodes, node, common, .. } => {
            let nodes = if nodes.is_empty() { node } else { nodes };
            let cluster = common.read().await?;
            let ground = common.ground(&cluster, Vec::new())?;
            let plan = common.search(|effort| plan::drain(&ground, &nodes, effort))?;
            common.output.output.emit(&plan, || page::drain(&plan, terminal))?;
            plan.verdict()
        }
        Question::Config { file, common } => {
            common.typed.refuse(&["scheduler-name"], "on `plan config`")?;
            common.check_stdin([&file])?;
            let (config, pod_limit) = kubelet::read_config_file(&file)?;
            let cluster = common.read().await?;
            let ground = common.ground(&cluster, Vec::new())?;
            let answer = common.search(|effort| plan::config(&ground, &config, pod_limit, effort));
            ensure!(!answer.nodes.is_empty(), "no node that --selector picks has a NodeResourceTopology object");
            common.output.output.emit(&answer, || page::config(&answer, terminal))?;
            answer.admitted
        }
        Question::Nodes { manifests, like, common } => {
            let workloads = manifests.read(&common)?;
            let (cluster, saved) = common.read_with_pattern(&like).await?;
            let ground = common.ground(&cluster, wanted(workloads, &cluster)?)?;
            let like = saved.as_ref().map_or(Like::Node(&like), Like::Snapshot);
            let purchase = common.search(|effort| plan::nodes(ground, like, effort)).context("--like")?;
            common.output.output.emit(&purchase, || page::nodes(&purchase, &manifests.apply_command(), terminal))?;
            purchase.plan.verdict()
        }
    };
    Ok(super::exit_code(verdict))
}

impl Manifests {
    fn paths(&self) -> Vec<PathBuf> {
        [&self.filename[..], &self.files].concat()
    }

    fn read(&self, common: &Common) -> anyhow::Result<Vec<manifest::Workload>> {
        common.check_stdin(&self.paths())?;
        let manifest::Found { mut workloads, unjudged, .. } = manifest::read(&self.paths(), self.recursive)?;
        if let Some(unjudged) = unjudged.first() {
            bail!("{unjudged}; a plan without it would not hold, so leave it out of the input");
        }
        for workload in &mut workloads {
            ensure!(
                !workload.pod.constraints.is_daemon,
                "DaemonSet {} goes to every node, so there is nothing to plan; `fit -A` judges it",
                workload.name
            );
            workload.replicas = self.replicas.map_or(workload.replicas, u32::from);
            workload
                .assumed
                .iter()
                .for_each(|what| output::warn(format!("{} {}: {what}", workload.kind, workload.name)));
        }
        let pods: usize = workloads.iter().map(|workload| workload.replicas as usize).sum();
        ensure!(pods > 0, "the workloads have no replicas; say how many with --replicas");
        ensure!(pods <= MOST_PODS, "the workloads have {pods} pods, and a plan takes at most {MOST_PODS}");
        Ok(workloads)
    }

    fn apply_command(&self) -> String {
        steps::apply_command(&self.paths(), self.recursive, self.replicas)
    }
}

fn wanted(workloads: Vec<manifest::Workload>, cluster: &ClusterSnapshot) -> anyhow::Result<Vec<Wanted>> {
    let wanted = |manifest::Workload { kind, namespace, name, mut pod, replicas, .. }| {
        let class = pod.constraints.priority_class_name.as_deref();
        let priority = cluster.priority_of(class).or(pod.spec.priority).or(cluster.nodes.is_empty().then_some(0));
        let missing = || format!("{kind} {name}: the cluster has no PriorityClass {}", class.unwrap_or_default());
        pod.spec.priority = Some(priority.with_context(missing)?);
        Ok(Wanted { kind, namespace, name, pod, replicas: replicas as usize })
    };
    workloads.into_iter().map(wanted).collect()
}

impl Common {
    fn check_stdin<'a>(&'a self, files: impl IntoIterator<Item = &'a PathBuf>) -> anyhow::Result<()> {
        let reads = files.into_iter().chain(&self.from).filter(|path| *path == Path::new("-")).count();
        ensure!(reads <= 1, "standard input can be read only once; give the others as files");
        Ok(())
    }

    async fn read(&self) -> anyhow::Result<ClusterSnapshot> {
        let cluster = self.read_any().await?;
        ensure!(!cluster.objects.is_empty(), "no node has a NodeResourceTopology object; install the numawatch agent");
        Ok(cluster)
    }

    async fn read_any(&self) -> anyhow::Result<ClusterSnapshot> {
        self.typed.refuse(&["namespace"], "on a plan, which counts every pod")?;
        let Some(path) = &self.from else { return survey::whole_cluster(&self.cluster.connect().await?).await };
        self.typed.refuse(&["kubeconfig", "context"], "with --from")?;
        Ok(ClusterSnapshot::parse(path, &files::read_text(path, cluster_snapshot::LIMIT)?)?)
    }

    /// With a snapshot for a pattern, there need be no cluster yet.
    async fn read_with_pattern(&self, like: &str) -> anyhow::Result<(ClusterSnapshot, Option<Snapshot>)> {
        let path = Path::new(like);
        if !path.is_file() && !like.contains('/') {
            return Ok((self.read().await?, None));
        }
        let saved = Snapshot::parse(path, &files::read_text(path, snapshot::LIMIT)?)?;
        let is_wanted = self.from.is_some() || self.cluster.is_explicit() || self.typed.has("namespace");
        if !is_wanted && self.cluster.connect().await.is_err() {
            output::warn("no cluster was found, so this counts from none");
            return Ok((ClusterSnapshot::default(), Some(saved)));
        }
        Ok((self.read_any().await?, Some(saved)))
    }

    fn ground<'a>(&self, cluster: &'a ClusterSnapshot, wanted: Vec<Wanted>) -> anyhow::Result<Ground<'a>> {
        let selector = self.selector.clone().unwrap_or_default();
        let picks_some = cluster.nodes.iter().any(|node| selector.picks(&node.metadata.labels));
        ensure!(picks_some || self.selector.is_none(), "no node matches --selector");
        let templates = cluster.templates.iter().map(manifest::candidate).collect::<Result<_, _>>();
        Ok(Ground::new(
            cluster,
            templates.context("cannot read a pod of the cluster")?,
            wanted,
            &selector,
            &self.scheduler_name,
        ))
    }

    fn search<T>(&self, search: impl FnOnce(&Effort) -> T) -> T {
        let progress = Progress::start(self.search_time);
        search(&Effort::until(&|| progress.step()))
    }
}
