//! The agent: one loop that keeps the node's object true, and tasks beside it that can fail without delaying it.

mod cluster_view;
mod config_cache;
mod draft;
mod events;
mod file_events;
pub(crate) mod handover;
mod main_loop;
mod meter;
mod metrics;
mod observer;
mod publisher;
mod reading;
mod rivalry;
pub(crate) mod routes;
mod schedule;
mod state;
pub(crate) mod status_file;
mod store;
pub(crate) mod tasks;
mod trouble;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};

pub(crate) use cluster_view::ClusterView;
pub(crate) use events::warn_on_node;
use main_loop::{MainLoop, Round};
pub(crate) use meter::Meter;
pub(crate) use metrics::{Step, Tally};
pub(crate) use reading::Reading;
use routes::Audience;
pub(crate) use schedule::Wake;
pub(crate) use state::Shared;
pub(crate) use trouble::Area;

use crate::decide::{eviction, nrt};
use crate::model::cluster::OwnerReference;
use crate::model::nrt::Nrt;
use crate::serve;
use crate::sources::cluster::Api;
use crate::sources::host::cgroup::Roots;
use crate::sources::kubelet::{ConfigLocator, KubeletPaths};

pub(crate) const DEFAULT_POLL: Duration = Duration::from_secs(15);

/// How long a one-shot run waits for a starting kubelet.
const ONE_SHOT_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub node_name: String,
    pub roots: Roots,
    pub kubelet: KubeletPaths,
    pub config_locator: ConfigLocator,
    pub object: nrt::Options,
    pub publish: bool,
    pub one_shot: bool,
    pub owner: Owner,
    pub timing_annotations: bool,
    pub poll_interval: Duration,
    pub event_after: Duration,
    /// Touching this file is a signal.
    pub notify_file: Option<PathBuf>,
    pub status_file: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub detail_listen: Option<SocketAddr>,
    pub eviction: eviction::Settings,
}

/// What the object is deleted with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Nobody,
    Node,
    Other(OwnerReference),
}

/// Runs until SIGTERM or SIGINT, or for one publication. With publishing off, each new object goes to `show` instead.
///
/// `extend` runs first. It may change the settings, and start tasks of its own.
pub(crate) async fn run(
    mut settings: Settings,
    api: Option<Api>,
    extend: impl AsyncFnOnce(&mut Settings, Option<&Api>, &Arc<Shared>) -> anyhow::Result<()>,
    show: impl Fn(&Nrt) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let termination = serve::termination()?;
    let shared = Arc::new(Shared::new(settings.poll_interval));
    let cluster = api.map(|api| ClusterView::follow(api, &settings.node_name));
    let eviction = cluster.as_ref().filter(|_| settings.eviction.is_on()).map(|cluster| {
        tasks::eviction::Task::start(&settings.eviction, &settings.roots, &settings.node_name, cluster, &shared)
    });
    let eviction = eviction.transpose()?;
    let work = async {
        extend(&mut settings, cluster.as_ref().map(|cluster| &cluster.api), &shared).await?;
        if settings.one_shot {
            return run_once(&settings, cluster, shared, show).await;
        }
        start_side_tasks(&settings, cluster.as_ref(), &shared).await?;
        run_for_ever(&settings, cluster, shared, show).await
    };
    // The object stays behind: it is true until the next pod comes or goes, and the next agent takes it over.
    tokio::select! {
        outcome = work => return outcome,
        () = termination => {}
    }
    tracing::info!("stopping");
    if let Some(eviction) = eviction {
        eviction.stop().await;
    }
    Ok(())
}

async fn start_side_tasks(
    settings: &Settings,
    cluster: Option<&ClusterView>,
    shared: &Arc<Shared>,
) -> anyhow::Result<()> {
    let meter = Arc::new(Meter::new(settings.roots.clone()));
    if let Some(address) = settings.listen {
        let listener = serve::bind(address).await.with_context(|| format!("--listen: cannot listen on {address}"))?;
        tracing::info!(address = %listener.local_addr()?, "serving metrics and probes");
        tokio::spawn(routes::serve(listener, None, Audience::Anyone, shared.clone(), meter.clone()));
    }
    if let Some(address) = settings.detail_listen {
        match serve::bind(address).await {
            Ok(listener) => {
                drop(tokio::spawn(routes::serve(listener, None, Audience::Loopback, shared.clone(), meter)))
            }
            Err(error) => tracing::warn!(
                "--detail-listen: cannot listen on {address}, so `top NODE` cannot reach this agent: {error}"
            ),
        }
    }
    if let Some(path) = &settings.status_file {
        tokio::spawn(status_file::keep_current(path.clone(), shared.clone()));
    }
    if let Some(cluster) = cluster.filter(|_| settings.publish) {
        let (api, node_name) = (cluster.api.clone(), settings.node_name.clone());
        tokio::spawn(events::announce_lasting_trouble(api, node_name, settings.event_after, shared.clone()));
    }
    Ok(())
}

async fn run_for_ever(
    settings: &Settings,
    cluster: Option<ClusterView>,
    shared: Arc<Shared>,
    show: impl Fn(&Nrt) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut main_loop = MainLoop::start(settings, cluster, shared).await;
    let mut shown = None;
    loop {
        if let Round::Done(reading) = main_loop.next_round().await
            && !settings.publish
            && shown.as_ref() != Some(&reading.rendered.object)
        {
            show(shown.insert(reading.rendered.object.clone()))?;
        }
    }
}

async fn run_once(
    settings: &Settings,
    cluster: Option<ClusterView>,
    shared: Arc<Shared>,
    show: impl Fn(&Nrt) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut main_loop = MainLoop::start(settings, cluster, shared.clone()).await;
    let started = tokio::time::Instant::now();
    let reading = loop {
        match main_loop.next_round().await {
            Round::Done(reading) => break reading,
            Round::Failed(error) => return Err(error),
            Round::Unsettled if started.elapsed() < ONE_SHOT_PATIENCE => {}
            Round::Unsettled => {
                let why =
                    shared.troubles.staleness().map_or("the object kept changing under us".into(), |(_, why)| why);
                return Err(anyhow!("gave up after {ONE_SHOT_PATIENCE:?}: {why}"));
            }
        }
    };
    if let Some(path) = &settings.status_file {
        status_file::write(path, &reading).await?;
    }
    if settings.publish { Ok(()) } else { show(&reading.rendered.object) }
}
