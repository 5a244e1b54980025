//! Eviction's task in the agent. Each round it measures, publishes the supply, judges, and evicts at most one pod.
//!
//! It only reads what the main loop has found, and measures on another thread, so no publication waits for it.

mod advertiser;
mod evictor;
mod meter;
mod metrics;
mod reporter;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, timeout};

use self::advertiser::Advertiser;
pub(crate) use self::advertiser::withdraw;
use self::evictor::{Attempt, Evictor};
use self::meter::Meter;
pub(crate) use self::metrics::Metrics;
use self::reporter::Reporter;
use super::katalyst::{self, Outlook};
use crate::agent::{Area, ClusterView, Shared};
use crate::decide::eviction::pacing::Breaches;
use crate::decide::eviction::supply::Figures;
use crate::decide::eviction::{Judges, Mode, Plan, Settings, SupplyUpdate, Survey, Terms, published};
use crate::decide::pressure::{Met, Scope};
use crate::model::nrt::Nrt;
use crate::sources::host::cgroup::Roots;

/// How long to wait for the main loop to read the node.
const SCAN_PATIENCE: Duration = Duration::from_secs(10);
/// SIGTERM ends the agent within a second, even if the API server hangs.
const STOP_PATIENCE: Duration = Duration::from_millis(900);

/// The running task.
pub(crate) struct Task {
    stop: oneshot::Sender<()>,
    rounds: JoinHandle<()>,
    plugins: JoinSet<()>,
    advertises: bool,
}

impl Task {
    pub(crate) fn start(
        settings: &Settings,
        roots: &Roots,
        node_name: &str,
        cluster: &ClusterView,
        shared: &Arc<Shared>,
    ) -> anyhow::Result<Self> {
        let settings = Arc::new(settings.clone());
        let terms =
            Terms { grace: Some(settings.max_grace), toleration: settings.toleration, ..Terms::of(&settings.policy) };
        let (judges, outlook) = (Judges::new(terms), watch::Sender::new(None));
        let plugins = match &settings.katalyst_plugin_dir {
            Some(folder) => katalyst::serve(folder, &judges, &settings, &outlook.subscribe())?,
            None => JoinSet::new(),
        };
        let metrics = shared.eviction.get_or_init(Arc::default);
        // Until the first round, and from before the first publication, the stored supply stays as it is.
        shared.zone_attributes.send_replace(Some(SupplyUpdate::default()));
        let rounds = Rounds {
            meter: Meter::new(roots, &settings),
            advertiser: settings.advertises.then(|| Advertiser::new(cluster, node_name, &settings)),
            evictor: Evictor::new(&cluster.api, &settings, metrics),
            reporter: Reporter::new(&cluster.api, node_name, &settings, metrics),
            breaches: Breaches::default(),
            warm_at: Instant::now() + settings.warm_up,
            next_update: Instant::now(),
            cluster: cluster.clone(),
            shared: shared.clone(),
            metrics: metrics.clone(),
            settings,
            judges,
            outlook,
        };
        let advertises = rounds.advertiser.is_some();
        let (stop, stopped) = oneshot::channel();
        Ok(Self { stop, rounds: tokio::spawn(rounds.run(stopped)), plugins, advertises })
    }

    /// Lets an eviction that is under way leave its Event, and takes back what was offered to Katalyst and the Node.
    pub(crate) async fn stop(mut self) {
        drop(self.stop);
        self.plugins.shutdown().await;
        if timeout(STOP_PATIENCE, self.rounds).await.is_err() {
            let advice = if self.advertises { advertiser::IF_LEFT_ADVERTISED } else { "" };
            tracing::warn!("stopping without waiting any longer for the API server. {advice}");
        }
    }
}

/// One round's inputs, none of them stale.
struct Sight {
    stored: Arc<Nrt>,
    survey: Survey,
    /// The kubelet answered in this very round.
    is_confirmed: bool,
}

struct Rounds {
    settings: Arc<Settings>,
    cluster: ClusterView,
    shared: Arc<Shared>,
    metrics: Arc<Metrics>,
    meter: Meter,
    judges: Judges,
    breaches: Breaches,
    advertiser: Option<Advertiser>,
    evictor: Evictor,
    reporter: Reporter,
    outlook: watch::Sender<Option<Arc<Outlook>>>,
    warm_at: Instant,
    /// No change of supply is written before this.
    next_update: Instant,
}

