//! `handover`: the DaemonSet's second container.

use std::path::PathBuf;
use std::process::ExitCode;

use super::log::LogArgs;
use crate::sources::kubelet::{Configz, KubeletPaths};
#[cfg(target_os = "linux")]
use crate::{agent, serve};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The kubelet's folder
    #[arg(long, value_name = "DIR", default_value = "/var/lib/kubelet")]
    kubelet_dir: PathBuf,

    /// The folder to fill, which an agent then takes as its --kubelet-dir
    #[arg(long, value_name = "DIR")]
    to: PathBuf,

    /// The kubelet's configuration file [default: config.yaml in --kubelet-dir]
    #[arg(long, value_name = "FILE")]
    kubelet_config: Option<PathBuf>,

    /// The kubelet's drop-in folder [default: the file's name with .d, or kubelet.conf.d in --kubelet-dir]
    #[arg(long, value_name = "DIR")]
    kubelet_config_dir: Option<PathBuf>,

    /// Hand over the certificates in this file too, for the agent to trust as the kubelet's
    #[arg(long, value_name = "FILE")]
    kubelet_ca: Option<PathBuf>,

    #[command(flatten)]
    log: LogArgs,
}

#[cfg(target_os = "linux")]
pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.log.start()?;
    let paths = KubeletPaths::under(&args.kubelet_dir).with_config(args.kubelet_config, args.kubelet_config_dir)?;
    let configz = Configz { ca_file: args.kubelet_ca, ..Configz::default() };
    tokio::select! {
        () = serve::termination()? => {}
        failed = agent::handover::run(paths, configz, &args.to) => failed?,
    }
    Ok(ExitCode::SUCCESS)
}
