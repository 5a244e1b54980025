//! Follows a list that is too large to keep: each object is handed over once, and dropped.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::stream::Watch;
use super::{Api, ApiError, Backoff, Watched};

/// A watch that ends sooner than this has failed.
const HEALTHY_WATCH: Duration = Duration::from_secs(30);

pub(crate) enum Update<T> {
    Stored(T),
    Deleted(T),
    /// What was stored since the start, or since the last loss, is all that there is. Changes now come as they happen.
    Listed,
    /// Changes may be missed from now on. A new list follows.
    Lost(ApiError),
}

impl Api {
    pub(crate) async fn follow<T: Watched>(&self, path: &str, mut each: impl FnMut(Update<T>)) -> Infallible {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(3));
        loop {
            let started = Instant::now();
            let Err(error) = self.list_then_watch(path, &mut each).await;
            if started.elapsed() > HEALTHY_WATCH {
                backoff.reset();
            }
            let pause = backoff.next() + error.retry_after().unwrap_or_default();
            each(Update::Lost(error));
            sleep(pause).await;
        }
    }

    async fn list_then_watch<T: Watched>(
        &self,
        path: &str,
        each: &mut impl FnMut(Update<T>),
    ) -> Result<Infallible, ApiError> {
        // With no resource version the list is current, and so has what this program wrote just before it restarted.
        let listed = self.page(path, T::PROTOBUF, &mut |object| each(Update::Stored(object))).await?;
        let mut watch = Watch::open(self, path, listed.resource_version).await?;
        each(Update::Listed);
        loop {
            let opened = Instant::now();
            while let Some((object, is_deleted)) = watch.next().await? {
                each(if is_deleted { Update::Deleted(object) } else { Update::Stored(object) });
            }
            if opened.elapsed() < HEALTHY_WATCH {
                return Err(ApiError::Unreachable { server: self.server(), cause: "it ended a watch early".into() });
            }
            watch = Watch::open(self, path, watch.version).await?;
        }
    }
}