impl Rounds {
    async fn run(mut self, mut stopped: oneshot::Receiver<()>) {
        let mut ticks = tokio::time::interval(self.settings.round);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let sight = tokio::select! {
                biased;
                _ = &mut stopped => break,
                sight = async { ticks.tick().await; self.look().await } => sight,
            };
            if let Some(advertiser) = &mut self.advertiser {
                let outcome = advertiser.update(sight.as_ref().ok().map(|sight| &sight.survey)).await;
                self.shared.troubles.set(Area::Advertise, outcome.err());
            }
            let outcome = async { self.act(sight?).await }.await;
            if outcome.is_err() {
                self.hold();
            }
            let effect = if self.settings.eviction_mode == Mode::Off { "supply unknown" } else { "evicting nothing" };
            self.shared.troubles.set(Area::Eviction, outcome.err().map(|why| format!("{effect}: {why:#}")));
        }
        if let Some(advertiser) = self.advertiser {
            advertiser.stop().await;
        }
    }

    async fn look(&mut self) -> anyhow::Result<Sight> {
        let (asked_at, is_confirmed) = (Instant::now(), self.breaches.any_hard());
        let mut states = self.shared.state.subscribe();
        if is_confirmed {
            // Any signal makes the main loop read the node again.
            self.shared.zone_attributes.send_modify(|_| {});
        }
        let read = states.wait_for(|state| state.has_published && (!is_confirmed || state.read_at >= Some(asked_at)));
        let is_late = timeout(SCAN_PATIENCE, read).await.is_err();
        self.shared.readiness().map_err(|why| anyhow!(why))?;
        ensure!(!is_late, "the kubelet does not answer");
        ensure!(self.cluster.sees_pods_live(), "the node's pods cannot be watched; grant list and watch on pods");

        let state = self.shared.state.borrow().clone();
        let (reading, stored) = state.reading.zip(state.stored).context("the published object is unknown")?;
        let survey = self.meter.survey(reading).await?;
        Ok(Sight { stored, survey, is_confirmed })
    }

    async fn act(&mut self, mut sight: Sight) -> anyhow::Result<()> {
        let (settings, now) = (self.settings.clone(), Instant::now());
        let agreed = self.publish_supply(&sight, now)?;
        if settings.eviction_mode == Mode::Off || now < self.warm_at {
            return Ok(());
        }
        let is_plugin = settings.katalyst_plugin_dir.is_some();
        if let Some(rival) = sight.survey.rival.as_ref().filter(|_| !is_plugin) {
            return Err(anyhow!("{rival} evicts on this node"));
        }
        let supply = sight.survey.supply(&agreed, &settings.policy);
        self.breaches.update(&self.judges.plan(&supply, &sight.survey.borrowers, |_| false)?.loads, now);
        let lasting = |scope: &Scope| self.breaches.lasting(scope, settings.toleration, now);

        // A pod that may not go changes the plan, so each refusal means planning again.
        loop {
            self.evictor.spare_the_refused(&mut sight.survey.borrowers, now);
            let plan = self.judges.plan(&supply, &sight.survey.borrowers, |scope| lasting(scope) == Met::Hard)?;
            self.metrics.show(Some(&plan));
            self.reporter.tell_of_pressure(&plan, lasting);
            if is_plugin {
                let outlook = Outlook::new(sight.survey, supply, now + settings.round + SCAN_PATIENCE);
                self.outlook.send_replace(Some(Arc::new(outlook)));
                return Ok(());
            }
            if settings.eviction_mode == Mode::DryRun {
                self.reporter.tell_of_dry_run(&plan);
                return Ok(());
            }
            if self.evictor.carry_out(&plan, &sight).await? != Attempt::Refused {
                return Ok(());
            }
        }
    }

    /// Asks for a write if one is called for, and returns the supply to judge by.
    fn publish_supply(&mut self, sight: &Sight, now: Instant) -> anyhow::Result<Figures> {
        let (survey, policy) = (&sight.survey, &self.settings.policy);
        let (stored, measured) = (published::read(&sight.stored), survey.figures(policy));
        let agreed = published::agreed(&stored, &measured);
        let breaches = |figures: &Figures| {
            let plan = self.judges.plan(&survey.supply(figures, policy), &survey.borrowers, |_| false);
            plan.as_ref().map(Plan::hard_breaches).map_err(Clone::clone)
        };
        // However small the drift, it must not hide a breach for ever.
        let is_worth_a_write = published::is_outdated(&stored, &measured) || breaches(&measured)? > breaches(&agreed)?;
        if published::is_incomplete(&stored, &measured) || is_worth_a_write && now >= self.next_update {
            self.next_update = now + self.settings.update_interval;
            self.shared.zone_attributes.send_replace(Some(SupplyUpdate::new(stored, &measured)));
        } else {
            self.shared.zone_attributes.send_if_modified(|update| {
                *update = Some(SupplyUpdate::default());
                false
            });
        }
        Ok(agreed)
    }

    /// Forgets all that was judged, so that each breach has to last anew.
    fn hold(&mut self) {
        self.breaches = Breaches::default();
        self.outlook.send_replace(None);
        self.metrics.show(None);
    }
}
