//! The object as we want it stored, and how it compares with what is stored.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::schedule::Wake;
use crate::base::units::{NodeId, format_duration};
use crate::model::cluster::OwnerReference;
use crate::model::nrt::{Attribute, Nrt, names};

const DIGEST: &str = "numawatch.io/digest";
/// RTE's names, so that what reads its timing reads ours.
const TIMING: [&str; 3] =
    ["k8stopoawareschedwg/rte-update", "k8stopoawareschedwg/sleep-duration", "k8stopoawareschedwg/update-interval"];

/// Attributes that a task beside the main loop wants on each zone.
pub(crate) type ZoneAttributes = Vec<(NodeId, Attribute)>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Desired {
    object: Nrt,
    keeps_timing: bool,
}

impl Desired {
    pub(super) fn new(
        mut object: Nrt,
        extra: &ZoneAttributes,
        owner: Option<OwnerReference>,
        stored: Option<&Nrt>,
        keeps_timing: bool,
    ) -> Self {
        for zone in &mut object.zones {
            let id = zone.kernel_id();
            zone.attributes.extend(extra.iter().filter(|(on, _)| Some(*on) == id).map(|(_, each)| each.clone()));
        }
        // Without these the scheduler stops filtering the node, so the last known ones beat none.
        for name in [names::SCOPE, names::POLICY] {
            let last_known =
                stored.and_then(|stored| stored.attribute(name)).filter(|_| object.attribute(name).is_none());
            object.attributes.extend(last_known.map(|value| Attribute::new(name, value)));
        }
        object.metadata.owner_references.extend(owner);
        object.metadata.annotations.insert(DIGEST.into(), digest(&object));
        object.metadata.annotations.insert(names::AGENT_VERSION.into(), env!("CARGO_PKG_VERSION").into());
        Self { object, keeps_timing }
    }

    #[cfg(test)]
    pub(super) fn object(&self) -> &Nrt {
        &self.object
    }

    /// Labels, other people's annotations and the timing's values make no difference.
    pub(super) fn is_stored_as(&self, stored: &Nrt) -> bool {
        let (ours, theirs) = (&self.object.metadata, &stored.metadata);
        [DIGEST, names::AGENT_VERSION, names::KUBELET_VERSION, names::FINGERPRINT_ANNOTATION]
            .iter()
            .all(|key| ours.annotations.get(*key) == theirs.annotations.get(*key))
            && TIMING.iter().all(|key| theirs.annotations.contains_key(*key) == self.keeps_timing)
            && (ours.owner_references.is_empty() || ours.owner_references == theirs.owner_references)
            && stored.topology_policies.is_empty()
            && (&stored.attributes, &stored.zones) == (&self.object.attributes, &self.object.zones)
    }

    /// A JSON merge patch. Its nulls clear what another exporter may have left.
    pub(super) fn patch(&self, wake: Wake, resource_version: Option<&str>) -> Value {
        let mut patch = json!(self.object);
        patch["topologyPolicies"] = Value::Null;
        let annotations = &mut patch["metadata"]["annotations"];
        for key in [names::KUBELET_VERSION, names::FINGERPRINT_ANNOTATION] {
            annotations[key] = json!(self.object.metadata.annotations.get(key));
        }
        let timing = [
            wake.trigger().to_owned(),
            format_duration(wake.since_last),
            format_duration(wake.poll.unwrap_or_default()),
        ];
        for (key, value) in TIMING.into_iter().zip(timing) {
            annotations[key] = json!(self.keeps_timing.then_some(value));
        }
        if let Some(version) = resource_version {
            patch["metadata"]["resourceVersion"] = version.into();
        }
        patch
    }
}

/// Whether an agent wrote this object and no one has edited it since.
pub(super) fn is_agents_work(stored: &Nrt) -> bool {
    stored.metadata.annotations.get(DIGEST) == Some(&digest(stored))
}

fn digest(object: &Nrt) -> String {
    let content =
        serde_json::to_vec(&(&object.attributes, &object.zones)).expect("strings and numbers always serialize");
    let digits = Sha256::digest(content).into_iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
    "sha256:".chars().chain(digits.filter_map(|digit| char::from_digit(digit.into(), 16))).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use std::time::Duration;

    use super::*;
    use crate::base::input::{drop_nulls, overlay};
    use crate::decide::ledger::Ledger;
    use crate::model::snapshot::Snapshot;
    use crate::testing::{base_node, parsed};

    const WAKE: Wake = Wake { since_last: Duration::from_secs(60), poll: None };

    pub(in crate::agent) fn desired(snapshot: &Snapshot, stored: Option<&Nrt>, keeps_timing: bool) -> Desired {
        let object = crate::decide::nrt::render(snapshot, &Ledger::of(snapshot), &Default::default()).object;
        Desired::new(object, &ZoneAttributes::new(), None, stored, keeps_timing)
    }

    fn patched(mut stored: Value, patch: Value) -> Nrt {
        overlay(&mut stored, patch);
        drop_nulls(&mut stored);
        parsed(stored)
    }

    #[test]
    fn taking_over_clears_a_peers_fields_and_keeps_other_peoples() {
        let annotations = json!({TIMING[0]: "periodic", "team": "ran"});
        let peers = json!({"metadata": {"annotations": annotations}, "topologyPolicies": ["None"]});
        let desired = desired(&base_node(), None, false);

        let stored = patched(peers, desired.patch(WAKE, None));

        assert!(desired.is_stored_as(&stored) && is_agents_work(&stored));
        assert_eq!(
            Vec::from_iter(stored.metadata.annotations.keys()),
            [DIGEST, names::AGENT_VERSION, "team", names::FINGERPRINT_ANNOTATION]
        );
    }

    #[test]
    fn timing_is_written_and_never_calls_for_a_write() {
        let desired = desired(&base_node(), None, true);
        let mut stored = patched(json!({}), desired.patch(WAKE, None));
        assert_eq!(TIMING.map(|key| &stored.metadata.annotations[key]), ["reactive", "1m0s", "0s"]);
        stored.metadata.annotations.insert(TIMING[1].into(), "3s".into());
        assert!(desired.is_stored_as(&stored));
    }

    #[test]
    fn an_edit_that_leaves_the_digest_alone_is_still_seen() {
        let desired = desired(&base_node(), None, false);
        let mut stored = desired.object().clone();
        stored.zones.pop();
        assert!(!desired.is_stored_as(&stored) && !is_agents_work(&stored));
    }

    /// Agents of two releases meet in a rolling update, and know each other's objects by it.
    #[test]
    fn the_digest_keeps_its_form() {
        assert_eq!(
            digest(&parsed(json!({}))),
            "sha256:643d5437104296e21d906ecb15b2c96ad278f20cfc4af53b12bb6069bd853726"
        );
    }

    #[test]
    fn an_unknown_policy_keeps_the_stored_one() {
        let stored = desired(&base_node(), None, false).object;
        let blind = desired(&Snapshot { kubelet_config: None, ..base_node() }, Some(&stored), false);
        assert_eq!(blind.object.attribute(names::POLICY), Some("single-numa-node"));
    }
}
