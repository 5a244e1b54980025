//! Carries out a plan through the Eviction API: asks whether its victims may go, records the first, and evicts it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;
use tracing::{info, warn};

use super::Sight;
use crate::agent::tasks::eviction::Metrics;
use crate::agent::tasks::eviction::metrics::Outcome;
use crate::base::text::printable;
use crate::decide::eviction::pacing::{ANNOTATION, Pacer, Record, Wait};
use crate::decide::eviction::reclaimed::grace_seconds;
use crate::decide::eviction::{Borrower, Plan, Settings, Spared, Victim};
use crate::model::cluster::Pod;
use crate::model::nrt::Nrt;
use crate::sources::cluster::{Api, ApiError, Warning, paths};

const EVENT_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(200), Duration::from_secs(1)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attempt {
    /// Nothing more can be done in this round.
    Over,
    /// One of the victims may not go, and is spared for a while.
    Refused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Intent {
    Ask,
    Evict,
}

pub(super) struct Evictor {
    api: Api,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    pacer: Pacer,
    /// By UID, until when each pod is left alone.
    refused: BTreeMap<String, Instant>,
    /// What was last logged as holding a victim back.
    waiting_for: Option<Wait>,
}

impl Evictor {
    pub(super) fn new(api: &Api, settings: &Arc<Settings>, metrics: &Arc<Metrics>) -> Self {
        Self {
            api: api.clone(),
            pacer: Pacer::new(settings.rate_limit, settings.pause),
            settings: settings.clone(),
            metrics: metrics.clone(),
            refused: BTreeMap::new(),
            waiting_for: None,
        }
    }

    pub(super) fn spare_the_refused(&mut self, borrowers: &mut [Borrower], now: Instant) {
        self.refused.retain(|_, until| *until > now);
        for borrower in borrowers.iter_mut().filter(|borrower| self.refused.contains_key(&borrower.pod.metadata.uid)) {
            borrower.spared.get_or_insert(Spared::Refused);
        }
    }

    /// Call this in every round, so that it notices when the last victim goes.
    pub(super) async fn carry_out(&mut self, plan: &Plan, sight: &Sight) -> anyhow::Result<Attempt> {
        let wait = self.wait(sight, !plan.victims.is_empty())?;
        let Some(first) = plan.victims.first().filter(|_| wait.is_none() && sight.is_confirmed) else {
            return Ok(Attempt::Over);
        };
        // Asking first keeps refusals out of the rate limit, and no pod goes for a relief that another's budget blocks.
        for victim in &plan.victims {
            if let Err(error) = self.request(&victim.borrower.pod, Intent::Ask).await {
                return self.not_evicted(&victim.borrower.pod, error);
            }
        }
        match self.record(first, &sight.stored).await {
            // The supply has changed, or another agent is evicting.
            Err(error) if error.is_conflict() => return Ok(Attempt::Over),
            other => other.context("cannot record the eviction on the NodeResourceTopology")?,
        }
        match self.request(&first.borrower.pod, Intent::Evict).await {
            Ok(()) => self.announce(first, &sight.stored.metadata.name).await,
            Err(error) => _ = self.not_evicted(&first.borrower.pod, error)?,
        }
        Ok(Attempt::Over)
    }

    fn wait(&mut self, sight: &Sight, has_victim: bool) -> anyhow::Result<Option<Wait>> {
        let history = sight.stored.metadata.annotations.get(ANNOTATION).map(String::as_str);
        let wait = self.pacer.check(history, |uid| sight.survey.fate(uid), Instant::now(), Timestamp::now())?;
        let wait = wait.filter(|_| has_victim);
        if let Some(wait) = wait.filter(|_| wait != self.waiting_for) {
            info!("the next eviction waits: {wait}");
        }
        self.waiting_for = wait;
        Ok(wait)
    }

    /// The version that was judged is the precondition, so of two agents only one gets through.
    async fn record(&self, victim: &Victim, judged: &Nrt) -> Result<(), ApiError> {
        let record = Record {
            time: Timestamp::now(),
            pod_uid: victim.borrower.pod.metadata.uid.clone(),
            reason: victim.reason(&self.settings.policy),
        };
        let patch = json!({"metadata": {
            "resourceVersion": judged.metadata.resource_version,
            "annotations": {ANNOTATION: self.pacer.with(&record, Instant::now())},
        }});
        self.api.patch::<IgnoredAny>(&paths::nrt(&judged.metadata.name), &patch).await.map(drop)
    }

    async fn request(&self, pod: &Pod, intent: Intent) -> Result<(), ApiError> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.metadata.namespace, "name": pod.metadata.name},
            "deleteOptions": {
                "gracePeriodSeconds": grace_seconds(pod, self.settings.max_grace),
                "preconditions": {"uid": pod.metadata.uid},
            },
        });
        let query = if intent == Intent::Ask { "?dryRun=All" } else { "" };
        self.api.post::<IgnoredAny>(&format!("{}/eviction{query}", paths::pod(&pod.name())), &eviction).await.map(drop)
    }

    fn not_evicted(&mut self, pod: &Pod, error: ApiError) -> anyhow::Result<Attempt> {
        let (name, why) = (pod.name().to_string(), error.to_string());
        if error.is_not_found() || error.is_conflict() {
            self.metrics.count(Outcome::Gone);
            info!(pod = %printable(&name), "not evicted, since it has gone or been replaced");
            return Ok(Attempt::Over);
        }
        if !is_about_the_pod(&error) {
            self.metrics.count(Outcome::Failed);
            return Err(error.into());
        }
        self.metrics.count(Outcome::Refused);
        warn!(pod = %printable(&name), "eviction refused: {}", printable(&why));
        self.refused.insert(pod.metadata.uid.clone(), Instant::now() + self.settings.retry);
        Ok(Attempt::Refused)
    }

    async fn announce(&self, victim: &Victim, host: &str) {
        let (pod, reason) = (&victim.borrower.pod, victim.reason(&self.settings.policy));
        self.metrics.count(Outcome::Evicted);
        warn!(pod = %printable(&pod.name().to_string()), "evicted. {reason}");
        let event = Warning { kind: "Pod", about: &pod.metadata, host, reason: "ReclaimedEvicted", message: &reason };
        for pause in EVENT_PAUSES {
            tokio::time::sleep(pause).await;
            match event.post(&self.api).await {
                Ok(()) => return,
                Err(error) => warn!("cannot leave an Event on the evicted pod: {}", printable(&error.to_string())),
            }
        }
    }
}

