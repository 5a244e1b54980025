//! The API server as a source. Objects are read one at a time, to keep memory flat.

mod api;
mod capacity;
mod capture;
mod changes;
mod connection;
mod control_plane;
pub(crate) mod dra;
mod error;
mod event;
mod follow;
mod items;
mod kinds;
mod kubeconfig;
mod kubelet_trust;
mod nodes;
pub(crate) mod paths;
mod protobuf;
mod protobuf_items;
mod proxy;
pub(crate) mod stats;
mod stream;
mod template;
mod watch;

pub(crate) use api::{Api, escape};
pub(crate) use capacity::set_capacity;
#[cfg(test)]
pub(crate) use capture::PodReader;
pub(crate) use capture::capture;
pub(crate) use connection::prefer_cheap_handshakes;
pub(crate) use control_plane::control_plane;
pub(crate) use error::ApiError;
pub(crate) use event::Warning;
pub(crate) use follow::Update;
pub(crate) use kubelet_trust::KubeletTrust;
pub(crate) use nodes::{Member, Nodes, NodesWatch, Selection, is_agent};
pub(crate) use watch::{Backoff, Mirror, POLL, Watched};
