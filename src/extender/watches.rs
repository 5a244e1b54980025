//! Keeps the fleet up with the API server's pods and objects.

use std::collections::HashSet;
use std::convert::Infallible;

use super::state::{Blind, Shared, State};
use crate::decide::admission::Kubelet;
use crate::model::cluster::Pod;
use crate::model::nrt::Nrt;
use crate::sources::cluster::{ApiError, Update, is_agent, paths};

/// A pod that finishes leaves this list as if it were deleted.
const UNFINISHED: &str = "fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed";

pub(super) async fn follow_pods(shared: &Shared, agent_namespace: Option<&str>) -> Infallible {
    let is_ours = |pod: &Pod| is_agent(pod) && agent_namespace.is_none_or(|home| home == pod.metadata.namespace);
    let mut progress = Progress::new(Blind::Pods);
    let apply = |update: Update<Pod>| {
        shared.with(|State { fleet, pods: sight, .. }| match update {
            Update::Stored(pod) => {
                fleet.set_pod(&pod, is_ours(&pod));
                progress.note(pod.metadata.uid);
            }
            Update::Deleted(pod) => fleet.remove_pod(&pod.metadata.uid),
            Update::Listed => {
                let listed = progress.finish(sight);
                fleet.retain_pods(|uid| listed.contains(uid));
            }
            Update::Lost(error) => *sight = progress.restart(&error),
        });
    };
    shared.api.follow(&format!("{}?{UNFINISHED}", paths::PODS), apply).await
}

pub(super) async fn follow_objects(shared: &Shared) -> Infallible {
    let mut progress = Progress::new(Blind::Objects);
    let apply = |update: Update<Nrt>| {
        shared.with(|State { fleet, objects: sight, .. }| match update {
            Update::Stored(object) => {
                fleet.set_object(&object.metadata.name, Kubelet::published(&object, None));
                progress.note(object.metadata.name);
            }
            Update::Deleted(object) => fleet.remove_object(&object.metadata.name),
            Update::Listed => {
                let listed = progress.finish(sight);
                fleet.retain_objects(|name| listed.contains(name));
            }
            // Without the CRD there are no objects, and that is known.
            Update::Lost(error) if error.is_not_found() => {
                *sight = progress.restart(&error).or(Ok(()));
                fleet.retain_objects(|_| false);
            }
            Update::Lost(error) => *sight = progress.restart(&error),
        });
    };
    shared.api.follow(paths::NRTS, apply).await
}

/// How far one list has come.
struct Progress {
    of: Blind,
    /// The keys so far. `None` once the list is complete.
    listed: Option<HashSet<String>>,
    /// The last trouble, so that each is logged once.
    trouble: String,
}

impl Progress {
    fn new(of: Blind) -> Self {
        Self { of, listed: Some(HashSet::new()), trouble: String::new() }
    }

    fn note(&mut self, key: String) {
        self.listed.as_mut().map(|listed| listed.insert(key));
    }

    fn finish(&mut self, sight: &mut Result<(), Blind>) -> HashSet<String> {
        let listed = self.listed.take().unwrap_or_default();
        tracing::info!(count = listed.len(), "following the {}", self.of.what());
        self.trouble.clear();
        *sight = Ok(());
        listed
    }

    fn restart(&mut self, error: &ApiError) -> Result<(), Blind> {
        let trouble = error.to_string();
        if trouble != self.trouble {
            tracing::warn!("cannot follow the {}: {trouble}", self.of.what());
        }
        (self.listed, self.trouble) = (Some(HashSet::new()), trouble);
        Err(self.of)
    }
}
