//! `report`: the cluster's nodes, workloads and images, as JSON for programs or as tables for people.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use super::args::ClusterArgs;
use super::output::{self, Format};
use super::table::{Cell, Table, Terminal};
use crate::base::text;
use crate::base::units::{self, CPU, MEMORY};
use crate::report::{self, Controller, NodeSummary, Options, Progress, Report, Topology};
use crate::sources::whole_file;

const ERASE_LINE: &str = "\r\x1b[K";

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// How to print the result
    #[arg(long, short = 'o', value_name = "FORMAT", value_enum, default_value_t = Format::Json)]
    output: Format,

    /// Write the result to this file, which appears only once it is whole
    #[arg(long, value_name = "FILE")]
    output_file: Option<PathBuf>,

    /// Show no progress and no warnings, for a log that must hold the report alone
    #[arg(long, short = 'q')]
    quiet: bool,

    /// Add each node's NUMA zones, and the capacity that fragmentation strands
    #[arg(long)]
    zones: bool,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let api = args.cluster.connect().await?;
    let options = Options { namespace: args.cluster.namespace.as_deref(), with_zones: args.zones };
    let progress = Progress::default();
    let collecting = report::collect(&api, &options, &progress);
    let report = if args.quiet { collecting.await } else { with_progress(&progress, collecting).await }?;
    if !args.quiet {
        warn_of_gaps(&report, &options);
    }
    match &args.output_file {
        None => args.output.emit(&report, || page(&report, Terminal::detect()))?,
        Some(path) => {
            let result = args.output.render(&report, || page(&report, Terminal::default()))?;
            whole_file::replace(path, &result)
                .with_context(|| format!("--output-file: cannot write {}", path.display()))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn warn_of_gaps(report: &Report, options: &Options<'_>) {
    for (list, why) in &report.unlisted {
        output::warn(format!("the report is incomplete, since {list} could not be listed: {why}"));
    }
    if options.with_zones && report.nodes.iter().all(|node| node.topology.is_none()) {
        output::warn("--zones: no node's zones were found; `numawatch doctor` says why");
    }
}

/// A terminal gets one line that changes, and a log a line now and then. A quick run shows nothing.
async fn with_progress<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    let is_terminal = io::stderr().is_terminal();
    let (pause, start, end) = if is_terminal { (500, ERASE_LINE, "") } else { (2000, "", "\n") };
    let mut work = std::pin::pin!(work);
    let mut has_shown = false;
    loop {
        if let Ok(result) = tokio::time::timeout(Duration::from_millis(pause), &mut work).await {
            let _ = write!(io::stderr(), "{}", if has_shown { start } else { "" });
            return result;
        }
        let line = match &*progress.borrow() {
            (list, _) if list.is_empty() => "waiting for the API server".to_owned(),
            (list, count) => format!("listing {}: {count} so far", text::printable(list)),
        };
        let _ = write!(io::stderr(), "{start}{line}{end}");
        has_shown = true;
    }
}

fn page(report: &Report, terminal: Terminal) -> String {
    let heading = format!("Kubernetes {} at {}", report.server_version, report.source_name);
    let tables = [nodes(&report.nodes), namespaces(report), controllers(&report.controllers), totals(report)];
    text::join([terminal.wrap("", &heading)].into_iter().chain(tables.iter().map(|table| table.render(terminal))), "\n")
}

fn nodes(nodes: &[NodeSummary]) -> Table {
    let has_zones = nodes.iter().any(|node| node.topology.is_some());
    let headings = ["NODE", ">PODS", ">CPU REQUESTS", ">CPU LIMITS", ">MEMORY REQUESTS", ">MEMORY LIMITS", ">GPUS"];
    let zone_headings = [">ZONES", "STRANDED"].into_iter().filter(|_| has_zones);
    let mut table = Table::new(headings.into_iter().chain(zone_headings));
    for node in nodes {
        let (allocated, shares) = (&node.allocated, &node.utilization);
        let mut row: Vec<Cell> = vec![node.name().into(), allocated.pods().into()];
        for (amounts, resource, share) in [
            (&allocated.requests, CPU, shares.cpu_requests_fraction),
            (&allocated.limits, CPU, shares.cpu_limits_fraction),
            (&allocated.requests, MEMORY, shares.memory_requests_fraction),
            (&allocated.limits, MEMORY, shares.memory_limits_fraction),
        ] {
            let amount = amounts.get(resource).copied().unwrap_or_default();
            let amount = if resource == CPU { amount.to_string() } else { text::bytes(amount.value.value()) };
            row.push(format!("{amount} ({})", percent(share)).into());
        }
        row.push(if node.has_gpus() { percent(shares.gpu_requests_fraction).into() } else { "-".into() });
        row.extend(node.topology.iter().flat_map(|topology| [topology.zones.len().into(), stranded(topology)]));
        table.row(row);
    }
    table
}

fn stranded(topology: &Topology) -> Cell {
    let amounts = topology.fragmentation.iter().map(|(name, figures)| (name, figures.stranded.value.value()));
    let described =
        amounts.filter(|(_, left)| *left > 0).map(|(name, left)| format!("{} {name}", units::amount(name, left)));
    let described = text::join(described, ", ");
    if described.is_empty() { "nothing".into() } else { described.into() }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn namespaces(report: &Report) -> Table {
    let headings = ["NAMESPACE", ">PODS", ">SERVICES", ">INGRESSES", ">QUOTAS", ">LIMIT RANGES", ">NETWORK POLICIES"];
    let keys =
        ["PodCount", "ServiceCount", "IngressCount", "ResourceQuotaCount", "LimitRangeCount", "NetworkPolicyCount"];
    let mut table = Table::new(headings);
    for namespace in &report.namespace_counts {
        let counts = keys.map(|key| namespace.counts.get(key).map_or("?".into(), Cell::from));
        table.row([(&namespace.name).into()].into_iter().chain(counts));
    }
    table
}

fn controllers(controllers: &[Controller]) -> Table {
    let mut table = Table::new(["NAMESPACE", "KIND", "NAME", ">RUNNING", ">RESIZED", ">NODES", "IMAGES"]);
    for controller in controllers {
        table.row([
            if controller.namespace.is_empty() { "-".into() } else { (&controller.namespace).into() },
            (&controller.kind).into(),
            (&controller.name).into(),
            controller.pod_count.into(),
            controller.skewed_pods().into(),
            controller.node_names.len().into(),
            text::join(controller.containers.iter().map(|container| &container.image), ",").into(),
        ]);
    }
    table
}

fn totals(report: &Report) -> Table {
    let gateways = report.gateway_api.iter().flat_map(|api| std::iter::once(&api.standard).chain(&api.kgateway));
    let mut table = Table::new(["INVENTORY", ">COUNT"]);
    table.row(["Images".into(), report.images.len().into()]);
    for (key, records) in std::iter::once(&report.inventory).chain(&report.karpenter).chain(gateways).flatten() {
        table.row([key.into(), records.len().into()]);
    }
    table
}
