//! The command line: one file for each command, and what they share.

mod address;
mod agent;
mod args;
mod capture;
mod choices;
mod doctor;
#[cfg(target_os = "linux")]
mod dropin;
mod evict;
pub(crate) mod eviction_args;
mod explain;
mod extender;
mod fit;
mod handover;
mod help;
mod hwloc;
mod log;
mod node_args;
mod output;
mod plan;
mod report;
mod scan;
mod scan_diff;
mod settings;
mod source;
#[cfg(target_os = "linux")]
mod stand_in;
mod survey;
mod table;
mod top;
mod typed;
mod unadvertise;
mod version;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

#[cfg(target_os = "linux")]
use crate::agent::tasks::peer::{Peer, PeerTasks};
use crate::sources::cluster;

#[cfg(not(target_os = "linux"))]
type PeerTasks = std::convert::Infallible;

/// Every command's status for "could not do it". 1 is left for an answer of "no".
const FAILURE: u8 = 2;

/// Tells Kubernetes the truth about a node's NUMA zones.
#[derive(clap::Parser)]
#[command(name = "numawatch", version, max_term_width = 110, after_help = settings::HELP)]
struct Cli {
    /// Read settings from this YAML file
    #[arg(long, global = true, value_name = "FILE", env = "NUMAWATCH_CONFIG", hide_env = true, display_order = 900)]
    config: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "one value is made, once")]
enum Command {
    /// Show the zones of every node, or of one node with the pods that hold them
    Top(top::Args),
    /// Say whether the kubelet would admit a pod, where, and why not
    Fit(fit::Args),
    /// Work out what to move, drain, change or buy; it only reads
    Plan(plan::Args),
    /// Check a node or the cluster, and say what to fix
    Doctor(doctor::Args),
    /// Itemise where a node's memory and CPU go
    Explain(explain::Args),
    /// Read a node once and print its zones
    Scan(scan::Args),
    /// Write a snapshot of a node or the cluster to standard output, for a bug report or for --from
    Capture(capture::Args),
    /// Print the cluster's nodes, workloads and images as a ClusterWorkloadReport
    Report(report::Args),
    /// Show which reclaimed pods would be evicted now, and why; it evicts nothing
    Evict(evict::Args),
    /// Keep this node's NodeResourceTopology object true
    #[command(mut_arg("node_name", |flag| flag.visible_alias("node")))]
    Agent(agent::Args),
    /// Keep a stock kube-scheduler from sending pods where the kubelet would refuse them
    Extender(extender::Args),
    /// Take the reclaimed resources off every Node, after the agents have stopped advertising them
    Unadvertise(unadvertise::Args),
    /// Keep a copy of the few files of the kubelet's that an agent needs; the chart runs it
    Handover(handover::Args),
    /// Print this program's version, and the agents'
    Version(version::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self, peer: Option<PeerTasks>) -> anyhow::Result<ExitCode> {
        match self {
            Self::Scan(args) => scan::run(args).await,
            Self::Extender(args) => extender::run(args).await,
            Self::Fit(args) => fit::run(args).await,
            Self::Plan(args) => plan::run(args).await,
            Self::Capture(args) => capture::run(args).await,
            Self::Explain(args) => explain::run(args).await,
            Self::Top(args) => top::run(args).await,
            Self::Doctor(args) => doctor::run(args).await,
            Self::Report(args) => report::run(args).await,
            Self::Evict(args) => evict::run(args).await,
            Self::Unadvertise(args) => unadvertise::run(args).await,
            Self::Version(args) => version::run(args).await,
            Self::Completions { shell } => completions(shell),
            #[cfg(target_os = "linux")]
            Self::Agent(args) => agent::run(args, peer).await,
            #[cfg(target_os = "linux")]
            Self::Handover(args) => handover::run(args).await,
            #[cfg(not(target_os = "linux"))]
            Self::Agent(_) | Self::Handover(_) => {
                let _ = peer;
                anyhow::bail!("this command runs only on a Linux node")
            }
        }
    }
}

/// Runs the program. This is not part of the library's interface.
pub fn main() -> ExitCode {
    run(std::env::args_os().collect()).unwrap_or_else(|error| {
        output::fail(&*error);
        ExitCode::from(FAILURE)
    })
}

fn run(arguments: Vec<OsString>) -> anyhow::Result<ExitCode> {
    #[cfg(target_os = "linux")]
    if let Some(peer) = arguments.first().and_then(|program| Peer::started_as(Path::new(program))) {
        return stand_in::run(peer, &arguments[1..]);
    }
    execute(&arguments, None)
}

fn execute(arguments: &[OsString], peer: Option<PeerTasks>) -> anyhow::Result<ExitCode> {
    let command = parse(arguments)?;
    cluster::prefer_cheap_handshakes();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command.run(peer));
    // A blocked name lookup or file write must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn parse(arguments: &[OsString]) -> anyhow::Result<Command> {
    let mut definition = Cli::command();
    if arguments.first().and_then(|program| Path::new(program).file_stem()).is_some_and(|name| name == "kubectl-numa") {
        definition = definition.bin_name("kubectl numa");
    }
    let matches = settings::apply(help::arrange(definition), arguments)?.get_matches_from(arguments);
    if let Some((command, flags)) = matches.subcommand() {
        typed::Typed::of(flags).refuse(typed::without_use(command), &format!("on `{command}`"))?;
    }
    Ok(Cli::from_arg_matches(&matches)?.command)
}

/// A question's status.
fn exit_code(answer: Option<bool>) -> ExitCode {
    answer.map_or(ExitCode::from(FAILURE), |is_yes| ExitCode::from(u8::from(!is_yes)))
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "numawatch", &mut script);
    output::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        Cli::command().debug_assert();
    }
}
