//! Each round measures, publishes the supply, judges, and evicts at most one pod.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, ensure};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, timeout};

use super::advertiser::Advertiser;
use super::evictor::{Attempt, Evictor, Sight};
use super::meter::Meter;
use super::reporter::Reporter;
use super::{Eviction, Outlook};
use crate::agent::cluster_view::ClusterView;
use crate::agent::state::Shared;
use crate::agent::task::Context;
use crate::agent::trouble::Area;
use crate::decide::eviction::pacing::Breaches;
use crate::decide::eviction::supply::Figures;
use crate::decide::eviction::{Mode, Plan, Planner, SupplyUpdate, Terms, published};
use crate::decide::pressure::{Met, Scope};

/// How long to wait for the main loop to read the node.
const SCAN_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Rounds<'a> {
    task: &'a Eviction,
    cluster: &'a ClusterView,
    shared: &'a Shared,
    meter: Meter,
    planner: Planner,
    breaches: Breaches,
    advertiser: Option<Advertiser<'a>>,
    evictor: Evictor<'a>,
    reporter: Reporter<'a>,
    warm_at: Instant,
    /// No change of supply is written before this.
    next_update: Instant,
}

impl<'a> Rounds<'a> {
    pub(super) fn new(task: &'a Eviction, context: &'a Context, cluster: &'a ClusterView) -> Self {
        let (Eviction { settings, metrics, .. }, Context { node_name, roots, shared, .. }) = (task, context);
        Self {
            task,
            cluster,
            shared,
            meter: Meter::new(roots, settings),
            planner: Planner::new(Terms::of(&settings.policy)),
            breaches: Breaches::default(),
            advertiser: settings.advertises.then(|| Advertiser::new(cluster, node_name, settings)),
            evictor: Evictor::new(&cluster.api, settings, metrics),
            reporter: Reporter::new(&cluster.api, node_name, settings, metrics),
            warm_at: Instant::now() + settings.warm_up,
            next_update: Instant::now(),
        }
    }

    pub(super) async fn run(mut self, mut stopping: watch::Receiver<()>) {
        let mut ticks = tokio::time::interval(self.task.settings.round);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let sight = tokio::select! {
                biased;
                _ = stopping.changed() => break,
                sight = async { ticks.tick().await; self.look().await } => sight,
            };
            if let Some(advertiser) = &mut self.advertiser {
                let outcome = advertiser.update(sight.as_ref().ok().map(|sight| &sight.lending)).await;
                self.shared.troubles.set(Area::Advertise, outcome.err());
            }
            let outcome = async { self.act(sight?).await }.await;
            if outcome.is_err() {
                self.hold();
            }
            let effect = if self.task.settings.mode == Mode::Off { "supply unknown" } else { "evicting nothing" };
            let trouble = outcome.err().map(|why| format!("{why:#}")).or_else(|| self.evictor.fault());
            self.shared.troubles.set(Area::Eviction, trouble.map(|why| format!("{effect}: {why}")));
        }
        if let Some(advertiser) = self.advertiser {
            advertiser.stop().await;
        }
    }

    async fn look(&mut self) -> anyhow::Result<Sight> {
        let (asked_at, is_confirmed) = (tokio::time::Instant::now(), self.breaches.any_hard());
        let mut states = self.shared.state.subscribe();
        if is_confirmed {
            self.shared.read_again.notify_one();
        }
        let read = states.wait_for(|state| state.has_published && (!is_confirmed || state.read_at >= Some(asked_at)));
        let is_late = timeout(SCAN_PATIENCE, read).await.is_err();
        self.shared.readiness().map_err(|why| anyhow!(why))?;
        ensure!(!is_late, "the kubelet does not answer");
        ensure!(self.cluster.sees_pods_live(), "the node's pods cannot be watched; grant list and watch on pods");

        let state = self.shared.state.borrow().clone();
        let (reading, stored) = state.reading.zip(state.stored).context("the published object is unknown")?;
        let lending = self.meter.measure(reading).await?;
        Ok(Sight { stored, lending, is_confirmed })
    }

    async fn act(&mut self, mut sight: Sight) -> anyhow::Result<()> {
        let (settings, now) = (&*self.task.settings, Instant::now());
        let agreed = self.publish_supply(&sight, now)?;
        if settings.mode == Mode::Off || now < self.warm_at {
            return Ok(());
        }
        let is_plugin = settings.katalyst_plugin_dir.is_some();
        if let Some(rival) = sight.lending.rival.clone().filter(|_| !is_plugin) {
            return Err(rival.into());
        }
        let supply = sight.lending.supply(&agreed, &settings.policy);
        self.breaches.update(&self.planner.plan(&supply, &sight.lending.borrowers, |_| false)?.loads, now);
        let lasting = |scope: &Scope| self.breaches.lasting(scope, settings.toleration, now);

        // A pod that may not go changes the plan, so we plan again.
        loop {
            self.evictor.refusals.spare(&mut sight.lending.borrowers, now);
            let plan = self.planner.plan(&supply, &sight.lending.borrowers, |scope| lasting(scope) == Met::Hard)?;
            self.task.metrics.show(Some(&plan));
            self.reporter.tell_of_pressure(&plan, lasting);
            if is_plugin {
                let outlook = Outlook {
                    borrowers: sight.lending.borrowers,
                    supply,
                    stale_at: now + settings.round + SCAN_PATIENCE,
                };
                self.task.outlook.send_replace(Some(Arc::new(outlook)));
                return Ok(());
            }
            if settings.mode == Mode::DryRun {
                self.reporter.tell_of_dry_run(&plan);
                return Ok(());
            }
            if self.evictor.carry_out(&plan, &sight).await? != Attempt::Spared {
                return Ok(());
            }
        }
    }

    /// Asks for a write if one is called for, and returns the supply to judge by.
    fn publish_supply(&mut self, sight: &Sight, now: Instant) -> anyhow::Result<Figures> {
        let (lending, policy) = (&sight.lending, &self.task.settings.policy);
        let (stored, measured) = (published::read(&sight.stored), lending.figures(policy));
        let agreed = published::agreed(&stored, &measured);
        let breaches = |figures: &Figures| {
            let plan = self.planner.plan(&lending.supply(figures, policy), &lending.borrowers, |_| false);
            plan.as_ref().map(Plan::hard_breaches).map_err(Clone::clone)
        };
        // However small the drift, it must not hide a breach for ever.
        let lendable = &lending.lendable;
        let is_worth_a_write = published::is_outdated(&stored, lendable) || breaches(&measured)? > breaches(&agreed)?;
        if published::is_incomplete(&stored, lendable) || is_worth_a_write && now >= self.next_update {
            self.next_update = now + self.task.settings.update_interval;
            self.task.supply.send_replace(SupplyUpdate::new(stored, lendable));
            self.shared.read_again.notify_one();
        } else {
            self.task.supply.send_replace(SupplyUpdate::default());
        }
        Ok(agreed)
    }

    /// Forgets all that was judged, so that each breach has to last anew.
    fn hold(&mut self) {
        self.breaches = Breaches::default();
        self.task.outlook.send_replace(None);
        self.task.metrics.show(None);
    }
}
