//! What the watches, the verbs and the waker share.

use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};

use tokio::sync::{Semaphore, watch};

use super::metrics::Metrics;
use crate::decide::fleet::{Fleet, Scoring, Sieve};
use crate::sources::cluster::Api;

/// Each takes a connection to the API server.
const MOST_BINDINGS_AT_ONCE: usize = 32;

/// How to choose among the nodes that would admit a pod.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub scoring: Scoring,
    /// `None` passes them all.
    pub enough_nodes: Option<NonZeroUsize>,
}

pub(super) struct Shared {
    pub api: Api,
    pub tuning: Tuning,
    pub metrics: Metrics,
    pub binding_permits: Semaphore,
    state: Mutex<State>,
    changes: watch::Sender<()>,
}

pub(super) struct State {
    pub fleet: Fleet,
    pub sieve: Sieve,
    pub pods: Result<(), Blind>,
    pub objects: Result<(), Blind>,
}

/// A watch is down, so the fleet may be behind. The words are stable, since they reach a pod's status; the log has the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the extender is not following the {}; see its log", self.what())]
pub(super) enum Blind {
    Pods,
    Objects,
}

impl Blind {
    pub fn what(self) -> &'static str {
        match self {
            Self::Pods => "pods",
            Self::Objects => "NodeResourceTopology objects",
        }
    }
}

impl State {
    pub fn current(&self) -> Option<(&Fleet, &Sieve)> {
        self.sight().is_ok().then_some((&self.fleet, &self.sieve))
    }

    pub fn sight(&self) -> Result<(), Blind> {
        self.pods.and(self.objects)
    }
}

impl Shared {
    pub fn new(api: Api, fleet: Fleet, tuning: Tuning) -> Self {
        let (pods, objects) = (Err(Blind::Pods), Err(Blind::Objects));
        Self {
            api,
            tuning,
            metrics: Metrics::default(),
            binding_permits: Semaphore::new(MOST_BINDINGS_AT_ONCE),
            state: Mutex::new(State { fleet, sieve: Sieve::default(), pods, objects }),
            changes: watch::Sender::new(()),
        }
    }

    /// Tells those who wait if the work changed anything.
    pub fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let before = (state.fleet.version(), state.pods, state.objects);
        let result = work(&mut state);
        if before != (state.fleet.version(), state.pods, state.objects) {
            self.changes.send_replace(());
        }
        result
    }

    /// Tries now, and again after each change.
    pub async fn until<T>(&self, mut attempt: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut changes = self.changes.subscribe();
        loop {
            if let Some(result) = self.with(&mut attempt) {
                return result;
            }
            // The sender is ours, so it is still there.
            let _ = changes.changed().await;
        }
    }
}
