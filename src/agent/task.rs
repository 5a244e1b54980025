//! What work beside the main loop is given, and what it can offer.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;

use super::cluster_view::ClusterView;
use super::desired::ZoneAttributes;
use super::schedule::Wake;
use super::state::Shared;
use crate::model::nrt::Nrt;
use crate::serve::Reply;
use crate::sources::host::cgroup::Roots;

/// Only `run` and `stop` may wait. The loop and the routes call the others, and must not be held up.
#[async_trait]
pub(crate) trait Task: Send + Sync {
    /// Does the work. An error ends the agent, so a fault that can pass goes to the context's troubles instead.
    async fn run(&self, _: &Context) -> anyhow::Result<()> {
        Ok(())
    }

    /// Hears of each step of the loop, and how long it took.
    fn note(&self, _: Step<'_>, _: Wake, _: Duration) {}

    /// Adds its metrics to a scrape, under their whole names.
    fn register(&self, _: &mut Registry, _: Audience) {}

    /// Answers a loopback route of its own.
    fn detail(&self, _path: &str) -> Option<Reply> {
        None
    }

    /// What it wants on each zone, given the object as it is stored. `Shared::read_again` gets a change published.
    fn zone_attributes(&self, _: Option<&Nrt>) -> ZoneAttributes {
        ZoneAttributes::new()
    }

    /// Called at SIGTERM, while `run` goes on. That is dropped once every task has returned from this.
    async fn stop(&self) {}
}

#[derive(Clone)]
pub(crate) struct Context {
    pub node_name: String,
    pub roots: Roots,
    /// The readings, the stored object and the troubles.
    pub shared: Arc<Shared>,
    /// The API server, and each change to this node's pods and its Node. Only an agent that does not publish can lack it.
    pub cluster: Option<ClusterView>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Step<'a> {
    /// With the error, if it failed.
    Scanned(Option<&'a crate::Error>),
    Wrote {
        is_new: bool,
    },
    WriteFailed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    /// Whoever reaches the pod's IP. No pod may be named.
    Anyone,
    Loopback,
}

#[derive(Clone, Default)]
pub(crate) struct Tasks(Vec<Arc<dyn Task>>);

impl Tasks {
    pub(crate) fn add(&mut self, task: Option<impl Task + 'static>) {
        self.0.extend(task.map(|task| Arc::new(task) as _));
    }

    pub(super) fn note(&self, step: Step<'_>, wake: Wake, took: Duration) {
        self.0.iter().for_each(|task| task.note(step, wake, took));
    }

    pub(super) fn register(&self, registry: &mut Registry, audience: Audience) {
        self.0.iter().for_each(|task| task.register(registry, audience));
    }

    pub(super) fn detail(&self, path: &str) -> Option<Reply> {
        self.0.iter().find_map(|task| task.detail(path))
    }

    pub(super) fn zone_attributes(&self, stored: Option<&Nrt>) -> ZoneAttributes {
        self.0.iter().flat_map(|task| task.zone_attributes(stored)).collect()
    }

    pub(super) fn start(&self, context: &Context) -> Running {
        let run = |(task, context): (Arc<dyn Task>, Context)| async move { task.run(&context).await };
        Running { tasks: self.clone(), runs: self.0.iter().map(|task| run((task.clone(), context.clone()))).collect() }
    }
}

pub(super) struct Running {
    tasks: Tasks,
    runs: JoinSet<anyhow::Result<()>>,
}

impl Running {
    /// Returns only if a task fails.
    pub(super) async fn watch(&mut self) -> anyhow::Result<()> {
        while let Some(outcome) = self.runs.join_next().await {
            outcome??;
        }
        std::future::pending().await
    }

    pub(super) async fn stop(mut self) {
        join_all(self.tasks.0.iter().map(|task| task.stop())).await;
        self.runs.shutdown().await;
    }
}
