//! Serves the policy over Katalyst's protocol for out-of-process eviction plugins, one socket for each level.

mod authority;
mod service;
mod wire;

use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::Context as _;
use async_trait::async_trait;
use futures_util::future::join_all;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{UnixListener, UnixStream};
use tonic::codegen::Service as _;
use tracing::{debug, warn};

use self::service::Service;
use self::wire::eviction::eviction_plugin_server::EvictionPluginServer;
use self::wire::registration::registration_server::{self, RegistrationServer};
use super::Eviction;
use crate::agent::task::{Context, Task};
use crate::base::input::MIB;
use crate::decide::eviction::{Planner, Terms};

/// A request holds every pod of the node, whole.
const REQUEST_LIMIT: usize = 16 * MIB;
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Katalyst {
    folder: PathBuf,
    services: [Arc<Service>; 2],
}

impl Katalyst {
    /// `None` unless the evicting is left to Katalyst.
    pub(crate) fn beside(Eviction { settings, outlook, .. }: &Eviction) -> Option<Self> {
        let terms =
            Terms { grace: Some(settings.max_grace), toleration: settings.toleration, ..Terms::of(&settings.policy) };
        let Planner { node, numa } = Planner::new(terms);
        let service = |plugin| Arc::new(Service { plugin, settings: settings.clone(), outlook: outlook.subscribe() });
        Some(Self { folder: settings.katalyst_plugin_dir.clone()?, services: [node, numa].map(service) })
    }
}

#[async_trait]
impl Task for Katalyst {
    /// Dropping this removes the sockets, which deregisters the plugins.
    async fn run(&self, _: &Context) -> anyhow::Result<()> {
        let listen = |service: &Arc<Service>| {
            let path = self.folder.join(format!("{}.sock", service.plugin.name()));
            let failure = || format!("--katalyst-plugin-dir: cannot listen on {}", path.display());
            Ok(accept(Socket::bind(&path).with_context(failure)?, service.clone()))
        };
        join_all(self.services.iter().map(listen).collect::<anyhow::Result<Vec<_>>>()?).await;
        Ok(())
    }
}

struct Socket {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
}

impl Socket {
    /// Takes the place of an earlier agent's socket, but never of another kind of file.
    fn bind(path: &Path) -> io::Result<Self> {
        if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        Ok(Self { listener, path: path.to_owned(), inode: fs::metadata(path)?.ino() })
    }
}

impl Drop for Socket {
    /// During an update the path already belongs to the next agent.
    fn drop(&mut self) {
        if fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

async fn accept(mut socket: Socket, service: Arc<Service>) {
    loop {
        match tokio::time::timeout(CHECK_INTERVAL, socket.listener.accept()).await {
            Ok(Ok((stream, _))) => drop(tokio::spawn(converse(stream, service.clone()))),
            Ok(Err(error)) => {
                warn!("cannot accept a connection on {}: {error}", socket.path.display());
                tokio::time::sleep(CHECK_INTERVAL).await;
            }
            // Someone has emptied the folder, or an agent that came after us has left again.
            Err(_) if !socket.path.exists() => match Socket::bind(&socket.path) {
                Ok(renewed) => socket = renewed,
                Err(error) => warn!("cannot listen on {} again: {error}", socket.path.display()),
            },
            Err(_) => {}
        }
    }
}

async fn converse(stream: UnixStream, service: Arc<Service>) {
    let route = service_fn(move |request: http::Request<hyper::body::Incoming>| {
        if request.uri().path().split('/').nth(1) == Some(registration_server::SERVICE_NAME) {
            RegistrationServer::from_arc(service.clone()).call(request)
        } else {
            EvictionPluginServer::from_arc(service.clone()).max_decoding_message_size(REQUEST_LIMIT).call(request)
        }
    });
    let (from_client, to_client) = stream.into_split();
    let (stripped, to_server) = tokio::io::duplex(64 << 10);
    let io = TokioIo::new(tokio::io::join(stripped, to_client));
    tokio::select! {
        Err(error) = authority::strip(from_client, to_server) => debug!("a plugin client's connection ended: {error}"),
        _ = http2::Builder::new(TokioExecutor::new()).serve_connection(io, route) => {}
    }
}
