//! The node's object in the API server: what we know of it, and writing it with whichever verbs we were granted.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch::Receiver;
use tokio::time::Instant;

use super::desired::Desired;
use super::schedule::Wake;
use crate::base::input;
use crate::model::nrt::Nrt;
use crate::sources::cluster::{Api, ApiError, Mirror, POLL, paths};

/// How long the watch may trail our own write before its older version is taken for the truth, as after an etcd restore.
const ECHO_PATIENCE: Duration = Duration::from_secs(5);
/// A right to patch that was refused may be granted later, or may have been gone for a moment only.
const PATCH_RETRY: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq)]
enum Stored {
    Unknown,
    Absent,
    Present(Arc<Nrt>),
}

/// When a patch was last forbidden although an update was not.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct PatchRefusal(Option<Instant>);

impl PatchRefusal {
    fn stands(self, now: Instant) -> bool {
        self.0.is_some_and(|at| now < at + PATCH_RETRY)
    }

    /// An update has worked in a patch's place. Unless the old refusal stood, that patch was tried.
    fn confirm(&mut self, now: Instant) {
        if !self.stands(now) {
            self.0 = Some(now);
        }
    }
}

pub(super) struct Store {
    api: Api,
    path: String,
    mirror: Receiver<Mirror<Nrt>>,
    stored: Stored,
    /// When the API server last told us directly what it has.
    confirmed_at: Instant,
    patch_refusal: PatchRefusal,
}

impl Store {
    pub(super) fn follow(api: Api, node_name: &str) -> Self {
        let mirror = Mirror::follow(&api, paths::only(paths::NRTS, node_name));
        Self {
            api,
            path: paths::nrt(node_name),
            mirror,
            stored: Stored::Unknown,
            confirmed_at: Instant::now(),
            patch_refusal: PatchRefusal::default(),
        }
    }

    pub(super) fn stored(&self) -> Option<&Arc<Nrt>> {
        match &self.stored {
            Stored::Present(object) => Some(object),
            Stored::Unknown | Stored::Absent => None,
        }
    }

    pub(super) fn may_patch(&self) -> bool {
        self.patch_refusal.0.is_none()
    }

    pub(super) fn mirror(&self) -> tokio::sync::watch::Ref<'_, Mirror<Nrt>> {
        self.mirror.borrow()
    }

    /// Why a change to the object would go unseen. A missing CRD is for a write to report.
    pub(super) fn outage(&self) -> Option<Arc<ApiError>> {
        self.mirror().outage().filter(|error| !error.is_not_found())
    }

    pub(super) async fn first_answer(&mut self) {
        // This fails only if the follower is gone, and then there is nothing to wait for.
        let _ = self.mirror.wait_for(Mirror::has_answered).await;
        self.adopt_mirror();
    }

    /// Waits for news that is not the echo of our own write.
    pub(super) async fn changed(&mut self) {
        while self.mirror.changed().await.is_ok() {
            if self.adopt_mirror() {
                return;
            }
        }
        std::future::pending().await
    }

    /// Returns false for an echo.
    fn adopt_mirror(&mut self) -> bool {
        let mirror = self.mirror.borrow_and_update();
        if let Some(trouble) = &mirror.trouble {
            if trouble.is_not_found() {
                // The CRD is gone, and our object with it.
                self.stored = Stored::Absent;
            }
            return true;
        }
        let version = |object: &Nrt| object.metadata.resource_version.parse::<u64>().ok();
        match (mirror.only(), &self.stored) {
            (Some(seen), Stored::Present(known)) if seen == known => return false,
            (Some(seen), Stored::Present(known))
                if version(seen) < version(known) && self.confirmed_at.elapsed() < ECHO_PATIENCE =>
            {
                return false;
            }
            (seen, _) => self.stored = seen.cloned().map_or(Stored::Absent, Stored::Present),
        }
        true
    }

    /// Call this before reading the node. A write names the version known now, so it cannot replace a later reading's.
    pub(super) async fn catch_up(&mut self) -> Result<(), ApiError> {
        if self.mirror.has_changed().unwrap_or(false) {
            self.adopt_mirror();
        }
        // Two lists are alike, and so no news, if the object was created and deleted between them.
        let is_doubtful = {
            let mirror = self.mirror.borrow();
            mirror.is_forbidden() || mirror.is_polled && mirror.only() != self.stored()
        };
        if self.stored == Stored::Unknown || is_doubtful && self.confirmed_at.elapsed() > POLL {
            self.stored = match self.api.find(&self.path).await {
                Ok(found) => found.map_or(Stored::Absent, Stored::Present),
                // With no right to read, a patch that changes nothing is the only way to check.
                Err(error) if error.is_forbidden() => Stored::Unknown,
                Err(error) => return Err(error),
            };
            self.confirmed_at = Instant::now();
        }
        Ok(())
    }

    /// Never deletes and recreates: the scheduler's cache does not load an object that is new to it.
    pub(super) async fn write(&mut self, desired: &Desired, wake: Wake) -> Result<(), ApiError> {
        let patch = desired.patch(wake, self.stored().map(|stored| stored.metadata.resource_version.as_str()));
        let written = match self.stored {
            Stored::Absent => self.create(patch).await,
            _ => match self.update(&patch).await {
                Err(error) if error.is_not_found() => self.create(desired.patch(wake, None)).await,
                other => other,
            },
        };
        // A write that failed may still have been stored.
        self.stored = Stored::Unknown;
        self.stored = Stored::Present(written?);
        self.confirmed_at = Instant::now();
        Ok(())
    }

    async fn create(&self, mut object: Value) -> Result<Arc<Nrt>, ApiError> {
        input::drop_nulls(&mut object);
        self.api.post(paths::NRTS, &object).await
    }

    async fn update(&mut self, patch: &Value) -> Result<Arc<Nrt>, ApiError> {
        let now = Instant::now();
        if !self.patch_refusal.stands(now) {
            match self.api.patch(&self.path, patch).await {
                Err(error) if error.is_forbidden() => {}
                other => return other.inspect(|_| self.patch_refusal = PatchRefusal::default()),
            }
        }
        let replaced = self.replace(patch).await;
        match &replaced {
            Ok(_) => self.patch_refusal.confirm(now),
            Err(error) if error.is_forbidden() => self.patch_refusal = PatchRefusal::default(),
            Err(_) => {}
        }
        replaced
    }

    async fn replace(&self, patch: &Value) -> Result<Arc<Nrt>, ApiError> {
        let mut object = self.api.get(&self.path).await?;
        input::overlay(&mut object, patch.clone());
        input::drop_nulls(&mut object);
        self.api.put(&self.path, &object).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_patch_is_tried_again_however_many_updates_work_meanwhile() {
        let (mut refusal, start) = (PatchRefusal::default(), Instant::now());
        assert!(!refusal.stands(start));
        refusal.confirm(start);
        refusal.confirm(start + PATCH_RETRY / 2);
        assert!(refusal.stands(start + PATCH_RETRY / 2) && !refusal.stands(start + PATCH_RETRY));
        refusal.confirm(start + PATCH_RETRY);
        assert!(refusal.stands(start + PATCH_RETRY));
    }
}
