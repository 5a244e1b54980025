//! Has the scheduler look at a pod again, by changing an annotation. Otherwise it might not for 5 minutes.

use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::state::{Shared, State};
use super::wire::SIGNATURE;
use crate::decide::fleet::Sleeper;
use crate::model::cluster::Metadata;
use crate::model::kubelet::PodName;
use crate::sources::cluster::{ApiError, Backoff, paths};

const WOKEN_AT: &str = "numawatch.io/woken-at";

pub(super) async fn run(shared: &Shared) {
    shared.until(|state| state.sight().ok()).await;
    for sleeper in persist("list the pending pods", || left_by_an_earlier_run(shared)).await.into_iter().flatten() {
        wake(shared, &sleeper).await;
    }
    loop {
        let sleeper = shared.until(|State { fleet, sieve, .. }| sieve.next_to_wake(fleet)).await;
        wake(shared, &sleeper).await;
    }
}

/// Their status is all that is left of the refusal. Once woken they are filtered again, and so remembered.
async fn left_by_an_earlier_run(shared: &Shared) -> Result<Vec<Sleeper>, ApiError> {
    #[derive(Deserialize)]
    struct Pending {
        metadata: Metadata,
        status: Status,
    }
    #[derive(Deserialize)]
    struct Status {
        #[serde(default)]
        conditions: Vec<Condition>,
    }
    #[derive(Deserialize)]
    struct Condition {
        #[serde(default)]
        message: String,
    }
    let mut sleepers = Vec::new();
    let note = |Pending { metadata: Metadata { namespace, name, uid, .. }, status }| {
        if status.conditions.iter().any(|condition| condition.message.contains(SIGNATURE)) {
            sleepers.push(Sleeper { name: PodName { namespace, name }, uid: uid.into() });
        }
    };
    shared.api.for_each(&format!("{}?fieldSelector=spec.nodeName%3D", paths::PODS), note).await?;
    Ok(sleepers)
}

async fn wake(shared: &Shared, sleeper: &Sleeper) {
    // A scheduler may patch a pod's status, and annotations go through with it.
    let path = format!("{}/status", paths::pod(&sleeper.name));
    let change = json!({"metadata": {"annotations": {WOKEN_AT: jiff::Timestamp::now()}}});
    let patch = || async {
        match shared.api.patch::<IgnoredAny>(&path, &change).await {
            Err(error) if error.is_not_found() => Ok(false),
            patched => patched.map(|_| true),
        }
    };
    if persist(&format!("wake {}", sleeper.name), patch).await == Some(true) {
        tracing::debug!(pod = sleeper.name.to_string(), "woken");
        shared.metrics.count_wake();
    }
}

/// Outlasts an outage. It gives up on the third refusal, and not the first: a starting server forbids everything.
async fn persist<T, F: Future<Output = Result<T, ApiError>>>(what: &str, request: impl Fn() -> F) -> Option<T> {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(2));
    let mut refusals_left = 3;
    loop {
        let error = match request().await {
            Ok(answer) => return Some(answer),
            Err(error) => error,
        };
        let is_refusal = |status: StatusCode| status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
        refusals_left -= u8::from(error.status().is_some_and(is_refusal));
        if refusals_left == 0 {
            tracing::warn!("cannot {what}: {error}");
            return None;
        }
        tokio::time::sleep(backoff.next() + error.retry_after().unwrap_or_default()).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// How many requests are made of a server that answers ten with this status.
    async fn requests_against(status: StatusCode) -> u32 {
        let made = Cell::new(0);
        let request = || async {
            made.set(made.get() + 1);
            let refusal = ApiError::Refused { status, message: String::new(), retry_after: None };
            if made.get() > 10 { Ok(()) } else { Err(refusal) }
        };
        persist("try", request).await;
        made.get()
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_or_busy_server_is_outlasted_and_a_refusing_one_is_not() {
        assert_eq!(requests_against(StatusCode::INTERNAL_SERVER_ERROR).await, 11);
        assert_eq!(requests_against(StatusCode::TOO_MANY_REQUESTS).await, 11);
        assert_eq!(requests_against(StatusCode::FORBIDDEN).await, 3);
    }
}
