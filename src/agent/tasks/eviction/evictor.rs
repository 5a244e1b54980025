//! Carries out a plan through the Eviction API: asks whether its victims may go, records the first, and evicts it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tracing::{info, warn};

use super::metrics::{Metrics, Outcome};
use crate::base::text::printable;
use crate::decide::eviction::pacing::{ANNOTATION, Pacer, Record, Wait};
use crate::decide::eviction::reclaimed::grace_seconds;
use crate::decide::eviction::refusals::{Answer, Intent, Refusals};
use crate::decide::eviction::{Lending, Plan, Settings, Victim};
use crate::model::cluster::Pod;
use crate::model::nrt::Nrt;
use crate::sources::cluster::{Api, ApiError, Warning, paths};

const EVENT_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(200), Duration::from_secs(1)];

/// One round's inputs, none of them stale.
pub(super) struct Sight {
    pub stored: Arc<Nrt>,
    pub lending: Lending,
    /// The kubelet answered in this very round.
    pub is_confirmed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attempt {
    /// Nothing more can be done in this round.
    Over,
    /// One of the victims may not go, and is left alone for a while.
    Spared,
}

pub(super) struct Evictor<'a> {
    api: &'a Api,
    settings: &'a Settings,
    metrics: &'a Metrics,
    pacer: Pacer,
    pub refusals: Refusals,
    /// The last request's passing fault, and when to ask again.
    fault: Option<(String, Instant)>,
    /// What was last logged as holding a victim back.
    waiting_for: Option<Wait>,
}

impl<'a> Evictor<'a> {
    pub(super) fn new(api: &'a Api, settings: &'a Settings, metrics: &'a Metrics) -> Self {
        let pacer = Pacer::new(settings.rate_limit, settings.pause);
        Self { api, settings, metrics, pacer, refusals: Refusals::default(), fault: None, waiting_for: None }
    }

    pub(super) fn fault(&self) -> Option<String> {
        self.fault.as_ref().map(|(why, _)| why.clone())
    }

    /// Call this in every round, so that it notices when the last victim goes.
    pub(super) async fn carry_out(&mut self, plan: &Plan, sight: &Sight) -> anyhow::Result<Attempt> {
        if plan.hard_breaches() == 0 {
            self.refusals.start_afresh();
        }
        self.fault.take_if(|(_, retry_at)| plan.victims.is_empty() || *retry_at <= Instant::now());
        let may_act =
            self.wait(sight, !plan.victims.is_empty())?.is_none() && self.fault.is_none() && sight.is_confirmed;
        let Some(first) = plan.victims.first().filter(|_| may_act) else { return Ok(Attempt::Over) };
        // Asking first keeps refusals out of the rate limit, and no pod goes for a relief that another's budget blocks.
        for victim in &plan.victims {
            if let Err(attempt) = self.request(&victim.borrower.pod, Intent::Ask).await {
                return Ok(attempt);
            }
        }
        match self.record(first, &sight.stored).await {
            // The supply has changed, or another agent is evicting.
            Err(error) if error.is_conflict() => return Ok(Attempt::Over),
            other => other.context("cannot record the eviction on the NodeResourceTopology")?,
        }
        if self.request(&first.borrower.pod, Intent::Evict).await.is_ok() {
            self.announce(first, &sight.stored.metadata.name).await;
        }
        Ok(Attempt::Over)
    }

    fn wait(&mut self, sight: &Sight, has_victim: bool) -> anyhow::Result<Option<Wait>> {
        let history = sight.stored.metadata.annotations.get(ANNOTATION).map(String::as_str);
        let wait = self.pacer.check(history, |uid| sight.lending.fate(uid), Instant::now(), Timestamp::now())?;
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

    async fn request(&mut self, pod: &Pod, intent: Intent) -> Result<(), Attempt> {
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
        let path = format!("{}/eviction{query}", paths::pod(&pod.name()));
        let failure = self.api.post::<IgnoredAny>(&path, &eviction).await.err();
        let answer = failure.as_ref().map_or(Answer::Allowed, |failure| match failure {
            ApiError::Refused { status, message, retry_after } => {
                Answer::of_failure(status.as_u16(), message, retry_after.is_some())
            }
            _ => Answer::Fault,
        });
        let is_spared = self.refusals.hear(&pod.metadata.uid, intent, answer, Instant::now(), self.settings.retry);
        let Some(failure) = failure else { return Ok(()) };
        let name = printable(&pod.name().to_string()).into_owned();
        match answer {
            Answer::Gone => {
                self.metrics.count(Outcome::Gone);
                info!(pod = %name, "not evicted, since it has gone or been replaced");
            }
            Answer::Refused if is_spared => {
                self.metrics.count(Outcome::Refused);
                warn!(pod = %name, "eviction refused: {}", printable(&failure.to_string()));
                return Err(Attempt::Spared);
            }
            Answer::Fault => {
                self.metrics.count(Outcome::Failed);
                let pause = failure.retry_after().unwrap_or_default().min(self.settings.retry);
                self.fault = Some((format!("asking again for {name}: {failure}"), Instant::now() + pause));
            }
            Answer::Refused | Answer::Allowed => {}
        }
        Err(Attempt::Over)
    }

    async fn announce(&self, victim: &Victim, host: &str) {
        let (pod, reason) = (&victim.borrower.pod, victim.reason(&self.settings.policy));
        self.metrics.count(Outcome::Evicted);
        warn!(pod = %printable(&pod.name().to_string()), "evicted. {reason}");
        let event = Warning { kind: "Pod", about: &pod.metadata, host, reason: "ReclaimedEvicted", message: &reason };
        for pause in EVENT_PAUSES {
            tokio::time::sleep(pause).await;
            match event.post(self.api).await {
                Ok(()) => return,
                Err(error) => warn!("cannot leave an Event on the evicted pod: {}", printable(&error.to_string())),
            }
        }
    }
}
