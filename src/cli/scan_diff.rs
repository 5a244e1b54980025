//! `scan --diff`: our figures against a published object's.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use serde_json::{Value, json};

use super::args::ClusterArgs;
use super::output::Format;
use super::table::{Cell, Table, Terminal};
use crate::base::documents;
use crate::base::input::{self, InputError, MIB};
use crate::base::{text, units};
use crate::decide::diff::{self, Difference};
use crate::decide::ledger::Ledger;
use crate::decide::nrt;
use crate::model::nrt::Nrt;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::paths;
use crate::sources::files;

/// Room for the objects of a large cluster.
const FILE_LIMIT: usize = 32 * MIB;

/// The node's object, from `file` or else from the cluster.
pub(super) async fn published(file: Option<&Path>, cluster: &ClusterArgs, node_name: &str) -> anyhow::Result<Nrt> {
    if let Some(file) = file {
        return from_file(file, node_name).context("--diff");
    }
    let found = cluster.connect().await?.find(&paths::nrt(node_name)).await;
    found.context("cannot read the published object")?.with_context(|| {
        format!("no NodeResourceTopology named {node_name} is published; check --node, and that an exporter runs")
    })
}

/// One object whatever its name, or the node's out of several, as `kubectl get` prints them.
fn from_file(file: &Path, node_name: &str) -> Result<Nrt, InputError> {
    let mut objects = Vec::new();
    for mut document in documents::all(file, &files::read_text(file, FILE_LIMIT)?)? {
        match document.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => objects.extend(items),
            _ => objects.push(document),
        }
    }
    objects.retain(|object| object["kind"] == Nrt::KIND);
    let is_alone = objects.len() == 1;
    let object = objects.into_iter().find(|object| is_alone || object["metadata"]["name"] == node_name);
    let absent = || InputError::malformed(file, format!("it has no {} named {node_name}", Nrt::KIND));
    input::from_value(file, object.ok_or_else(absent)?)
}

pub(super) fn report(
    snapshot: &Snapshot,
    ledger: &Ledger,
    options: &nrt::Options,
    published: &Nrt,
    format: Format,
) -> anyhow::Result<ExitCode> {
    let differences = diff::compare(snapshot, ledger, options, published);
    let data = json!({"node": snapshot.node_name, "differences": differences});
    format.emit(&data, || page(&snapshot.node_name, &differences, Terminal::detect()))?;
    Ok(ExitCode::from(u8::from(!differences.is_empty())))
}

fn page(node_name: &str, differences: &[Difference], terminal: Terminal) -> String {
    if differences.is_empty() {
        return format!("The published object of {} agrees with this scan.\n", text::printable(node_name));
    }
    let mut table = Table::new(["ZONE", "RESOURCE", "FIELD", ">OURS", ">PUBLISHED", "WHY"]);
    let mut reasons: Vec<&str> = Vec::new();
    for difference in differences {
        let known = reasons.iter().position(|reason| *reason == difference.reason);
        let note = known.unwrap_or_else(|| {
            reasons.push(&difference.reason);
            reasons.len() - 1
        });
        let or_dash = |name: &Option<String>| Cell::from(name.as_deref().unwrap_or("-"));
        let [ours, published] = shown(difference).map(Cell::from);
        let place = [or_dash(&difference.zone), or_dash(&difference.resource), difference.field.into()];
        table.row(place.into_iter().chain([ours, published, format!("[{}]", note + 1).into()]));
    }
    let notes = reasons.iter().zip(1..).map(|(reason, note)| format!("[{note}] {}\n", text::printable(reason)));
    format!("{}\n{}", table.render(terminal), text::join(notes, ""))
}

/// Amounts are rounded, unless that would hide the difference.
fn shown(difference: &Difference) -> [String; 2] {
    let show = |resource: &str| {
        [&difference.ours, &difference.published].map(|value| match (value.as_u64(), value.as_str()) {
            (Some(count), _) => units::amount(resource, count),
            (_, text) => text.unwrap_or("absent").to_owned(),
        })
    };
    let rounded = show(difference.resource.as_deref().unwrap_or_default());
    if rounded[0] == rounded[1] { show("") } else { rounded }
}
