//! What a peer's users rely on, and `numawatch agent` has no flag for.

mod conditions;
mod history;
mod metrics;

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use tokio::net::TcpListener;
use tracing::{info, warn};

use crate::agent::routes::{self, Audience};
use crate::agent::{Area, Meter, Owner, Settings, Shared};
use crate::base::text::printable;
use crate::model::cluster::{Metadata, OwnerReference};
use crate::model::kubelet::PodName;
use crate::serve::{self, Tls};
use crate::sources::cluster::{Api, Backoff, escape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    Rte,
    Nfd,
}

#[derive(Debug)]
pub(crate) struct Duties {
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

/// Where metrics and probes are served.
#[derive(Debug)]
pub(crate) struct Endpoint {
    pub address: SocketAddr,
    pub tls: Option<Tls>,
}

impl Duties {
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

    /// Completes the agent's settings, and starts the tasks beside its loop.
    pub(crate) async fn start(
        &self,
        settings: &mut Settings,
        api: Option<&Api>,
        shared: &Arc<Shared>,
    ) -> anyhow::Result<()> {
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
        if !settings.one_shot {
            self.start_tasks(settings, api, shared).await?;
        }
        if let Some((name, api)) = self.owning_namespace.as_ref().zip(api).filter(|_| settings.publish)
            && settings.owner == Owner::Node
        {
            settings.owner = namespace_as_owner(api, name, settings.one_shot, shared).await;
        }
        Ok(())
    }

    async fn start_tasks(&self, settings: &Settings, api: Option<&Api>, shared: &Arc<Shared>) -> anyhow::Result<()> {
        let node_name = &settings.node_name;
        shared.tally.get_or_init(|| metrics::of(self.peer, node_name));
        if let Some(Endpoint { address, tls }) = &self.endpoint
            && let Some(listener) = listen(*address, "metrics and probes").await
        {
            let meter = Arc::new(Meter::new(settings.roots.clone()));
            let tls = tls.clone().map(Tls::load).transpose()?;
            tokio::spawn(routes::serve(listener, tls, Audience::Anyone, shared.clone(), meter));
        }
        if let Some(address) = self.grpc_health
            && let Some(listener) = listen(address, "gRPC probes").await
        {
            let shared = shared.clone();
            tokio::spawn(serve::grpc_health(listener, move || shared.health().is_ok()));
        }
        if let Some((pod, api)) = self.own_pod.clone().zip(api.cloned()) {
            tokio::spawn(conditions::keep_current(api, pod, shared.clone()));
        }
        if let Some(folder) = &self.history_folder {
            tokio::spawn(history::keep_current(folder.join(node_name.replace(['.', '/'], "_")), shared.clone()));
        }
        Ok(())
    }

    /// Returns when only a new container can help: a socket that is mounted as a file stays the old kubelet's for ever.
    pub(crate) async fn dead_end(&self) -> anyhow::Error {
        let Some(socket) = &self.mounted_socket else { return std::future::pending().await };
        while !socket.metadata().is_ok_and(|file| file.nlink() == 0) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        anyhow!(
            "the kubelet has replaced the socket that is mounted at {}; exiting, so that a new container mounts the new one. \
             To avoid this, mount the socket's folder",
            socket.display()
        )
    }
}

/// Both peers go on publishing without their port.
async fn listen(address: SocketAddr, what: &str) -> Option<TcpListener> {
    let bound = serve::bind(address).await.inspect(|_| info!(%address, "serving {what}"));
    bound.inspect_err(|error| warn!("cannot listen on {address}, so {what} are not served: {error}")).ok()
}

fn create_notify_file(file: &Path) -> anyhow::Result<()> {
    if !file.exists() {
        file.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::File::options().append(true).create(true).open(file)?;
    }
    ensure!(file.is_file(), "it is not a regular file");
    Ok(())
}

/// Waits out an outage, during which nothing could be published anyway.
async fn namespace_as_owner(api: &Api, name: &str, is_hurried: bool, shared: &Shared) -> Owner {
    #[derive(Deserialize)]
    struct Namespace {
        metadata: Metadata,
    }
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(8));
    loop {
        match api.get(&format!("/api/v1/namespaces/{}", escape(name))).await {
            Ok(Namespace { metadata }) => return Owner::Other(OwnerReference::to_core("Namespace", &metadata)),
            Err(error) if is_hurried || error.is_forbidden() || error.is_not_found() => {
                let loss = format!("cannot read the namespace {name}, so the Node owns the object instead: {error}");
                shared.troubles.lose("namespace", Some(loss));
                return Owner::Node;
            }
            Err(error) => shared.troubles.set(Area::ApiServer, Some(error)),
        }
        // Waiting for the API server is not being stuck.
        shared.state.send_modify(|state| state.round_ended_at = tokio::time::Instant::now());
        tokio::time::sleep(backoff.next()).await;
    }
}
