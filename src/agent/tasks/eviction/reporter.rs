//! Tells the log and the Node's Events of pressure that lasts, and of what a dry run would do. Each thing is said once.

use std::collections::{BTreeMap, BTreeSet};

use tracing::{info, warn};

use super::metrics::{Metrics, Outcome};
use crate::agent::tasks::events::warn_on_node;
use crate::base::text::printable;
use crate::decide::eviction::{Plan, STUCK, Settings, describe_exactly, place};
use crate::decide::pressure::{Met, Scope};
use crate::sources::cluster::Api;

pub(super) struct Reporter<'a> {
    api: &'a Api,
    node_name: &'a str,
    settings: &'a Settings,
    metrics: &'a Metrics,
    /// The worst that was said of each scope since it came under pressure: the line, and whether it is stuck.
    pressure: BTreeMap<Scope, (Met, bool)>,
    /// The UIDs that a dry run has named since it last had no one to name.
    named: BTreeSet<String>,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(api: &'a Api, node_name: &'a str, settings: &'a Settings, metrics: &'a Metrics) -> Self {
        Self { api, node_name, settings, metrics, pressure: BTreeMap::new(), named: BTreeSet::new() }
    }

    pub(super) fn tell_of_pressure(&mut self, plan: &Plan, lasting: impl Fn(&Scope) -> Met) {
        let mut before = std::mem::take(&mut self.pressure);
        for load in plan.loads.iter().filter(|load| load.met() != Met::Not) {
            let said = before.remove(&load.scope);
            let is_stuck = plan.stuck.contains(&load.scope);
            let now = (lasting(&load.scope) == load.met()).then_some((load.met(), is_stuck));
            if now > said {
                let breach = describe_exactly(load, &self.settings.policy);
                self.warn("ReclaimedPressure", if is_stuck { format!("{breach}. {STUCK}") } else { breach });
            }
            self.pressure.extend(now.max(said).map(|worst| (load.scope.clone(), worst)));
        }
        for scope in before.keys() {
            info!("{}: the pressure on {} is over", place(scope), self.settings.policy.lent(&scope.resource).name());
        }
    }

    pub(super) fn tell_of_dry_run(&mut self, plan: &Plan) {
        if plan.victims.is_empty() {
            self.named.clear();
        }
        for victim in &plan.victims {
            let pod = &victim.borrower.pod;
            if self.named.insert(pod.metadata.uid.clone()) {
                self.metrics.count(Outcome::DryRun);
                let message = format!("dry run: would evict {}. {}", pod.name(), victim.reason(&self.settings.policy));
                self.warn("ReclaimedWouldEvict", message);
            }
        }
    }

    /// A slow API server must not make the round's figures old, so nothing waits for the Event.
    fn warn(&self, reason: &'static str, message: String) {
        warn!("{}", printable(&message));
        let (api, node_name) = (self.api.clone(), self.node_name.to_owned());
        tokio::spawn(async move { warn_on_node(&api, &node_name, reason, &message).await });
    }
}
