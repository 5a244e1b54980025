//! Katalyst's messages, and its pods as ours.

use bytes::Bytes;
use tonic::Status;

use crate::model::cluster::{Phase, Pod};

pub(super) mod registration {
    tonic::include_proto!("pluginregistration");
}

#[expect(clippy::enum_variant_names, reason = "the names are Katalyst's")]
pub(super) mod eviction {
    tonic::include_proto!("evictionplugin.v1alpha1");
}

/// `position` is the pod's place in the request, for the error.
pub(super) fn decode_pod(position: usize, bytes: &[u8]) -> Result<Pod, Status> {
    let mut pod = Pod::from_protobuf(Bytes::copy_from_slice(bytes))
        .map_err(|problem| Status::invalid_argument(format!("active_pods[{position}] is not a Pod: {problem:#}")))?;
    // Katalyst sends the pods that it holds to be active, whatever their status has caught up with.
    if !pod.is_finished() {
        pod.status.phase = Phase::Running;
    }
    Ok(pod)
}
