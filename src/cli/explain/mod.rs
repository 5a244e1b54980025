//! `explain`: an itemised bill for a node's memory and CPU.

mod advice;
mod gather;
mod page;

use std::process::ExitCode;

use serde_json::json;

use super::output::{self, Format, OutputArgs};
use super::source::SourceArgs;
use super::table::Terminal;
use crate::decide::explain::{self, CAVEATS, Offer};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Short for --node [default: this machine if it has a kubelet, else the cluster's only node]
    #[arg(id = "NODE", conflicts_with = "node", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node: Option<String>,

    /// List every line, not only the largest
    #[arg(long, conflicts_with = "limit_range")]
    all: bool,

    /// Print only the offered LimitRanges, for kubectl apply; -n picks one namespace
    #[arg(long)]
    limit_range: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: SourceArgs,
}

pub(super) async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.source.named = args.node.take().or(args.source.named);
    let (measurement, mut evidence) = gather::gather(&args.source).await?;
    evidence.offer_only_to = args.source.cluster.namespace.clone().filter(|name| !name.is_empty());
    let explanation = explain::explain(&measurement, &evidence)?;
    if args.limit_range {
        explanation.gaps.iter().for_each(output::warn);
        anyhow::ensure!(evidence.pods.is_some(), "cannot size a LimitRange without the node's pods");
        print_limit_ranges(explanation.limit_range.as_ref(), args.output.output)?;
    } else {
        let page = page::Page { terminal: Terminal::detect(), shows_all: args.all };
        args.output.output.emit(&explanation, || page.render(&explanation))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_limit_ranges(offer: Option<&Offer>, format: Format) -> anyhow::Result<()> {
    if offer.is_none() {
        output::warn("no measured container lacks a memory limit, so there is nothing to offer");
    }
    let namespaces = offer.iter().flat_map(|offer| &offer.namespaces);
    let items: Vec<_> = namespaces.map(|(namespace, defaults)| defaults.manifest(namespace)).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    if format == Format::Json {
        CAVEATS.iter().for_each(output::warn);
        return format.emit(&list, String::new);
    }
    output::print(&(CAVEATS.map(|caveat| format!("# {caveat}\n")).concat() + &output::yaml(&list)?))
}
