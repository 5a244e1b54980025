//! What a peer's users rely on, and `numawatch agent` has no flag for.

mod conditions;
mod history;
mod metrics;

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use async_trait::async_trait;
use tracing::{info, warn};

pub(crate) use crate::agent::settings::Endpoint;
use crate::agent::settings::{Owner, Settings};
use crate::agent::task::{Context, Task, Tasks};
use crate::base::text::printable;
use crate::model::kubelet::PodName;
use crate::serve;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    Rte,
    Nfd,
}

#[derive(Debug)]
pub(crate) struct PeerTasks {
    peer: Peer,
    /// What to log at the start, and what to warn of.
    pub(crate) remarks: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) notify_file: Option<PathBuf>,
    pub(crate) kubelet_token_file: Option<PathBuf>,
    /// The object's owner, instead of the Node.
    pub(crate) owning_namespace: Option<String>,
    /// The pod whose readiness gates wait for us.
    pub(crate) own_pod: Option<PodName>,
    pub(crate) history_folder: Option<PathBuf>,
    pub(crate) endpoint: Option<Endpoint>,
    pub(crate) grpc_health: Option<SocketAddr>,
    /// A socket that may be mounted as a single file.
    pub(crate) mounted_socket: Option<PathBuf>,
}

impl PeerTasks {
    pub(crate) fn new(peer: Peer) -> Self {
        Self {
            peer,
            remarks: Vec::new(),
            warnings: Vec::new(),
            notify_file: None,
            kubelet_token_file: None,
            owning_namespace: None,
            own_pod: None,
            history_folder: None,
            endpoint: None,
            grpc_health: None,
            mounted_socket: None,
        }
    }

    /// Says what there is to say, and completes the agent's settings.
    pub(crate) fn adjust(&self, settings: &mut Settings) -> anyhow::Result<()> {
        self.remarks.iter().for_each(|remark| info!("{}", printable(remark)));
        self.warnings.iter().for_each(|warning| warn!("{}", printable(warning)));
        settings.config_locator.configz.token_file.clone_from(&self.kubelet_token_file);
        // NFD keeps attributes that it does not know, so ours would turn false once it took the object back.
        settings.object.placement = self.peer != Peer::Nfd;
        settings.object.managers = self.peer != Peer::Nfd;
        if let Some(file) = &self.notify_file {
            create_notify_file(file).with_context(|| format!("--notify-file: cannot use {}", file.display()))?;
            settings.notify_file = Some(file.clone());
        }
        if let Some(name) = self.owning_namespace.clone().filter(|_| settings.owner == Owner::Node) {
            settings.owner = Owner::Namespace(name);
        }
        settings.peer_listen.clone_from(&self.endpoint);
        Ok(())
    }

    pub(crate) fn add_to(self, tasks: &mut Tasks, node_name: &str) {
        tasks.add((self.peer == Peer::Rte).then(|| metrics::Rte::new(node_name)));
        tasks.add((self.peer == Peer::Nfd).then(metrics::Nfd::new));
        tasks.add(self.grpc_health.map(GrpcProbes));
        tasks.add(self.own_pod.map(conditions::Conditions));
        tasks.add(self.history_folder.map(|folder| history::History { folder }));
        tasks.add(self.mounted_socket.map(MountedSocket));
    }
}

/// What the probes of NFD's chart called before v0.18.
struct GrpcProbes(SocketAddr);

#[async_trait]
impl Task for GrpcProbes {
    async fn run(&self, context: &Context) -> anyhow::Result<()> {
        let (address, shared) = (self.0, context.shared.clone());
        match serve::bind(address).await.inspect(|_| info!(%address, "serving gRPC probes")) {
            Ok(listener) => serve::grpc_health(listener, move || shared.health().is_ok()).await,
            Err(error) => warn!("cannot listen on {address}, so gRPC probes are not served: {error}"),
        }
        Ok(())
    }
}

/// A socket that is mounted as a file stays the old kubelet's for ever, and only a new container can help.
struct MountedSocket(PathBuf);

#[async_trait]
impl Task for MountedSocket {
    async fn run(&self, _: &Context) -> anyhow::Result<()> {
        while !self.0.metadata().is_ok_and(|file| file.nlink() == 0) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        bail!(
            "the kubelet has replaced the socket that is mounted at {}; exiting, so that a new container mounts the new one. \
             To avoid this, mount the socket's folder",
            self.0.display()
        )
    }
}

fn create_notify_file(file: &Path) -> anyhow::Result<()> {
    if !file.exists() {
        file.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::File::options().append(true).create(true).open(file)?;
    }
    ensure!(file.is_file(), "it is not a regular file");
    Ok(())
}
