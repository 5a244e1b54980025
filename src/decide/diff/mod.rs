//! How an object that another exporter published differs from ours, and why.

mod figures;
mod pods;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::text;
use crate::base::units::NodeId;
use crate::decide::ledger::Ledger;
use crate::decide::nrt;
use crate::model::nrt::{Nrt, Zone, names};
use crate::model::snapshot::Snapshot;
use figures::Account;
use pods::PodSets;

const ID_GAPS: &str = "this machine's NUMA node IDs have gaps, and the peers take a node's position for its ID";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Difference {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// An attribute's name, `zone`, `costs`, `capacity`, `allocatable` or `available`.
    pub field: &'static str,
    /// `null` where that side has no such thing.
    pub ours: Value,
    pub published: Value,
    pub reason: String,
}

/// Order, the spelling of quantities and attributes that only we publish are no differences.
pub(crate) fn compare(
    snapshot: &Snapshot,
    ledger: &Ledger,
    options: &nrt::Options,
    published: &Nrt,
) -> Vec<Difference> {
    // The scheduler goes by the object's own method, so fingerprints are compared by that one.
    let method = published.fingerprint_method();
    let options = nrt::Options { fingerprint: options.fingerprint.map(|_| method), ..options.clone() };
    let rendered = nrt::render(snapshot, ledger, &options);
    let ours = &rendered.object;
    let pods = PodSets::new(snapshot, ledger, &rendered.fingerprinted, method, published);

    let mut differences = attributes(ours, published, &pods);
    let has_id_gaps = ledger.zones.iter().zip(0..).any(|(zone, rank)| zone.id != NodeId(rank));
    let zone_names: BTreeSet<&String> = ours.zones.iter().chain(&published.zones).map(|zone| &zone.name).collect();
    for name in zone_names {
        let [our_zone, their_zone] =
            [ours, published].map(|object| object.zones.iter().find(|zone| zone.name == *name));
        let found = match our_zone.zip(their_zone).zip(our_zone.and_then(Zone::kernel_id)) {
            Some(((ours, theirs), id)) => {
                let account = Account { snapshot, ledger, options: &options, unseen: pods.unseen(), zone: id };
                let is_misnumbered = has_id_gaps && theirs.attribute(names::ZONE_KERNEL_ID).is_none();
                zone(&account, ours, theirs, is_misnumbered)
            }
            None => {
                let reason = "the two see different machines: check the node's name, and each side's sysfs mount";
                let [ours, theirs] = [our_zone, their_zone].map(|zone| zone.map(|_| "present"));
                differ("zone", ours, theirs, || reason.into()).into_iter().collect()
            }
        };
        differences.extend(found.into_iter().map(|each| Difference { zone: Some(name.clone()), ..each }));
    }
    differences
}

fn differ<T: PartialEq + Serialize>(
    field: &'static str,
    ours: T,
    published: T,
    reason: impl FnOnce() -> String,
) -> Option<Difference> {
    (ours != published).then(|| Difference {
        zone: None,
        resource: None,
        field,
        ours: json!(ours),
        published: json!(published),
        reason: reason(),
    })
}

fn attributes(ours: &Nrt, published: &Nrt, pods: &PodSets<'_>) -> Vec<Difference> {
    let setting = |name| {
        differ(name, ours.attribute(name), published.attribute(name), || match ours.attribute(name) {
            Some(_) => {
                "ours is from the kubelet's configuration; RTE is told its own, and assumes one if it is not".into()
            }
            None => "we did not find the kubelet's configuration; pass --kubelet-config".into(),
        })
    };
    let fingerprint = ours
        .attribute(names::FINGERPRINT)
        .and_then(|value| differ(names::FINGERPRINT, Some(value), published.fingerprint(), || pods.reason()));
    // Other pods have another placement, which would only repeat the fingerprint's difference.
    let placement =
        placement_of(ours).zip(placement_of(published)).filter(|_| fingerprint.is_none()).and_then(|(ours, theirs)| {
            differ(names::PLACEMENT, ours, theirs, || "the same pods were on other zones when it was written".into())
        });
    [setting(names::POLICY), setting(names::SCOPE), fingerprint, placement].into_iter().flatten().collect()
}

fn placement_of(object: &Nrt) -> Option<String> {
    let vectors = object.zones.iter().filter_map(|zone| zone.attribute(names::ZONE_PLACEMENT));
    Some(text::join(std::iter::once(object.attribute(names::PLACEMENT)?).chain(vectors), " "))
}

fn zone(account: &Account<'_>, ours: &Zone, theirs: &Zone, is_misnumbered: bool) -> Vec<Difference> {
    let costs = |zone: &Zone| {
        let sorted: BTreeSet<_> = zone.costs.iter().map(|cost| (&cost.name, cost.value)).collect();
        text::join(sorted.iter().map(|(to, distance)| format!("{to}={distance}")), ",")
    };
    let costs_reason = if is_misnumbered { ID_GAPS } else { "ours are the distances in sysfs now" };
    let mut differences = Vec::from_iter(differ("costs", costs(ours), costs(theirs), || costs_reason.into()));

    let only_theirs = theirs.resources.iter().filter(|resource| ours.counts(&resource.name).is_none());
    for name in ours.resources.iter().chain(only_theirs).map(|resource| &resource.name) {
        for mut difference in account.compare(name, ours.counts(name), theirs.counts(name)) {
            if is_misnumbered && ours.kernel_id() != theirs.kernel_id() {
                difference.reason = ID_GAPS.into();
            }
            differences.push(Difference { resource: Some(name.clone()), ..difference });
        }
    }
    differences
}