/// Only a refusal of this very pod may send us to the next one. A passing fault must not cost another pod its life.
fn is_about_the_pod(error: &ApiError) -> bool {
    let ApiError::Refused { status, message, .. } = error else { return false };
    // A budget answers 429 and two budgets 500, as a busy or a broken server does.
    let is_reasoned = ["disruption budget", "PodDisruptionBudget", "denied the request"];
    matches!(status.as_u16(), 400 | 403 | 422) || is_reasoned.iter().any(|words| message.contains(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passing_fault_is_no_reason_to_evict_the_next_pod() {
        for (status, message, moves_on) in [
            (429, "Cannot evict pod as it would violate the pod's disruption budget.", true),
            (500, "This pod has more than one PodDisruptionBudget", true),
            (429, r#"admission webhook "drain.example.com" denied the request"#, true),
            (403, "pods/eviction is forbidden", true),
            (429, "Too many requests, please try again later.", false),
            (500, "etcdserver: request timed out", false),
            (503, "Service Unavailable", false),
            (401, "Unauthorized", false),
        ] {
            let status = http::StatusCode::from_u16(status).unwrap();
            let error = ApiError::Refused { status, message: message.into(), retry_after: None };
            assert_eq!(is_about_the_pod(&error), moves_on, "{error}");
        }
    }
}
