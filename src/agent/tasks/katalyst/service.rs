//! One plugin's answers to Katalyst.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use tokio::sync::watch;
use tonic::{Request, Response, Status};
use tracing::{info, warn};

use super::wire::decode_pod;
use super::wire::eviction::eviction_plugin_server::EvictionPlugin;
use super::wire::eviction::*;
use super::wire::registration::registration_server::Registration;
use super::wire::registration::*;
use crate::agent::tasks::eviction::Outlook;
use crate::base::text::printable;
use crate::decide::eviction::reclaimed::{grace_seconds, is_reclaimed};
use crate::decide::eviction::{Borrower, Mode, Planner, Settings, Terms};
use crate::decide::pressure::{self, Met, Plugin, Scope};
use crate::model::cluster::Pod;

type Answer<T> = Result<Response<T>, Status>;

pub(super) struct Service {
    pub plugin: Plugin<Terms>,
    pub settings: Arc<Settings>,
    /// `None` while the agent would not evict either.
    pub outlook: watch::Receiver<Option<Arc<Outlook>>>,
}

impl Service {
    fn outlook(&self) -> Option<Arc<Outlook>> {
        self.outlook.borrow().clone().filter(|outlook| Instant::now() < outlook.stale_at)
    }

    /// The reclaimed pods of a request, with what we measured of them. Katalyst's list leaves out those that it protects,
    /// whose charges still count, and older versions send no list at all.
    fn borrowers(&self, sent: &[Arc<Pod>], outlook: &Outlook) -> Vec<Borrower> {
        let (policy, ours) = (&self.settings.policy, &outlook.borrowers);
        let is_same = |known: &Borrower, pod: &Pod| known.pod.metadata.uid == pod.metadata.uid;
        let listed = sent.iter().filter(|pod| is_reclaimed(pod, policy));
        let listed =
            listed.map(|pod| Borrower::told_of(pod.clone(), ours.iter().find(|known| is_same(known, pod)), policy));
        let unlisted = ours.iter().filter(|known| !sent.iter().any(|pod| is_same(known, pod)));
        listed.chain(unlisted.filter(|known| sent.is_empty() || known.spared.is_some()).cloned()).collect()
    }

    /// The hard breaches that no eviction could end.
    fn stuck(&self, borrowers: &[Borrower], outlook: &Outlook) -> Result<BTreeSet<Scope>, Status> {
        let plan = Planner::new(Terms::of(&self.settings.policy)).plan(&outlook.supply, borrowers, |_| true);
        plan.map(|plan| plan.stuck).map_err(refusal)
    }

    /// The victims' places in the request, and their grace period.
    fn top(&self, request: &GetTopEvictionPodsRequest, outlook: &Outlook) -> Result<(Vec<usize>, Option<i64>), Status> {
        let sent = decode_pods(&request.active_pods)?;
        let borrowers = self.borrowers(&sent, outlook);
        let (scope, count) = (&request.eviction_scope, usize::try_from(request.top_n).unwrap_or(usize::MAX));
        let mut victims = self.plugin.top_eviction_pods(&outlook.supply, &borrowers, scope, count).map_err(refusal)?;
        if count > 0 && self.stuck(&borrowers, outlook)?.iter().any(|stuck| stuck.to_string() == *scope) {
            victims.pods.clear();
        }
        if self.settings.mode == Mode::DryRun {
            for victim in victims.pods.drain(..) {
                info!("dry run: would name {} to Katalyst", printable(&victim.pod.name().to_string()));
            }
        }
        let place = |victim: &&Borrower| sent.iter().position(|pod| Arc::ptr_eq(pod, &victim.pod));
        let grace = |limit| victims.pods.iter().map(|victim| grace_seconds(&victim.pod, limit)).max();
        Ok((victims.pods.iter().filter_map(place).collect(), victims.grace.and_then(grace)))
    }
}

#[async_trait]
impl Registration for Service {
    async fn get_info(&self, _: Request<InfoRequest>) -> Answer<PluginInfo> {
        Ok(Response::new(PluginInfo {
            r#type: "EvictionPlugin".into(),
            name: self.plugin.name().into(),
            endpoint: String::new(),
            supported_versions: vec!["v1alpha1".into()],
        }))
    }

    async fn notify_registration_status(
        &self,
        request: Request<RegistrationStatus>,
    ) -> Answer<RegistrationStatusResponse> {
        let (name, status) = (self.plugin.name(), request.into_inner());
        if status.plugin_registered {
            info!("Katalyst registered {name}");
        } else {
            warn!("Katalyst refused {name}: {}", printable(&status.error));
        }
        Ok(Response::new(RegistrationStatusResponse {}))
    }
}

#[async_trait]
impl EvictionPlugin for Service {
    /// The agent's own token stays with the agent.
    async fn get_token(&self, _: Request<Empty>) -> Answer<GetTokenResponse> {
        nothing()
    }

    async fn threshold_met(&self, request: Request<GetThresholdMetRequest>) -> Answer<ThresholdMetResponse> {
        let Some(outlook) = self.outlook() else { return nothing() };
        let borrowers = self.borrowers(&decode_pods(&request.get_ref().active_pods)?, &outlook);
        let verdict = self.plugin.threshold_met(&outlook.supply, &borrowers).map_err(refusal)?;
        // Katalyst hears of one breach at a time, so one that cannot be ended must not hide one that can.
        let stuck = self.stuck(&borrowers, &outlook)?;
        let curable = verdict.loads.iter().find(|load| load.met() == Met::Hard && !stuck.contains(&load.scope));
        let Some(load) = curable.or(verdict.breach()) else { return nothing() };
        let met = if load.met() == Met::Hard { ThresholdMetType::HardMet } else { ThresholdMetType::SoftMet };
        Ok(Response::new(ThresholdMetResponse {
            threshold_value: load.threshold().unwrap_or_default(),
            observed_value: load.used,
            threshold_operator: ThresholdOperator::GreaterThan.into(),
            met_type: met.into(),
            eviction_scope: load.scope.to_string(),
            grace_period_seconds: verdict.toleration.as_secs_f64().ceil() as i64,
        }))
    }

    async fn get_top_eviction_pods(
        &self,
        request: Request<GetTopEvictionPodsRequest>,
    ) -> Answer<GetTopEvictionPodsResponse> {
        let Some(outlook) = self.outlook() else { return nothing() };
        let (places, grace) = self.top(request.get_ref(), &outlook)?;
        Ok(Response::new(GetTopEvictionPodsResponse {
            target_pods: places.into_iter().map(|place| request.get_ref().active_pods[place].clone()).collect(),
            deletion_options: grace.map(|grace_period_seconds| DeletionOptions { grace_period_seconds }),
        }))
    }

    /// This policy evicts nothing outright.
    async fn get_evict_pods(&self, _: Request<GetEvictPodsRequest>) -> Answer<GetEvictPodsResponse> {
        nothing()
    }
}

/// "Not met", or "no one".
fn nothing<T: Default>() -> Answer<T> {
    Ok(Response::new(T::default()))
}

fn decode_pods(sent: &[Vec<u8>]) -> Result<Vec<Arc<Pod>>, Status> {
    sent.iter().enumerate().map(|(position, bytes)| decode_pod(position, bytes).map(Arc::new)).collect()
}

fn refusal(error: pressure::Error) -> Status {
    Status::invalid_argument(error.to_string())
}
