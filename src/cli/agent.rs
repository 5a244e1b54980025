//! `agent`: its flags.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::args::{ClusterArgs, ObjectArgs};
use super::eviction_args::EvictionArgs;
use super::log::LogArgs;
use super::node_args::NodeArgs;
use super::typed::Typed;
use super::{address, output};
#[cfg(target_os = "linux")]
use crate::agent::tasks::{Alignment, Events, Eviction, Katalyst, PeerTasks, Rejections, StatusFile};
#[cfg(target_os = "linux")]
use crate::agent::{self, Owner, Settings, Tasks};
use crate::base::units::{format_duration, parse_duration};
use crate::model::nrt::Nrt;
use crate::sources::node::DETAIL_PORT;

pub(super) const DEFAULT_POLL: Duration = Duration::from_secs(15);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    typed: Typed,

    /// Serve /metrics, /healthz and /readyz here, such as :9110
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<Address>,

    /// Serve what names pods here, for `top NODE`, `fit` and `explain`; or `off`
    #[arg(long, value_name = "ADDR", value_parser = parse_address, default_value = format!("127.0.0.1:{DETAIL_PORT}"))]
    detail_listen: Address,

    /// Keep the fingerprint and its pods in this file
    #[arg(long, value_name = "FILE")]
    status_file: Option<PathBuf>,

    /// Publish once and exit
    #[arg(long, alias = "oneshot")]
    one_shot: bool,

    /// Write nothing to the cluster; print each new object as a line of JSON
    #[arg(long)]
    no_publish: bool,

    /// Make the Node the object's owner, so that it is deleted with the Node
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    owner: bool,

    /// Annotate each write with what woke the agent, and when
    #[arg(long)]
    timing_annotations: bool,

    /// Read the node this often even if nothing signals a change
    #[arg(long, value_name = "DURATION", default_value = format_duration(DEFAULT_POLL), value_parser = parse_interval)]
    poll_interval: Duration,

    /// Post an Event on the Node when trouble has lasted this long
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = parse_duration)]
    event_after: Duration,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten)]
    node: NodeArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    object: ObjectArgs,

    #[command(flatten)]
    eviction: EvictionArgs,
}

/// `None` is `off`.
#[derive(Clone, Copy, Debug)]
struct Address(Option<SocketAddr>);

fn parse_address(text: &str) -> Result<Address, String> {
    let address = (text != "off").then(|| address::parse(text)).transpose();
    address.map(Address).map_err(|expected| format!("{expected}, or `off`"))
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    if interval < Duration::from_millis(100) { Err("it must be at least 100ms".into()) } else { Ok(interval) }
}

/// `peer` has the tasks of the program that the agent stands in for.
#[cfg(target_os = "linux")]
pub(super) async fn run(args: Args, peer: Option<PeerTasks>) -> anyhow::Result<ExitCode> {
    let eviction = args.eviction.settings(&args.cluster)?;
    anyhow::ensure!(
        eviction.is_none() || !(args.one_shot || args.no_publish),
        "--eviction and --advertise-reclaimed need an agent that keeps publishing; drop --one-shot and --no-publish"
    );
    if eviction.is_none() {
        args.typed.refuse_group::<EvictionArgs>(&["eviction"], "without --eviction or --advertise-reclaimed")?;
    }
    // A peer's options are taken as that peer takes them.
    if args.one_shot && peer.is_none() {
        args.typed.refuse(&["listen", "detail-listen", "poll-interval", "event-after"], "with --one-shot")?;
    }
    if args.no_publish && peer.is_none() {
        args.typed.refuse(&["owner", "timing-annotations", "event-after"], "with --no-publish")?;
    }
    args.log.start()?;
    let mut settings = Settings {
        node_name: args.node.node_name(),
        roots: args.node.roots(),
        kubelet: args.node.kubelet_paths()?,
        config_locator: args.node.config_locator(),
        object: args.object.options(&args.cluster),
        publish: !args.no_publish,
        owner: if args.owner { Owner::Node } else { Owner::Nobody },
        timing_annotations: args.timing_annotations,
        poll_interval: args.poll_interval,
        notify_file: None,
        listen: args.listen.and_then(|address| address.0),
        detail_listen: args.detail_listen.0,
        peer_listen: None,
    };
    let api = match args.cluster.connect().await {
        Err(_) if args.no_publish && !args.cluster.is_explicit() => None,
        other => Some(other?),
    };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), node = settings.node_name, "starting");
    peer.as_ref().map(|peer| peer.adjust(&mut settings)).transpose()?;
    let status_file = args.status_file.map(StatusFile);

    if args.one_shot {
        let Some(reading) = agent::run_once(&settings, api).await? else { return Ok(ExitCode::SUCCESS) };
        if let Some(file) = status_file {
            file.write(&reading).await?;
        }
        if args.no_publish {
            show(&reading.rendered.object)?;
        }
        return Ok(ExitCode::SUCCESS);
    }

    let mut tasks = Tasks::default();
    tasks.add(status_file);
    tasks.add(settings.publish.then_some(Events { after: args.event_after }));
    // A peer's pod has that peer's rights, which allow no Event on a pod.
    tasks.add((settings.publish && peer.is_none()).then(|| Rejections::beside(&settings.kubelet.socket)));
    tasks.add(Some(Alignment::default()));
    if let Some(eviction) = eviction.map(Eviction::new) {
        tasks.add(Katalyst::beside(&eviction));
        tasks.add(Some(eviction));
    }
    peer.into_iter().for_each(|peer| peer.add_to(&mut tasks, &settings.node_name));
    agent::run(&settings, api, tasks, show).await?;
    Ok(ExitCode::SUCCESS)
}

fn show(object: &Nrt) -> anyhow::Result<()> {
    output::print(&(serde_json::to_string(object)? + "\n"))
}
