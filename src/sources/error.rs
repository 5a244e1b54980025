//! The library's error.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::base::input::InputError;

/// The longest that the kubelet may be silent, before its answer or within it.
pub(super) const KUBELET_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a node could not be read. The message names what was tried and, where there is one, the fix.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Input(InputError),
    #[error(transparent)]
    Kubelet(KubeletError),
    #[error(transparent)]
    NotReady(crate::model::kubelet::NotReady),
    #[error("{0}")]
    DamagedCheckpoint(String),
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum KubeletError {
    #[error("cannot reach the kubelet at {}: {cause}. {}", socket.display(), advice(cause))]
    Unreachable { socket: PathBuf, cause: io::Error },
    #[error("the kubelet at {} did not answer within {KUBELET_TIMEOUT:?}. Look at its log, or restart it", .0.display())]
    Silent(PathBuf),
    #[error("lost the connection to the kubelet at {}. Check that the kubelet is running", .0.display())]
    Lost(PathBuf),
    #[error("the kubelet's podresources socket is over its rate limit, which all its clients share")]
    RateLimited,
    #[error(
        "the kubelet does not implement {0}: it is too old, or has the KubeletPodResourcesGetAllocatable gate off. \
         Upgrade it, or switch the gate on"
    )]
    Unimplemented(&'static str),
    #[error("the kubelet's {method} call failed: {message}")]
    Failed { method: &'static str, message: String },
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => "Only root may use this socket: run as root",
        io::ErrorKind::NotFound => {
            "Run this on a Kubernetes node, name the kubelet's folder with --kubelet-dir, or read a snapshot with --from"
        }
        _ => "Check that the kubelet is running",
    }
}

impl Error {
    /// Wraps an error from a [`PodResourcesSource`](crate::PodResourcesSource) of your own.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(Cause::Other(error.into()))
    }

    pub(crate) fn damaged_checkpoint(why: &str) -> Self {
        Self(Cause::DamagedCheckpoint(why.to_owned()))
    }

    pub(crate) fn cause(&self) -> &Cause {
        &self.0
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self(Cause::Input(error))
    }
}

impl From<KubeletError> for Error {
    fn from(error: KubeletError) -> Self {
        Self(Cause::Kubelet(error))
    }
}

impl From<crate::model::kubelet::NotReady> for Error {
    fn from(error: crate::model::kubelet::NotReady) -> Self {
        Self(Cause::NotReady(error))
    }
}
