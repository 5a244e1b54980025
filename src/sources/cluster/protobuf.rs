//! The API server's protobuf. It spends far less on a node's pods in this form than in JSON, and so do we.

use anyhow::Context;
use bytes::Bytes;
use jiff::Timestamp;
use kube::core::Status;
use prost::Message;

use crate::base::units::ResourceList;
use crate::model::cluster::{
    Applied, Container, ContainerStatus, Metadata, OwnerReference, Phase, Pod, PodSpec, PodStatus, Qos, Requirements,
    ResourceClaim,
};

pub(super) mod wire {
    tonic::include_proto!("kubernetes");
}

pub(super) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
pub(super) const MAGIC: &[u8] = b"k8s\0";

/// Reads one object, without its envelope.
pub(crate) type Decode<T> = fn(Bytes) -> anyhow::Result<T>;

/// Takes an object out of its envelope.
pub(super) fn opened(sent: Bytes) -> anyhow::Result<Bytes> {
    anyhow::ensure!(sent.starts_with(MAGIC), "it is not Kubernetes' protobuf");
    Ok(wire::Envelope::decode(sent.slice(MAGIC.len()..))?.object)
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(super) fn failure(bytes: Bytes) -> anyhow::Result<Status> {
    let sent = wire::Failure::decode(bytes)?;
    Ok(Status { code: sent.code.try_into()?, message: text(&sent.message), ..Status::default() })
}

impl Pod {
    /// It has no conditions.
    pub(crate) fn from_protobuf(bytes: Bytes) -> anyhow::Result<Self> {
        let pod = wire::Pod::decode(bytes)?;
        Ok(Self {
            metadata: metadata(pod.metadata.unwrap_or_default()),
            spec: spec(pod.spec.unwrap_or_default())?,
            status: status(pod.status.unwrap_or_default())?,
        })
    }
}

fn metadata(sent: wire::Metadata) -> Metadata {
    let pairs = |pairs: &[wire::Pair]| pairs.iter().map(|pair| (text(&pair.key), text(&pair.value))).collect();
    let owner = |owner: &wire::Owner| OwnerReference {
        api_version: text(&owner.api_version),
        kind: text(&owner.kind),
        name: text(&owner.name),
        uid: text(&owner.uid),
        controller: owner.controller,
    };
    Metadata {
        name: text(&sent.name),
        namespace: text(&sent.namespace),
        uid: text(&sent.uid),
        resource_version: text(&sent.resource_version),
        creation_timestamp: time(sent.creation_timestamp),
        deletion_timestamp: time(sent.deletion_timestamp),
        labels: pairs(&sent.labels),
        annotations: pairs(&sent.annotations),
        owner_references: sent.owner_references.iter().map(owner).collect(),
    }
}

/// Nothing stops a client from storing the year 10,000.
fn time(sent: Option<wire::Time>) -> Option<Timestamp> {
    let seconds = sent?.seconds?;
    Some(Timestamp::from_second(seconds).unwrap_or(if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX }))
}

fn spec(sent: wire::Spec) -> anyhow::Result<PodSpec> {
    Ok(PodSpec {
        node_name: text(&sent.node_name),
        init_containers: containers(sent.init_containers)?,
        containers: containers(sent.containers)?,
        overhead: amounts(sent.overhead)?,
        resources: requirements(sent.resources)?,
        resource_claims: sent.resource_claims.iter().map(|claim| ResourceClaim { name: text(&claim.name) }).collect(),
        priority: sent.priority,
        termination_grace_period_seconds: sent.termination_grace_period_seconds,
    })
}

fn containers(sent: Vec<wire::Container>) -> anyhow::Result<Vec<Container>> {
    let container = |sent: wire::Container| {
        Ok(Container {
            name: text(&sent.name),
            resources: requirements(sent.resources)?,
            restart_policy: sent.restart_policy.as_deref().map(text),
        })
    };
    sent.into_iter().map(container).collect()
}

fn requirements(sent: Option<wire::Requirements>) -> anyhow::Result<Requirements> {
    let sent = sent.unwrap_or_default();
    Ok(Requirements { requests: amounts(sent.requests)?, limits: amounts(sent.limits)? })
}

fn amounts(sent: Vec<wire::Amount>) -> anyhow::Result<ResourceList> {
    let amount = |sent: wire::Amount| {
        let resource = text(&sent.resource);
        let quantity = text(&sent.quantity.unwrap_or_default().text).parse().with_context(|| resource.clone())?;
        Ok((resource, quantity))
    };
    sent.into_iter().map(amount).collect()
}

fn applied(sent: Option<wire::Applied>) -> anyhow::Result<Option<Box<Applied>>> {
    sent.map(|sent| Ok(Box::new(Applied { requests: amounts(sent.requests)? }))).transpose()
}

fn container_statuses(sent: Vec<wire::ContainerStatus>) -> anyhow::Result<Vec<ContainerStatus>> {
    let status = |sent: wire::ContainerStatus| {
        Ok(ContainerStatus {
            name: text(&sent.name),
            container_id: text(&sent.container_id),
            allocated_resources: amounts(sent.allocated_resources)?,
            resources: applied(sent.resources)?,
        })
    };
    sent.into_iter().map(status).collect()
}

fn status(sent: wire::Status) -> anyhow::Result<PodStatus> {
    Ok(PodStatus {
        phase: match &sent.phase[..] {
            b"" | b"Pending" => Phase::Pending,
            b"Running" => Phase::Running,
            b"Succeeded" => Phase::Succeeded,
            b"Failed" => Phase::Failed,
            _ => Phase::Unknown,
        },
        reason: text(&sent.reason),
        message: text(&sent.message),
        start_time: time(sent.start_time),
        conditions: Vec::new(),
        init_container_statuses: container_statuses(sent.init_container_statuses)?,
        container_statuses: container_statuses(sent.container_statuses)?,
        qos_class: match &sent.qos_class[..] {
            b"Guaranteed" => Some(Qos::Guaranteed),
            b"Burstable" => Some(Qos::Burstable),
            b"BestEffort" => Some(Qos::BestEffort),
            _ => None,
        },
        nominated_node_name: text(&sent.nominated_node_name),
        allocated_resources: amounts(sent.allocated_resources)?,
        resources: applied(sent.resources)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn broken_text_and_an_impossible_time_do_not_hide_a_pod() {
        let metadata = wire::Metadata {
            annotations: vec![wire::Pair { key: "note".into(), value: b"a\xff".as_slice().into() }],
            creation_timestamp: Some(wire::Time { seconds: None }),
            deletion_timestamp: Some(wire::Time { seconds: Some(i64::MAX) }),
            ..Default::default()
        };
        let sent = wire::Pod { metadata: Some(metadata), ..Default::default() }.encode_to_vec();

        let read = Pod::from_protobuf(sent.into()).unwrap().metadata;

        assert_eq!(read.annotations["note"], "a\u{fffd}");
        assert_eq!((read.creation_timestamp, read.deletion_timestamp), (None, Some(Timestamp::MAX)));
    }
}
