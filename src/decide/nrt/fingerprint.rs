//! The pod-set fingerprint. The scheduler uses our figures only when it equals the one it computes itself.

use xxhash_rust::xxh64::{Xxh64, xxh64};

use crate::base::units::{is_extended, is_memory};
use crate::decide::ledger::{Holder, Standing};
use crate::model::cluster::{Pod, Qos};
use crate::model::kubelet::PodName;
use crate::model::nrt::FingerprintMethod;

impl FingerprintMethod {
    /// `is_published` says whether some zone of the object lists a resource.
    pub(super) fn takes(self, holder: &Holder, is_published: &impl Fn(&str) -> bool) -> bool {
        let mut listed = holder.containers.iter().filter(|holding| !holding.is_init).map(|holding| &holding.resources);
        // The figures leave out a pod that is still being admitted, so the fingerprint must not vouch for it.
        holder.standing != Standing::Admitting
            && (self == Self::All
                || listed.any(|held| {
                    !held.cpus.is_empty()
                        || !held.memory.is_empty()
                        || held.devices.keys().any(|name| is_published(name))
                })
                || holder.object.as_ref().is_some_and(|pod| scheduler_counts(pod, is_published)))
    }
}

/// The scheduler's rule for "exclusive". It goes by the spec, so it can count a pod that the kubelet pinned nothing for.
pub(crate) fn scheduler_counts(pod: &Pod, is_published: &impl Fn(&str) -> bool) -> bool {
    let spec = &pod.spec;
    let requests = || spec.lasting_containers().flat_map(|container| &container.resources.requests);
    let asks_for_device = requests().any(|(name, _)| is_extended(name) && is_published(name));
    let asks_for_pinnable = spec.lasting_containers().any(|container| container.whole_cpus() > 0)
        || requests().any(|(name, amount)| !is_extended(name) && is_memory(name) && !amount.is_zero());
    asks_for_device || asks_for_pinnable && pod.qos() == Qos::Guaranteed
}

pub(crate) fn of<'a>(pods: impl IntoIterator<Item = &'a PodName>) -> String {
    of_hashes(pods.into_iter().map(of_one).collect())
}

pub(super) fn of_one(pod: &PodName) -> u64 {
    xxh64(pod.name.as_bytes(), xxh64(pod.namespace.as_bytes(), 0))
}

pub(super) fn of_hashes(mut hashes: Vec<u64>) -> String {
    hashes.sort_unstable();
    let mut whole = Xxh64::new(0);
    hashes.iter().for_each(|hash| whole.update(&hash.to_le_bytes()));
    format!("pfp0v001{:016x}", whole.digest())
}

/// The record that RTE's tools compare with the scheduler's, to find which pods differ.
pub(crate) fn status_record(node_name: &str, pods: &[PodName]) -> String {
    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Record<'a> {
        fingerprint_computed: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pods: Vec<Entry<'a>>,
        node_name: &'a str,
    }
    #[derive(serde::Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Entry<'a> {
        namespace: &'a str,
        name: &'a str,
    }
    let entries = pods.iter().map(|pod| Entry { namespace: &pod.namespace, name: &pod.name }).collect();
    serde_json::to_string(&Record { fingerprint_computed: of(pods), pods: entries, node_name })
        .expect("strings always serialize")
}
