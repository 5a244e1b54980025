//! The agent: one loop that keeps the node's object true, and tasks beside it that can fail without delaying it.

mod cluster_view;
mod config_cache;
mod desired;
mod file_events;
pub(crate) mod handover;
mod main_loop;
mod meter;
mod metrics;
mod observer;
mod publisher;
mod reading;
mod routes;
mod schedule;
mod scrape;
mod settings;
mod state;
mod store;
mod task;
pub(crate) mod tasks;
mod trouble;
mod write_conflicts;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;

use self::cluster_view::ClusterView;
use self::main_loop::{MainLoop, Round};
use self::reading::Reading;
use self::state::Shared;
use self::task::Context;
use crate::model::nrt::Nrt;
use crate::serve;
use crate::sources::cluster::Api;

pub(crate) use settings::{Owner, Settings};
pub(crate) use task::Tasks;

/// How long a one-shot run waits for a starting kubelet.
const ONE_SHOT_PATIENCE: Duration = Duration::from_secs(30);

/// Runs until SIGTERM or SIGINT. With publishing off, each new object goes to `show` instead.
pub(crate) async fn run(
    settings: &Settings,
    api: Option<Api>,
    tasks: Tasks,
    show: fn(&Nrt) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (termination, context) = (serve::termination()?, context(settings, api)?);
    routes::listen(settings, &context.shared, &tasks).await?;
    let mut running = tasks.start(&context);
    // The object stays behind: it is true until the next pod comes or goes, and the next agent takes it over.
    tokio::select! {
        outcome = keep_true(settings, &context, tasks, show) => outcome?,
        outcome = running.watch() => outcome?,
        () = termination => tracing::info!("stopping"),
    }
    running.stop().await;
    Ok(())
}

/// Publishes one reading and returns it, or `None` at SIGTERM or SIGINT.
pub(crate) async fn run_once(settings: &Settings, api: Option<Api>) -> anyhow::Result<Option<Arc<Reading>>> {
    let (termination, context) = (serve::termination()?, context(settings, api)?);
    tokio::select! {
        reading = first_reading(settings, &context) => reading.map(Some),
        () = termination => Ok(None),
    }
}

fn context(settings: &Settings, api: Option<Api>) -> anyhow::Result<Context> {
    let ping_after = settings.poll_interval.saturating_mul(2).clamp(Duration::from_secs(1), Duration::from_secs(30));
    let api = api.map(|api| api.pinging(ping_after)).transpose()?;
    Ok(Context {
        node_name: settings.node_name.clone(),
        roots: settings.roots.clone(),
        shared: Arc::new(Shared::new(settings.poll_interval)),
        cluster: api.map(|api| ClusterView::follow(api, &settings.node_name)),
    })
}

async fn keep_true(
    settings: &Settings,
    context: &Context,
    tasks: Tasks,
    show: fn(&Nrt) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut main_loop = MainLoop::start(settings, context, tasks).await;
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

async fn first_reading(settings: &Settings, context: &Context) -> anyhow::Result<Arc<Reading>> {
    let mut main_loop = MainLoop::start(settings, context, Tasks::default()).await;
    let started = Instant::now();
    while started.elapsed() < ONE_SHOT_PATIENCE {
        match main_loop.next_round().await {
            Round::Done(reading) => return Ok(reading),
            Round::Failed(error) => return Err(error),
            Round::Unsettled => {}
        }
    }
    let why = context.shared.troubles.staleness().map_or("the object kept changing under us".into(), |(_, why)| why);
    bail!("gave up after {ONE_SHOT_PATIENCE:?}: {why}")
}
