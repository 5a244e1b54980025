//! The one verb that writes: waits for the pod's turn, judges it again, and creates its Binding.

use std::sync::Arc;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::state::{Blind, Shared, State};
use super::wire::Binding;
use crate::decide::fleet::{Clearance, Holdup, may_be_sensitive};
use crate::model::cluster::Pod;
use crate::model::kubelet::PodName;
use crate::sources::cluster::{ApiError, Backoff, paths};

/// Well within the scheduler's default `httpTimeout` of 5 s.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub(super) enum NotBound {
    #[error(transparent)]
    Held(#[from] Holdup),
    #[error(transparent)]
    Blind(#[from] Blind),
    #[error("cannot create the Binding: {0}")]
    Api(#[from] ApiError),
}

/// A pod's place in its node's queue. It is given up when the scheduler hangs up, as one that lost its Lease does.
struct Place<'a> {
    shared: &'a Shared,
    uid: &'a str,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.shared.with(|state| state.fleet.leave_queue(self.uid));
    }
}

fn result_label(outcome: &Result<Clearance, NotBound>) -> &'static str {
    match outcome {
        Ok(Clearance::Certain) => "certain",
        Ok(Clearance::Open) => "open",
        Ok(Clearance::Unjudged) => "unjudged",
        Err(NotBound::Held(Holdup::Barred(_))) => "refused",
        Err(NotBound::Held(Holdup::Behind)) => "timed_out",
        Err(_) => "failed",
    }
}

pub(super) async fn bind(shared: &Arc<Shared>, binding: Binding) -> Result<(), NotBound> {
    let outcome = clear_and_send(shared, &binding).await;
    shared.metrics.count_bind(result_label(&outcome));
    let (pod, node) = (binding.pod().to_string(), &binding.node);
    match &outcome {
        Ok(Clearance::Open) => tracing::warn!(pod, node, "bound without a certain verdict"),
        Ok(_) => tracing::debug!(pod, node, "bound"),
        Err(error) => tracing::info!(pod, node, "not bound: {error}"),
    }
    outcome.map(drop)
}

async fn clear_and_send(shared: &Arc<Shared>, binding: &Binding) -> Result<Clearance, NotBound> {
    let clearance = match shared.with(|state| state.pods) {
        Err(_) if is_untouched(shared, binding).await? => Clearance::Unjudged,
        _ => wait_for_turn(shared, binding).await?,
    };
    // A task of its own, since a Binding that was sent must be settled even if the scheduler hangs up.
    let (mut report, reported) = tokio::sync::oneshot::channel();
    let (shared, binding) = (shared.clone(), binding.clone());
    tokio::spawn(async move {
        let sent = tokio::select! {
            biased;
            () = report.closed() => return shared.with(|state| state.fleet.unassume(&binding.pod_uid)),
            permit = shared.binding_permits.acquire() => {
                let _held = permit;
                send(&shared, &binding).await
            }
        };
        let is_in_doubt = sent.is_err();
        let _ = report.send(sent);
        if is_in_doubt {
            settle(&shared, &binding).await;
        }
    });
    reported.await.expect("the task reports before it ends")?;
    Ok(clearance)
}

/// Asks the API server, for when our watch cannot tell.
async fn is_untouched(shared: &Shared, binding: &Binding) -> Result<bool, ApiError> {
    let pod = shared.api.find::<Pod>(&paths::pod(&binding.pod())).await?;
    Ok(pod.is_some_and(|pod| pod.metadata.uid == binding.pod_uid && !may_be_sensitive(&pod.spec, pod.qos())))
}

async fn wait_for_turn(shared: &Shared, binding: &Binding) -> Result<Clearance, NotBound> {
    let place = Place { shared, uid: &binding.pod_uid };
    let attempt = |state: &mut State| {
        if state.fleet.has_demand(place.uid) {
            state.sight()?;
        }
        Ok(state.fleet.clear_to_bind(place.uid, &binding.node)?)
    };
    let is_final = |outcome: &Result<_, _>| !matches!(outcome, Err(NotBound::Held(holdup)) if holdup.may_pass());
    let waited = timeout(PATIENCE, shared.until(|state| Some(attempt(state)).filter(is_final))).await;
    waited.unwrap_or_else(|_| shared.with(attempt))
}

async fn send(shared: &Shared, binding: &Binding) -> Result<(), ApiError> {
    let body = json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": binding.pod_name, "uid": binding.pod_uid},
        "target": {"kind": "Node", "name": binding.node},
    });
    shared.api.post::<IgnoredAny>(&format!("{}/binding", paths::pod(&binding.pod())), &body).await.map(drop)
}

/// An error does not show that the pod is unbound: the reply alone may be lost. If it is bound, the watch will say so.
async fn settle(shared: &Shared, binding: &Binding) {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
    loop {
        match shared.api.find::<Pod>(&paths::pod(&binding.pod())).await {
            Ok(Some(pod)) if pod.metadata.uid == binding.pod_uid && !pod.spec.node_name.is_empty() => return,
            Ok(_) => return shared.with(|state| state.fleet.unassume(&binding.pod_uid)),
            Err(_) if !shared.with(|state| state.fleet.has_demand(&binding.pod_uid)) => return,
            Err(_) => sleep(backoff.next()).await,
        }
    }
}

impl Binding {
    fn pod(&self) -> PodName {
        PodName { namespace: self.pod_namespace.clone(), name: self.pod_name.clone() }
    }
}
