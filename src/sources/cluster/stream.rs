//! One watch request, as a stream of objects.

use std::time::Duration;

use http::StatusCode;
use kube::client::Body;

use super::api::with_query;
use super::changes::{Change, Changes};
use super::{Api, ApiError, Watched, escape};

/// Servers send a bookmark each minute, so a longer silence means a dead connection.
const SILENCE: Duration = Duration::from_secs(150);

pub(super) struct Watch<'a, T> {
    api: &'a Api,
    path: &'a str,
    body: Body,
    changes: Changes<T>,
    /// Where the next watch resumes.
    pub version: String,
}

impl<'a, T: Watched> Watch<'a, T> {
    pub async fn open(api: &'a Api, path: &'a str, version: String) -> Result<Self, ApiError> {
        let seconds = fastrand::u32(1800..3600);
        let query = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={}",
            escape(&version)
        );
        let (body, decode) = api.stream(&with_query(path, &query), T::PROTOBUF).await?;
        Ok(Self { api, path, body, changes: Changes::new(decode), version })
    }

    /// An object that changed, and whether it was deleted. `None` once the watch has ended.
    pub async fn next(&mut self) -> Result<Option<(T, bool)>, ApiError> {
        let (mut object, is_deleted) = loop {
            match self.changes.next().map_err(|problem| ApiError::malformed(self.path, problem))? {
                Some(Change::Stored(object)) => break (object, false),
                Some(Change::Deleted(object)) => break (object, true),
                Some(Change::Bookmark(version)) => self.version = version,
                Some(Change::Failed(failure)) => {
                    let status = StatusCode::from_u16(failure.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
                    return Err(ApiError::Refused { status, message: failure.message, retry_after: None });
                }
                None => match self.api.next_chunk(&mut self.body, SILENCE).await {
                    Ok(Some(chunk)) => self.changes.feed(&chunk),
                    Ok(None) | Err(ApiError::Silent { .. }) => return Ok(None),
                    Err(error) => return Err(error),
                },
            }
        };
        self.version.clone_from(&object.metadata().resource_version);
        Ok(Some((object, is_deleted)))
    }
}
