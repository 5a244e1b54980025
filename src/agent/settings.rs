//! What the operator chose about the loop. Each task has settings of its own.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::decide::nrt;
use crate::model::cluster::OwnerReference;
use crate::serve::Tls;
use crate::sources::host::cgroup::Roots;
use crate::sources::kubelet::{ConfigLocator, KubeletPaths};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub node_name: String,
    pub roots: Roots,
    pub kubelet: KubeletPaths,
    pub config_locator: ConfigLocator,
    pub object: nrt::Options,
    pub publish: bool,
    pub owner: Owner,
    pub timing_annotations: bool,
    pub poll_interval: Duration,
    /// Touching this file is a signal.
    pub notify_file: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub detail_listen: Option<SocketAddr>,
    /// Where the program that the agent stands in for would listen.
    pub peer_listen: Option<Endpoint>,
}

/// What the object is deleted with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Nobody,
    Node,
    /// By name, until it has been looked up.
    Namespace(String),
    Other(OwnerReference),
}

/// Where metrics and probes are served.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub address: SocketAddr,
    pub tls: Option<Tls>,
}
