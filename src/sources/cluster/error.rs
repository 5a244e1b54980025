//! What can go wrong with a request, and what to do about it.

use std::fmt::Display;
use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;

/// How long the server may be silent, before its answer or within it.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a command repeats a read while the server says that it is too busy.
const THROTTLING_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("{server} did not answer within {TIMEOUT:?}")]
    Silent { server: String },
    #[error("{message} (HTTP {})", status.as_u16())]
    Refused { status: StatusCode, message: String, retry_after: Option<Duration> },
    #[error("the rest of the list has expired")]
    Expired { resume_at: String },
    #[error("cannot understand the answer to {path}: {problem}")]
    Malformed { path: String, problem: String },
}

impl ApiError {
    pub(crate) fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.status() == Some(StatusCode::NOT_FOUND)
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.status() == Some(StatusCode::FORBIDDEN)
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.status() == Some(StatusCode::CONFLICT)
    }

    pub(crate) fn fix(&self) -> Option<&'static str> {
        match self {
            Self::Unreachable { .. } | Self::Silent { .. } => Some("Check the server's address, and the way to it"),
            Self::Refused { status: StatusCode::UNAUTHORIZED, .. } => Some("Renew the credentials"),
            Self::Refused { status: StatusCode::FORBIDDEN, .. } => Some("Grant that right, or use other credentials"),
            _ => None,
        }
    }

    /// How long the server asked us to stay away.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Sleeps for as long as a busy server asks. Any other error comes back, as does one that has lasted too long.
    pub(super) async fn wait_out(self, since: Instant) -> Result<(), Self> {
        let pause = self.retry_after().filter(|pause| since.elapsed() + *pause <= THROTTLING_PATIENCE).ok_or(self)?;
        tokio::time::sleep(pause.max(Duration::from_secs(1))).await;
        Ok(())
    }

    pub(super) fn malformed(path: &str, problem: impl Display) -> Self {
        Self::Malformed { path: path.to_owned(), problem: format!("{problem:#}") }
    }
}
