//! The API server as a source. Objects are read into slim types of our own, one at a time, to keep memory flat.

mod api;
mod changes;
mod connection;
mod event;
mod items;
mod meta;
mod node;
mod pod;
mod protobuf;
mod protobuf_items;
mod proxy;
mod requests;
mod stats;
mod watch;

pub(crate) use api::{Api, ApiError, escape};
pub(crate) use connection::prefer_cheap_handshakes;
pub(crate) use event::Warning;
pub(crate) use meta::{Metadata, OwnerReference};
pub(crate) use node::{Node, Taint};
pub(crate) use pod::{Container, Phase, Pod, PodSpec, Requirements};
pub(crate) use requests::{Qos, raise};
pub(crate) use stats::{Metrics, Stats, Summary};
pub(crate) use watch::{Backoff, Mirror, POLL, Watched};
