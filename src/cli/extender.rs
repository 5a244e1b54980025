//! `extender`: its flags.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;

use super::address;
use super::args::ClusterArgs;
use super::log::LogArgs;
use crate::decide::fleet::Scoring;
use crate::extender::{self, Settings, Tuning};
use crate::serve::{Clients, Tls};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Serve the scheduler, metrics and probes here. Anywhere but on loopback it needs the three TLS flags
    #[arg(long, value_name = "ADDR", value_parser = address::parse, default_value = "127.0.0.1:9120")]
    listen: SocketAddr,

    /// Also serve /metrics, /healthz and /readyz here, without TLS, such as :9121
    #[arg(long, value_name = "ADDR", value_parser = address::parse)]
    metrics_listen: Option<SocketAddr>,

    /// Which of the aligned nodes to prefer
    #[arg(long, value_name = "WAY", value_enum, default_value_t)]
    scoring: Scoring,

    /// Pass no more nodes than it takes to have this many aligned ones, which spares a large cluster's scheduler
    #[arg(long, value_name = "COUNT")]
    enough_nodes: Option<NonZeroUsize>,

    /// Keep a pod Pending rather than try a node whose kubelet's verdict cannot be told
    #[arg(long)]
    strict: bool,

    /// Where the agents' pods are; a node that has one must have an object [default: anywhere]
    #[arg(long, value_name = "NAME")]
    agent_namespace: Option<String>,

    /// The certificate to serve with
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// Its private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// The authority whose clients are served. Each of them can bind any pod
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(args.cluster.namespace.is_none(), "the extender must count the pods of every namespace; drop --namespace");
    let tls = match (args.tls_cert, args.tls_key, args.client_ca) {
        (Some(certificate), Some(key), Some(authority)) => {
            Some(Tls::new(certificate, key, Clients::SignedBy(authority)))
        }
        (None, None, None) => None,
        _ => anyhow::bail!("--tls-cert, --tls-key and --client-ca go together"),
    };
    ensure!(
        tls.is_some() || args.listen.ip().to_canonical().is_loopback(),
        "whoever reaches {} could bind pods; listen on loopback, or demand a client certificate \
         with --tls-cert, --tls-key and --client-ca",
        args.listen
    );
    args.log.start()?;
    let api = args.cluster.connect().await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let Args { listen, metrics_listen, agent_namespace, scoring, enough_nodes, strict: is_strict, .. } = args;
    let tuning = Tuning { scoring, enough_nodes };
    extender::run(Settings { listen, tls, metrics_listen, agent_namespace, tuning, is_strict }, api).await?;
    Ok(ExitCode::SUCCESS)
}
