//! A node's DRA devices by zone, and who has them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::base::text;
use crate::cli::table::{Table, Terminal};
use crate::decide::alignment::{Device, Layout};
use crate::decide::ledger::Ledger;
use crate::model::snapshot::Snapshot;

#[derive(Debug, Serialize)]
pub(super) struct DraView {
    #[serde(flatten)]
    device: Device,
    /// Whether any pod has it, shown or not.
    claimed: bool,
    pods: BTreeSet<String>,
}

/// By zone, with those of no known zone last. `namespace` narrows the pods.
pub(super) fn views(snapshot: &Snapshot, ledger: &Ledger, namespace: Option<&str>) -> Vec<DraView> {
    let unclaimed = |device| DraView { device, claimed: false, pods: BTreeSet::new() };
    let offered = snapshot.dra.iter().flat_map(|dra| &dra.devices).map(|each| Device::claimed(&each.id, snapshot));
    let mut views: BTreeMap<Device, DraView> = offered.map(|device| (device.clone(), unclaimed(device))).collect();
    for layout in Layout::all(snapshot, ledger) {
        let shown = Some(layout.holder.pod()).filter(|pod| namespace.is_none_or(|name| name == pod.namespace));
        for device in layout.containers.into_iter().flat_map(|each| each.devices).filter(|device| device.dra) {
            let view = views.entry(device.clone()).or_insert_with(|| unclaimed(device));
            view.claimed = true;
            view.pods.extend(shown.map(ToString::to_string));
        }
    }
    let mut views: Vec<DraView> = views.into_values().collect();
    views.sort_by_key(|view| (view.device.numa_nodes.is_empty(), view.device.numa_nodes.first().copied()));
    views
}

pub(super) fn page(views: &[DraView], terminal: Terminal) -> String {
    let cells = |DraView { device, claimed, pods }: &DraView| {
        let zone = device.numa_nodes.first().map_or("?".to_owned(), ToString::to_string);
        let nobody = if *claimed { "(another namespace)" } else { "-" };
        let pods = if pods.is_empty() { nobody.to_owned() } else { text::some_of(pods) };
        [zone, format!("{}/{}", device.resource, device.id), device.pcie_root.clone().unwrap_or("-".into()), pods]
    };
    let mut table = Table::new([">NUMA", "DRA DEVICE", "PCIE ROOT", "POD"]);
    views.iter().for_each(|view| table.row(cells(view).map(Into::into)));
    if table.fits(terminal) {
        return table.render(terminal);
    }
    views
        .iter()
        .map(cells)
        .map(|[zone, id, _, pods]| terminal.wrap("", &format!("{id}: NUMA {zone}, pod {pods}")))
        .collect()
}
