//! Katalyst's messages, and its pods as ours.

use std::collections::HashMap;

use jiff::Timestamp;
use prost::Message;
use tonic::Status;

use crate::cluster::{Container, Metadata, OwnerReference, Phase, Pod};
use crate::units::ResourceList;

pub(super) mod registration {
    tonic::include_proto!("pluginregistration");
}

#[expect(clippy::enum_variant_names, reason = "the names are Katalyst's")]
pub(super) mod eviction {
    tonic::include_proto!("evictionplugin.v1alpha1");
}

mod pod {
    tonic::include_proto!("pod");
}

/// `position` is the pod's place in the request, for the error.
pub(super) fn decode_pod(position: usize, bytes: &[u8]) -> Result<Pod, Status> {
    let decoded = pod::Pod::decode(bytes).map_err(Into::into).and_then(convert);
    decoded.map_err(|problem| Status::invalid_argument(format!("active_pods[{position}] is not a Pod: {problem}")))
}

fn convert(wire: pod::Pod) -> anyhow::Result<Pod> {
    let (metadata, spec) = (wire.metadata.unwrap_or_default(), wire.spec.unwrap_or_default());
    let owner = |pod::Owner { kind, name, controller }| OwnerReference { kind, name, controller, ..Default::default() };
    let metadata = Metadata {
        name: metadata.name,
        namespace: metadata.namespace,
        uid: metadata.uid,
        deletion_timestamp: metadata.deletion_timestamp.map(|time| Timestamp::from_second(time.seconds)).transpose()?,
        labels: metadata.labels.into_iter().collect(),
        annotations: metadata.annotations.into_iter().collect(),
        owner_references: metadata.owner_references.into_iter().map(owner).collect(),
        ..Metadata::default()
    };
    let mut pod = Pod { metadata, ..Pod::default() };
    pod.spec.containers = containers(spec.containers)?;
    pod.spec.init_containers = containers(spec.init_containers)?;
    pod.spec.overhead = quantities(spec.overhead)?;
    pod.spec.priority = spec.priority;
    pod.spec.termination_grace_period_seconds = spec.termination_grace_period_seconds;
    pod.status.phase = match wire.status.unwrap_or_default().phase.as_str() {
        "Succeeded" => Phase::Succeeded,
        "Failed" => Phase::Failed,
        _ => Phase::Running,
    };
    Ok(pod)
}

fn containers(wire: Vec<pod::Container>) -> anyhow::Result<Vec<Container>> {
    let convert = |wire: pod::Container| {
        let mut container = Container { restart_policy: wire.restart_policy, ..Container::default() };
        container.resources.requests = quantities(wire.resources.unwrap_or_default().requests)?;
        Ok(container)
    };
    wire.into_iter().map(convert).collect()
}

fn quantities(wire: HashMap<String, pod::Quantity>) -> anyhow::Result<ResourceList> {
    wire.into_iter().map(|(name, quantity)| Ok((name, quantity.text.parse()?))).collect()
}
