//! The API server as a source. Objects are read one at a time, to keep memory flat.

mod api;
mod changes;
mod connection;
mod event;
mod items;
mod kinds;
pub(crate) mod paths;
mod protobuf;
mod protobuf_items;
mod proxy;
pub(crate) mod stats;
mod stream;
mod watch;

pub(crate) use api::{Api, ApiError, escape};
pub(crate) use connection::prefer_cheap_handshakes;
pub(crate) use event::Warning;
pub(crate) use watch::{Backoff, Mirror, POLL, Watched};
