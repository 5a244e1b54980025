//! The kinds that we mirror, and what is kept of each.

use super::Watched;
use super::protobuf::Decode;
use crate::model::cluster::{Metadata, Node, Pod};
use crate::model::nrt::Nrt;

/// The labels and annotations that some decision reads. All others are dropped on arrival.
const KEPT_KEY_PREFIXES: [&str; 3] = ["kubernetes.io/config.", "katalyst.kubewharf.io/", "numawatch.io/"];

impl Watched for Node {
    fn metadata(&mut self) -> &mut Metadata {
        &mut self.metadata
    }

    fn slim(&mut self) {
        self.metadata.resource_version.clear();
        self.metadata.annotations.clear();
        for condition in self.status.conditions.iter_mut().filter(|condition| !condition.is_shutdown()) {
            condition.message = String::new();
        }
    }
}

impl Watched for Pod {
    const PROTOBUF: Option<Decode<Self>> = Some(Self::from_protobuf);

    /// Some controllers delete a rejected pod at once.
    fn is_memorable(&self) -> bool {
        self.rejection().is_some()
    }

    fn metadata(&mut self) -> &mut Metadata {
        &mut self.metadata
    }

    fn slim(&mut self) {
        let is_kept = |key: &String, _: &mut String| KEPT_KEY_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
        self.metadata.resource_version.clear();
        for keys in [&mut self.metadata.labels, &mut self.metadata.annotations] {
            keys.retain(is_kept);
            if keys.is_empty() {
                // An emptied map keeps its last tree node.
                *keys = Default::default();
            }
        }
        self.forget_settled_sizes();
        self.status.conditions = Vec::new();
        if self.rejection().is_none() {
            self.status.message = String::new();
        }
        self.status.container_statuses.shrink_to_fit();
        self.status.init_container_statuses.shrink_to_fit();
        self.spec.containers.shrink_to_fit();
        self.spec.init_containers.shrink_to_fit();
        self.metadata.owner_references.shrink_to_fit();
    }
}

impl Watched for Nrt {
    fn metadata(&mut self) -> &mut Metadata {
        &mut self.metadata
    }
}
