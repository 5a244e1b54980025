//! Keeps a local copy of a few API objects: list, then watch, for ever.
//!
//! kube's own watcher holds a whole page of JSON at once, and cannot fall back to polling.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::api::with_query;
use super::protobuf::Decode;
use super::stream::Watch;
use super::{Api, ApiError};
use crate::model::cluster::Metadata;

/// How often to list where listing is allowed and watching is not, and to ask again where neither is.
pub(crate) const POLL: Duration = Duration::from_secs(30);
/// A starting server forbids everything until it has loaded its roles. A right is lost once it stays away this long.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(20);
const MOST_DEPARTED: usize = 64;
const MOST_NEWCOMERS: usize = 128;

/// An object that can be mirrored.
pub(crate) trait Watched: DeserializeOwned + PartialEq + Send + Sync + 'static {
    /// Set for a kind that we would rather have in protobuf.
    const PROTOBUF: Option<Decode<Self>> = None;

    fn metadata(&mut self) -> &mut Metadata;

    /// Drops what we never read. That saves memory, and a change to it then wakes no one.
    fn slim(&mut self) {}

    /// Whether a reader must get to see it, even if it is deleted before the reader looks.
    fn is_memorable(&self) -> bool {
        false
    }
}

/// The local copy.
#[derive(Debug)]
pub(crate) struct Mirror<T> {
    /// By namespace and name. `None` before the first list, and when listing is forbidden.
    objects: Option<BTreeMap<(String, String), Arc<T>>>,
    /// The last memorable objects that were deleted.
    pub departed: VecDeque<Arc<T>>,
    /// The UIDs of the last objects that the watch added, the newest first.
    newcomers: VecDeque<String>,
    /// Why the copy may be behind.
    pub trouble: Option<Arc<ApiError>>,
    /// Watching is forbidden, so the copy is up to 30 s behind.
    pub is_polled: bool,
    /// The trouble is a right that we lack, and not an outage.
    lacks_right: bool,
}

impl<T: Watched> Mirror<T> {
    /// Follows the list at `path` until every receiver is gone.
    pub(crate) fn follow(api: &Api, path: String) -> watch::Receiver<Self> {
        let (sender, receiver) = watch::channel(Self {
            objects: None,
            departed: VecDeque::new(),
            newcomers: VecDeque::new(),
            trouble: None,
            is_polled: false,
            lacks_right: false,
        });
        let follower = Follower { api: api.clone(), path, sender, version: None, doubts_refusals_until: None };
        tokio::spawn(async move {
            let sender = follower.sender.clone();
            tokio::select! {
                () = follower.run() => {}
                () = sender.closed() => {}
            }
        });
        receiver
    }

    /// The objects as last seen, which may be stale; see `trouble`.
    pub(crate) fn objects(&self) -> Option<impl Iterator<Item = &Arc<T>>> {
        self.objects.as_ref().map(BTreeMap::values)
    }

    /// The UIDs of those that came after this one. Every watcher of the list has seen them come in that order.
    pub(crate) fn newer_than(&self, uid: &str) -> impl Iterator<Item = &String> {
        self.newcomers.iter().take_while(move |other| *other != uid)
    }

    pub(crate) fn is_known(&self) -> bool {
        self.objects.is_some()
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.trouble.is_some() && self.lacks_right
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.is_known() || self.trouble.is_some()
    }

    /// Whether a change reaches the copy at once.
    pub(crate) fn is_live(&self) -> bool {
        self.is_known() && self.trouble.is_none() && !self.is_polled
    }

    /// The trouble, unless it is only a right that we lack.
    pub(crate) fn outage(&self) -> Option<Arc<ApiError>> {
        self.trouble.clone().filter(|_| !self.lacks_right)
    }

    /// Says which right on `resource` is missing, if one is, and what comes of not being able to list it.
    pub(crate) fn lost_right(&self, resource: &str, consequence: &str) -> Option<String> {
        if self.is_forbidden() {
            return Some(format!("listing {resource} is forbidden, so {consequence}"));
        }
        self.is_polled
            .then(|| format!("watching {resource} is forbidden, so they are listed about every {POLL:?} instead"))
    }

    /// The one object of a list that selects by name.
    pub(crate) fn only(&self) -> Option<&Arc<T>> {
        self.objects()?.next()
    }
}

struct Follower<T> {
    api: Api,
    path: String,
    sender: watch::Sender<Mirror<T>>,
    /// Where a watch resumes. `None` calls for a list.
    version: Option<String>,
    /// `None` until the server has done anything but forbid.
    doubts_refusals_until: Option<Instant>,
}

