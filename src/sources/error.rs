//! The library's error.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::base::input::InputError;
use crate::base::text;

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
    #[error("{}", text::with_fix(.0, .0.fix()))]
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
    #[error("cannot reach the kubelet at {}: {cause}", socket.display())]
    Unreachable { socket: PathBuf, cause: io::Error },
    #[error("the kubelet at {} did not answer within {KUBELET_TIMEOUT:?}", .0.display())]
    Silent(PathBuf),
    #[error("lost the connection to the kubelet at {}", .0.display())]
    Lost(PathBuf),
    #[error("the kubelet's podresources socket is over its rate limit, which all its clients share")]
    RateLimited,
    #[error("the kubelet does not implement {0}: it is too old, or has the KubeletPodResourcesGetAllocatable gate off")]
    Unimplemented(&'static str),
    #[error("the kubelet's {method} call failed: {message}")]
    Failed { method: &'static str, message: String },
}

impl KubeletError {
    pub(crate) fn fix(&self) -> Option<&'static str> {
        Some(match self {
            Self::Unreachable { cause, .. } if cause.kind() == io::ErrorKind::PermissionDenied => {
                "Only root may use this socket: run as root"
            }
            Self::Unreachable { cause, .. } if cause.kind() == io::ErrorKind::NotFound => {
                "Run this on a Kubernetes node, name the kubelet's folder with --kubelet-dir, or read a snapshot with --from"
            }
            Self::Unreachable { .. } | Self::Lost(_) => "Check that the kubelet is running",
            Self::Silent(_) => "Look at its log, or restart it",
            Self::Unimplemented(_) => "Upgrade it, or switch the gate on",
            Self::RateLimited | Self::Failed { .. } => return None,
        })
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
