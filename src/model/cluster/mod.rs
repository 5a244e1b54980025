//! API objects, in slim types that keep only the fields that we use.

mod meta;
mod node;
mod pod;
mod requests;
mod resize;
mod selector;
mod stats;

pub(crate) use meta::{Metadata, OwnerReference};
pub(crate) use node::{Condition, Node, Taint};
pub(crate) use pod::{
    Applied, Container, ContainerStatus, MANAGERS_REASONS, Phase, Pod, PodSpec, PodStatus, Requirements, ResourceClaim,
};
pub(crate) use requests::{Qos, raise};
pub(crate) use selector::{Expression, Selector};
pub(crate) use stats::{Metrics, Stats, Summary};