impl<T: Watched> Follower<T> {
    async fn run(mut self) {
        let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(8));
        loop {
            let started = Instant::now();
            let outcome = self.list_and_watch().await;
            let lasted = started.elapsed() > Duration::from_secs(30);
            if lasted {
                backoff.reset();
            }
            if !outcome.as_ref().is_err_and(ApiError::is_forbidden) {
                self.doubts_refusals_until = Some(Instant::now() + REFUSAL_PATIENCE);
            }
            let pause = match outcome {
                Ok(()) if lasted => continue,
                Ok(()) => backoff.next(),
                Err(error) => {
                    // The server that comes back may not have our version any more, and would keep us waiting.
                    self.version = None;
                    let lacks_right =
                        error.is_forbidden() && self.doubts_refusals_until.is_none_or(|until| until < Instant::now());
                    let pause = if lacks_right { jittered(POLL) } else { backoff.next() };
                    let pause = pause + error.retry_after().unwrap_or_default();
                    if error.status() != Some(StatusCode::GONE) {
                        self.report(error, lacks_right);
                    }
                    pause
                }
            };
            sleep(pause).await;
        }
    }

    fn report(&self, error: ApiError, lacks_right: bool) {
        self.sender.send_modify(|mirror| {
            if lacks_right || error.is_not_found() {
                mirror.objects = None;
            }
            mirror.lacks_right = lacks_right;
            mirror.trouble = Some(Arc::new(error));
        });
    }

    async fn list_and_watch(&mut self) -> Result<(), ApiError> {
        let is_resuming = self.version.is_some();
        let version = match self.version.take() {
            Some(version) => version,
            None => self.list().await?,
        };
        match self.watch(version).await {
            // Only a refusal that follows a list is about the watch alone.
            Err(error) if error.is_forbidden() && !is_resuming => {
                self.sender.send_if_modified(|mirror| !std::mem::replace(&mut mirror.is_polled, true));
                sleep(jittered(POLL)).await;
                Ok(())
            }
            other => other,
        }
    }

    async fn list(&self) -> Result<String, ApiError> {
        let mut objects = BTreeMap::new();
        let mut keep = |mut object: T| {
            objects.insert(key(&mut object), slimmed(object));
        };
        // Version 0 is served from the server's cache. Without it, older servers read every pod of the cluster from etcd.
        let page = self.api.page(&with_query(&self.path, "resourceVersion=0"), T::PROTOBUF, &mut keep).await?;
        self.sender.send_if_modified(|mirror| {
            let objects = Some(objects);
            let changed = mirror.trouble.take().is_some() || mirror.objects != objects;
            mirror.objects = objects;
            mirror.newcomers.clear();
            changed
        });
        Ok(page.resource_version)
    }

    async fn watch(&mut self, version: String) -> Result<(), ApiError> {
        let mut watch = Watch::open(&self.api, &self.path, version).await?;
        self.sender.send_if_modified(|mirror| std::mem::take(&mut mirror.is_polled));
        while let Some((object, is_deleted)) = watch.next().await? {
            self.apply(object, is_deleted);
        }
        self.version = Some(watch.version);
        Ok(())
    }

    fn apply(&self, mut object: T, is_deleted: bool) {
        let key = key(&mut object);
        self.sender.send_if_modified(|mirror| {
            let objects = mirror.objects.get_or_insert_default();
            if is_deleted {
                if object.is_memorable() {
                    mirror.departed.truncate(MOST_DEPARTED - 1);
                    mirror.departed.push_front(slimmed(object));
                }
                return objects.remove(&key).is_some();
            }
            if !objects.contains_key(&key) {
                mirror.newcomers.truncate(MOST_NEWCOMERS - 1);
                mirror.newcomers.push_front(object.metadata().uid.clone());
            }
            let object = slimmed(object);
            objects.insert(key, object.clone()) != Some(object)
        });
    }
}

fn key(object: &mut impl Watched) -> (String, String) {
    let metadata = object.metadata();
    (metadata.namespace.clone(), metadata.name.clone())
}

fn slimmed<T: Watched>(mut object: T) -> Arc<T> {
    object.slim();
    Arc::new(object)
}

/// Pauses that double, with jitter, so that thousands of agents do not retry in step.
#[derive(Debug)]
pub(crate) struct Backoff {
    first: Duration,
    longest: Duration,
    upcoming: Duration,
}

impl Backoff {
    pub(crate) fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, upcoming: first }
    }

    pub(crate) fn next(&mut self) -> Duration {
        let pause = self.upcoming;
        self.upcoming = (pause * 2).min(self.longest);
        jittered(pause)
    }

    pub(crate) fn reset(&mut self) {
        self.upcoming = self.first;
    }
}

fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_differ_between_agents() {
        fastrand::seed(7);
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(4));
        let pauses = [1.0, 2.0, 4.0, 4.0].map(|most| (backoff.next().as_secs_f64(), most));
        assert!(pauses.iter().all(|(pause, most)| (most / 2.0..=*most).contains(pause)), "{pauses:?}");
        assert_ne!(pauses[2], pauses[3]);
    }
}
