//! Eviction's task. It only reads what the main loop has found, and measures on another thread, so no publication waits for it.

mod advertiser;
mod evictor;
mod meter;
mod metrics;
mod reporter;
mod rounds;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use async_trait::async_trait;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::timeout;

use self::metrics::Metrics;
use self::rounds::Rounds;
use crate::agent::desired::ZoneAttributes;
use crate::agent::task::{Audience, Context, Task};
use crate::decide::eviction::{Borrower, Settings, SupplyUpdate};
use crate::decide::pressure::Supply;
use crate::model::nrt::Nrt;

/// SIGTERM ends the agent within a second, even if the API server hangs.
const STOP_PATIENCE: Duration = Duration::from_millis(900);

pub(crate) struct Eviction {
    pub(super) settings: Arc<Settings>,
    /// Set only if the evicting is left to Katalyst, and `None` while we would not evict either.
    pub(super) outlook: watch::Sender<Option<Arc<Outlook>>>,
    metrics: Metrics,
    supply: watch::Sender<SupplyUpdate>,
    /// `run` holds its only receiver.
    stopping: watch::Sender<()>,
}

/// One round's findings.
pub(super) struct Outlook {
    pub borrowers: Vec<Borrower>,
    pub supply: Supply,
    pub stale_at: Instant,
}

impl Eviction {
    pub(crate) fn new(settings: Settings) -> Self {
        let (outlook, metrics, supply, stopping) = Default::default();
        Self { settings: settings.into(), outlook, metrics, supply, stopping }
    }
}

#[async_trait]
impl Task for Eviction {
    async fn run(&self, context: &Context) -> anyhow::Result<()> {
        let cluster = context.cluster.as_ref().context("eviction needs a cluster")?;
        Rounds::new(self, context, cluster).run(self.stopping.subscribe()).await;
        Ok(())
    }

    fn register(&self, registry: &mut Registry, audience: Audience) {
        self.metrics.register(registry.sub_registry_with_prefix("numawatch"), audience == Audience::Loopback);
    }

    fn zone_attributes(&self, stored: Option<&Nrt>) -> ZoneAttributes {
        self.supply.borrow().attributes(stored)
    }

    /// Lets an eviction that is under way leave its Event, and takes back what was offered on the Node.
    async fn stop(&self) {
        self.stopping.send_replace(());
        if timeout(STOP_PATIENCE, self.stopping.closed()).await.is_err() {
            let advice = if self.settings.advertises { advertiser::IF_LEFT_ADVERTISED } else { "" };
            tracing::warn!("stopping without waiting any longer for the API server. {advice}");
        }
    }
}
