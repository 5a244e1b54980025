//! `capture`: a snapshot on standard output.

use std::process::ExitCode;

use super::output::Format;
use super::source::SourceArgs;
use crate::sources::host::cgroup::Depth;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    Format::Json.emit(&args.source.measured_snapshot(Depth::Everything).await?, String::new)?;
    Ok(ExitCode::SUCCESS)
}
