//! Serves the policy over Katalyst's protocol for out-of-process eviction plugins, one socket for each level.

mod authority;
mod service;
mod wire;

use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::Context;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tonic::codegen::Service as _;
use tracing::{debug, warn};

pub(crate) use self::service::Outlook;
use self::service::Service;
use self::wire::eviction::eviction_plugin_server::EvictionPluginServer;
use self::wire::registration::registration_server::{self, RegistrationServer};
use crate::base::input::MIB;
use crate::decide::eviction::{Judges, Settings};

/// A request holds every pod of the node, whole.
const REQUEST_LIMIT: usize = 16 * MIB;
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Starts both plugins. Shutting the tasks down removes their sockets, which deregisters them.
pub(crate) fn serve(
    folder: &Path,
    judges: &Judges,
    settings: &Arc<Settings>,
    outlook: &watch::Receiver<Option<Arc<Outlook>>>,
) -> anyhow::Result<JoinSet<()>> {
    let mut tasks = JoinSet::new();
    for plugin in [judges.node.clone(), judges.numa.clone()] {
        let path = folder.join(format!("{}.sock", plugin.name()));
        let failure = || format!("--katalyst-plugin-dir: cannot listen on {}", path.display());
        let socket = Socket::bind(&path).with_context(failure)?;
        tasks.spawn(accept(socket, Arc::new(Service { plugin, settings: settings.clone(), outlook: outlook.clone() })));
    }
    Ok(tasks)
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
