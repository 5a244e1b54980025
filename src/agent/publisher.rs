//! Gets a reading into the API server, with one write for each change and none otherwise.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::cluster_view::ClusterView;
use super::desired::{Desired, ZoneAttributes};
use super::reading::Reading;
use super::schedule::Wake;
use super::settings::{Owner, Settings};
use super::store::Store;
use super::trouble::Troubles;
use super::write_conflicts::{Verdict, WriteConflicts};
use crate::decide::nrt::Rendered;
use crate::model::cluster::{Metadata, OwnerReference};
use crate::model::nrt::Nrt;
use crate::sources::cluster::{Api, ApiError, Backoff, escape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Unchanged,
    Written {
        /// It undid someone else's write.
        is_repair: bool,
    },
    /// The object changed under us. Read again, then write.
    Conflict,
    /// Another agent's version stays until then.
    Yielded(Instant),
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum PublishError {
    #[error(
        "the NodeResourceTopology CRD is not installed; waiting for it. Apply manifests/crd.yaml, or install the chart"
    )]
    NoCrd,
    #[error("there is no Node named {0}; waiting for it, since it owns the object. Check --node-name")]
    NoNode(String),
    #[error("something keeps rewriting this node's object; writing less often. Stop any other exporter on this node")]
    Contested(Instant),
    #[error("{0}")]
    Api(Arc<ApiError>),
}

impl From<ApiError> for PublishError {
    fn from(error: ApiError) -> Self {
        Arc::new(error).into()
    }
}

impl From<Arc<ApiError>> for PublishError {
    fn from(error: Arc<ApiError>) -> Self {
        if error.is_not_found() { Self::NoCrd } else { Self::Api(error) }
    }
}

pub(super) struct Publisher {
    api: Api,
    pub store: Store,
    conflicts: WriteConflicts,
    owner: Owner,
    keeps_timing: bool,
    /// The last failed request, and when to make another. Signals do not cut this wait short.
    failure: Option<(PublishError, Instant)>,
    backoff: Backoff,
    /// The last inputs that called for no write, so that a poll of a quiet node works nothing out again.
    agreed: Option<Inputs>,
}

struct Inputs {
    rendered: Arc<Rendered>,
    extra: ZoneAttributes,
    owner: Option<OwnerReference>,
    stored: Option<Arc<Nrt>>,
}

impl Inputs {
    fn are_those_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.rendered, &other.rendered)
            && (&self.extra, &self.owner, &self.stored) == (&other.extra, &other.owner, &other.stored)
    }
}

impl Publisher {
    pub(super) fn new(cluster: &ClusterView, settings: &Settings) -> Self {
        Self {
            api: cluster.api.clone(),
            store: Store::follow(cluster.api.clone(), &settings.node_name),
            conflicts: WriteConflicts::default(),
            owner: settings.owner.clone(),
            keeps_timing: settings.timing_annotations,
            failure: None,
            backoff: Backoff::new(Duration::from_millis(200), Duration::from_secs(8)),
            agreed: None,
        }
    }

    pub(super) fn retry_at(&self) -> Option<Instant> {
        self.failure.as_ref().map(|(_, at)| *at)
    }

    /// Call this before reading the node.
    pub(super) async fn prepare(&mut self, troubles: &Troubles) {
        let consequence = "a deleted or edited object is repaired only within a minute";
        troubles.lose("object", self.store.mirror().lost_right("noderesourcetopologies", consequence));
        let replaces = "patching noderesourcetopologies is forbidden, so each write is a get and an update";
        troubles.lose("patch", (!self.store.may_patch()).then_some(replaces));
        self.failure.take_if(|(_, retry_at)| *retry_at <= Instant::now());
        if self.failure.is_none()
            && let Err(error) = self.catch_up(troubles).await
        {
            self.fail(error);
        }
    }

    async fn catch_up(&mut self, troubles: &Troubles) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Namespace {
            metadata: Metadata,
        }
        if let Owner::Namespace(name) = &self.owner {
            self.owner = match self.api.get(&format!("/api/v1/namespaces/{}", escape(name))).await {
                Ok(Namespace { metadata }) => Owner::Other(OwnerReference::to_core("Namespace", &metadata)),
                Err(error) if error.is_forbidden() || error.is_not_found() => {
                    let loss =
                        format!("cannot read the namespace {name}, so the Node owns the object instead: {error}");
                    troubles.lose("namespace", Some(loss));
                    Owner::Node
                }
                Err(error) => return Err(error),
            };
        }
        self.store.catch_up().await
    }

    pub(super) async fn publish(
        &mut self,
        reading: &Reading,
        extra: ZoneAttributes,
        cluster: &ClusterView,
        wake: Wake,
    ) -> Result<Outcome, PublishError> {
        let snapshot = &reading.snapshot;
        if let Some((error, _)) = &self.failure {
            return Err(error.clone());
        }
        // Pods or a Node that we could know, and do not yet, would change what we write.
        if let Some(outage) = cluster.outage().filter(|_| snapshot.pods.is_none() || snapshot.node.is_none()) {
            return Err(PublishError::Api(outage));
        }
        if self.owner == Owner::Node && snapshot.node.is_none() && cluster.node.borrow().is_known() {
            return Err(PublishError::NoNode(snapshot.node_name.clone()));
        }
        let owner = match &self.owner {
            Owner::Nobody | Owner::Namespace(_) => None,
            Owner::Node => snapshot.node.as_ref().map(|node| OwnerReference::to_core("Node", &node.metadata)),
            Owner::Other(owner) => Some(owner.clone()),
        };
        let inputs = Inputs { rendered: reading.rendered.clone(), extra, owner, stored: self.store.stored().cloned() };
        self.agreed.take_if(|agreed| !agreed.are_those_of(&inputs));
        if self.agreed.is_some() {
            return Ok(Outcome::Unchanged);
        }
        let (object, stored) = (inputs.rendered.object.clone(), inputs.stored.as_deref());
        let desired = Desired::new(object, &inputs.extra, inputs.owner.clone(), stored, self.keeps_timing);
        let outcome = match self.conflicts.judge(&desired, stored, Instant::now()) {
            Verdict::Unchanged => Outcome::Unchanged,
            Verdict::Yield { until, to_agent: true } => Outcome::Yielded(until),
            Verdict::Yield { until, to_agent: false } => return Err(PublishError::Contested(until)),
            Verdict::Write => match self.store.write(&desired, wake).await {
                Ok(()) => Outcome::Written { is_repair: self.conflicts.wrote(desired, Instant::now()) },
                Err(error) if error.is_conflict() => return Ok(Outcome::Conflict),
                Err(error) => return Err(self.fail(error)),
            },
        };
        self.agreed = (outcome == Outcome::Unchanged).then_some(inputs);
        self.backoff.reset();
        Ok(outcome)
    }

    fn fail(&mut self, error: ApiError) -> PublishError {
        let retry_at = Instant::now() + self.backoff.next() + error.retry_after().unwrap_or_default();
        self.failure.insert((error.into(), retry_at)).0.clone()
    }
}
