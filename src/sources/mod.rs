//! Turns outside bytes into the model. A source judges nothing and prints nothing.

pub(crate) mod cluster;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod host;
pub(crate) mod kubelet;
pub(crate) mod manifest;
pub(crate) mod node;
pub(crate) mod platform;
pub(crate) mod whole_file;
