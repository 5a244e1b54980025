//! `top`: the zones of every node, or of one node with the pods that hold them.

mod holders;
mod page;
mod source;
#[cfg(test)]
mod tests;
mod view;
mod watch;

use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;

use super::node_args::SourceArgs;
use super::output::{self, OutputArgs};
use super::table::Terminal;
use source::Source;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Show this node alone, with the pods that hold its CPUs, memory and devices
    #[arg(id = "NODE", value_parser = NonEmptyStringValueParser::new())]
    node: Option<String>,

    /// Only the nodes with these labels, as in kubectl
    #[arg(long, short = 'l', value_name = "SELECTOR", conflicts_with_all = ["NODE", "from"])]
    selector: Option<String>,

    /// Keep running, and show each change
    #[arg(long, short = 'w', conflicts_with = "from")]
    watch: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: SourceArgs,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let source = Source::choose(&args).await?;
    let view = source.read().await?;
    if args.watch {
        watch::run(&source, view, args.output.output).await?;
    } else {
        args.output.output.emit(&view, || source.page(&view, Terminal::detect()))?;
        view.warnings.iter().for_each(output::warn);
    }
    Ok(ExitCode::SUCCESS)
}
