//! `top`: the zones of every node, or of one node with the pods that hold them.

mod dra;
mod holders;
mod page;
mod source;
#[cfg(test)]
mod tests;
mod view;
mod watch;

use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;

use super::args::SelectorArgs;
use super::output::{self, OutputArgs};
use super::source::SourceArgs;
use super::table::Terminal;
use source::Source;

#[derive(Debug, clap::Args)]
#[command(mut_arg("selector", |flag| flag.conflicts_with("from")))]
pub(super) struct Args {
    /// Short for --node: show this node alone, with the pods that hold its CPUs, memory and devices
    #[arg(id = "NODE", conflicts_with_all = ["node", "selector"], value_parser = NonEmptyStringValueParser::new())]
    node: Option<String>,

    #[command(flatten)]
    nodes: SelectorArgs,

    /// Keep running, and show each change
    #[arg(long, short = 'w', conflicts_with = "from")]
    watch: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: SourceArgs,
}

pub(super) async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.source.named = args.node.take().or(args.source.named);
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
