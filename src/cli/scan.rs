//! `scan`: one reading of a node, as tables or as the object that the agent would publish.

use std::path::PathBuf;
use std::process::ExitCode;

use super::args::ObjectArgs;
use super::hwloc::{HwlocArgs, Survey};
use super::output::OutputArgs;
use super::scan_diff;
use super::source::SourceArgs;
use super::table::{Cell, Table, Terminal};
use crate::base::text;
use crate::base::units::{self, CPU, CpuSet};
use crate::decide::ledger::Ledger;
use crate::decide::nrt;
use crate::model::machine::Machine;
use crate::model::nrt::{Nrt, names};
use crate::model::snapshot::Snapshot;
use crate::sources::node::{Breadth, Place, Use};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Compare with the node's published object, or the one in FILE, and explain each difference; exit 1 if there is one
    #[arg(long, value_name = "FILE")]
    diff: Option<Option<PathBuf>>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    object: ObjectArgs,

    #[command(flatten)]
    hwloc: HwlocArgs,
}

pub(super) async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.source.asks_cluster = args.diff == Some(None);
    let mut survey = Survey::take(&args.hwloc, &args.source)?;
    let (ledger, snapshot) = match survey.imported.take() {
        Some(hardware_only) => (Ledger::of(&hardware_only), hardware_only),
        None => {
            let place = args.source.locate(Breadth::Node).await?;
            if matches!(place, Place::Remote(_)) {
                survey = Survey::default();
            }
            let snapshot = args.source.read(&place, Use::Nothing).await?;
            (args.source.ledger(&snapshot), snapshot)
        }
    };
    let options = args.object.options(&args.source.cluster);
    if let Some(file) = &args.diff {
        let published = scan_diff::published(file.as_deref(), &args.source.cluster, &snapshot.node_name).await?;
        return scan_diff::report(&snapshot, &ledger, &options, &published, args.output.output);
    }
    let object = nrt::render(&snapshot, &ledger, &options).object;
    args.output.output.emit(&object, || page(&snapshot, &ledger, &object, &survey, Terminal::detect()))?;
    Ok(ExitCode::SUCCESS)
}

fn page(snapshot: &Snapshot, ledger: &Ledger, object: &Nrt, survey: &Survey, terminal: Terminal) -> String {
    let tables = [layout(&snapshot.machine, object), figures(ledger, object)];
    let tables = tables.into_iter().chain(survey.pci_table(&snapshot.machine));
    format!("{}\n{}", summary(object), text::join(tables.map(|table| table.render(terminal)), "\n"))
}

fn summary(object: &Nrt) -> String {
    let attribute = |name| object.attribute(name).unwrap_or("unknown");
    let mut lines = vec![
        format!("Node:         {}", text::printable(&object.metadata.name)),
        format!("Topology:     {} policy, {} scope", attribute(names::POLICY), attribute(names::SCOPE)),
        format!("Managers:     CPU {}, memory {}", attribute(names::CPU_POLICY), attribute(names::MEMORY_POLICY)),
    ];
    lines.extend(
        object
            .attribute(names::FINGERPRINT)
            .map(|value| format!("Fingerprint:  {value} ({})", attribute(names::FINGERPRINT_METHOD))),
    );
    lines.join("\n") + "\n"
}

fn layout(machine: &Machine, object: &Nrt) -> Table {
    let or_dash = |text: String| Cell::from(if text.is_empty() { "-".into() } else { text });
    let mut table = Table::new([">NUMA", "ZONE", "SOCKET", "CPUS", ">CORES", ">L3", "DISTANCES"]);
    for ((id, node), zone) in machine.nodes.iter().zip(&object.zones) {
        let touching = |groups: &[CpuSet]| groups.iter().filter(|cpus| !cpus.is_disjoint(&node.cpus)).count();
        let sockets =
            machine.sockets.iter().filter(|(_, cpus)| !cpus.is_disjoint(&node.cpus)).map(|(socket, _)| socket);
        table.row([
            id.into(),
            (&zone.name).into(),
            or_dash(text::join(sockets, ",")),
            or_dash(node.cpus.to_string()),
            touching(&machine.cores).into(),
            touching(&machine.l3_groups).into(),
            or_dash(text::join(node.distances.values(), " ")),
        ]);
    }
    table
}

fn figures(ledger: &Ledger, object: &Nrt) -> Table {
    let mut table = Table::new([">NUMA", "RESOURCE", ">CAPACITY", ">ALLOCATABLE", ">AVAILABLE", "IN USE", "FREE CPUS"]);
    for (account, zone) in ledger.zones.iter().zip(&object.zones) {
        for (row, resource) in zone.resources.iter().enumerate() {
            let counts = resource.counts();
            let amount = |count| Cell::from(units::amount(&resource.name, count));
            // Under --namespace the figure counts fewer pods than the ledger's set does.
            let shows_ids = resource.name == CPU && account.cpus.available.len() as u64 == counts.available;
            table.row([
                if row == 0 { account.id.into() } else { Cell::default() },
                (&resource.name).into(),
                amount(counts.capacity),
                amount(counts.allocatable),
                amount(counts.available),
                Cell::bar(counts.allocatable - counts.available, counts.allocatable, 10),
                if shows_ids { (&account.cpus.available).into() } else { Cell::default() },
            ]);
        }
    }
    table
}
