//! The library's error.

use crate::base::input::InputError;
use crate::sources::kubelet::KubeletError;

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
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps an error from a [`PodResourcesSource`](crate::PodResourcesSource) of your own.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(Cause::Other(error.into()))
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
