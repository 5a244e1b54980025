//! What the main loop shares with the tasks beside it. They read it, and can never hold the loop up.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::metrics::Metrics;
use super::reading::Reading;
use super::trouble::{Area, Troubles};
use crate::model::nrt::Nrt;

/// More than a round can take when both the kubelet and the API server time out.
const LONGEST_ROUND: Duration = Duration::from_secs(120);
/// How far past its poll a scan may be before the object counts as stale.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) struct State {
    /// The last good reading.
    pub reading: Option<Arc<Reading>>,
    /// When the node last read as that.
    pub read_at: Option<Instant>,
    /// The object as the API server has it, as far as we know.
    pub stored: Option<Arc<Nrt>>,
    /// Whether a reading has been published, or has needed no publishing, since the start.
    pub has_published: bool,
    /// When the main loop last finished a round, well or badly.
    pub round_ended_at: Instant,
}

pub(crate) struct Shared {
    /// Updated after every round.
    pub state: watch::Sender<State>,
    /// A signal from a task.
    pub read_again: Notify,
    /// The same, and the kubelet is asked what it offers too.
    pub read_everything_again: Notify,
    pub troubles: Troubles,
    pub metrics: Metrics,
    poll: Duration,
}

impl Shared {
    pub(super) fn new(poll: Duration) -> Self {
        let state =
            State { reading: None, read_at: None, stored: None, has_published: false, round_ended_at: Instant::now() };
        Self {
            state: watch::Sender::new(state),
            read_again: Notify::new(),
            read_everything_again: Notify::new(),
            troubles: Troubles::default(),
            metrics: Metrics::default(),
            poll,
        }
    }

    /// Fails while the published object may be stale. The reason names no pod, since anyone can ask.
    pub(crate) fn readiness(&self) -> Result<(), &'static str> {
        let state = self.state.borrow();
        match self.troubles.staleness() {
            Some((Area::Scan, _)) => Err("the node cannot be read; see the log"),
            Some((Area::ApiServer, _)) => Err("the API server cannot be watched; see the log"),
            Some(_) => Err("the object cannot be published; see the log"),
            None if !state.has_published => Err("nothing has been published yet"),
            None if state.read_at.is_none_or(|at| at.elapsed() > self.poll + GRACE) => {
                Err("the last good scan is too old")
            }
            None => Ok(()),
        }
    }

    /// Fails only when the loop itself is stuck. A restart cures no fault of the kubelet's or the API server's.
    pub(crate) fn health(&self) -> Result<(), &'static str> {
        if self.state.borrow().round_ended_at.elapsed() > self.poll + LONGEST_ROUND {
            Err("the main loop is stuck")
        } else {
            Ok(())
        }
    }
}
