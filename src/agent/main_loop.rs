//! The one loop: wait for a signal, read everything again, and write if the result differs.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::cluster_view::ClusterView;
use super::file_events::{FileEvent, FileEvents};
use super::observer::{Observer, SECOND_LOOK};
use super::publisher::{Outcome, PublishError, Publisher};
use super::reading::Reading;
use super::schedule::{Schedule, Wake};
use super::settings::Settings;
use super::state::Shared;
use super::task::{Context, Step, Tasks};
use super::trouble::Area;
use crate::base::text;
use crate::decide::ledger::Discrepancy;
use crate::model::nrt::names;
use crate::sources::cluster::Backoff;
use crate::sources::error::{Cause, KubeletError};
use crate::sources::node::reader::Depth;

/// The poll while one of the signals is missing.
const BLIND_POLL: Duration = Duration::from_secs(1);

/// The kubelet saves one change in several files. Reading at the first would mean reading again for each of the others.
const FILES_SETTLE: Duration = Duration::from_millis(2);

/// How a round ended.
#[derive(Debug)]
pub(super) enum Round {
    /// The reading is published, or publishing is off.
    Done(Arc<Reading>),
    /// A passing state; another round is on its way.
    Unsettled,
    Failed(anyhow::Error),
}

pub(super) struct MainLoop {
    shared: Arc<Shared>,
    observer: Observer,
    cluster: Option<ClusterView>,
    publisher: Option<Publisher>,
    files: FileEvents,
    sees_files: bool,
    tasks: Tasks,
    schedule: Schedule,
    poll: Duration,
    scan_backoff: Backoff,
    /// The first signal since the stored object was last known to be true.
    signalled_at: Option<Instant>,
}

impl MainLoop {
    pub(super) async fn start(settings: &Settings, context: &Context, tasks: Tasks) -> Self {
        let (mut cluster, shared) = (context.cluster.clone(), context.shared.clone());
        let started = Instant::now();
        let mut publisher =
            cluster.as_ref().filter(|_| settings.publish).map(|cluster| Publisher::new(cluster, settings));
        if let Some(cluster) = &mut cluster {
            cluster.first_answers().await;
        }
        if let Some(publisher) = &mut publisher {
            publisher.store.first_answer().await;
        }
        Self {
            observer: Observer::new(settings),
            cluster,
            publisher,
            files: FileEvents::new(settings.kubelet.clone(), settings.notify_file.clone()),
            sees_files: false,
            tasks,
            schedule: Schedule::new(started),
            poll: settings.poll_interval,
            scan_backoff: Backoff::new(Duration::from_millis(40), Duration::from_secs(1)),
            signalled_at: Some(started),
            shared,
        }
    }

    pub(super) async fn next_round(&mut self) -> Round {
        self.wait().await;
        let wake = self.schedule.wake(Instant::now(), self.poll(), self.signalled_at.is_some());
        let round = self.round(wake).await;
        self.shared.state.send_modify(|state| {
            state.round_ended_at = Instant::now();
            state.stored = self.publisher.as_ref().and_then(|publisher| publisher.store.stored().cloned());
            state.has_published |= matches!(round, Round::Done(_));
        });
        round
    }

    fn poll(&self) -> Duration {
        if self.sees_files && self.sees_pods_live() { self.poll } else { self.poll.min(BLIND_POLL) }
    }

    fn sees_pods_live(&self) -> bool {
        self.cluster.as_ref().is_some_and(ClusterView::sees_pods_live)
    }

    /// Takes in signals until a reading is due.
    async fn wait(&mut self) {
        loop {
            let follow_ups = self.observer.follow_ups(self.schedule.last_signal(), self.sees_pods_live());
            let repeat = self.observer.awaits_a_silent_change().then_some(BLIND_POLL);
            let due = self.schedule.due(self.poll(), follow_ups, repeat);
            let mut delay = Duration::ZERO;
            let depth = tokio::select! {
                biased;
                // The timer wheel would round an overdue reading up to its next millisecond.
                () = async { if due > Instant::now() { sleep_until(due).await } } => return,
                event = self.files.next() => {
                    if event == FileEvent::Socket {
                        self.observer.socket_was_replaced();
                        self.scan_backoff.reset();
                    }
                    delay = FILES_SETTLE;
                    if event <= FileEvent::State { Depth::Pods } else { Depth::Everything }
                }
                depth = when_some(self.cluster.as_mut().map(ClusterView::changed)) => {
                    if depth == Depth::Pods && self.take_pods_without_reading().is_some() {
                        continue;
                    }
                    depth
                }
                () = when_some(self.publisher.as_mut().map(|publisher| publisher.store.changed())) => Depth::Pods,
                () = self.shared.read_again.notified() => Depth::Pods,
                () = self.shared.read_everything_again.notified() => Depth::Everything,
            };
            let now = Instant::now();
            self.schedule.signal(now + delay, depth);
            self.signalled_at.get_or_insert(now);
        }
    }

    /// Most news of a pod trails the kubelet's own, or comes before there is anything to see.
    fn take_pods_without_reading(&mut self) -> Option<()> {
        let is_calm = self.sees_files && self.signalled_at.is_none() && self.shared.troubles.staleness().is_none();
        let cluster = self.cluster.as_mut().filter(|cluster| is_calm && cluster.sees_pods_live())?;
        let reading = self.observer.take_pods(cluster.pods()?)?;
        self.shared.state.send_modify(|state| state.reading = Some(reading));
        Some(())
    }

    async fn round(&mut self, wake: Wake) -> Round {
        let troubles = &self.shared.troubles;
        let sees_node_live = self.cluster.as_ref().is_some_and(|cluster| cluster.node.borrow().is_live());
        let depth = match self.schedule.begin(Instant::now(), self.poll()) {
            Depth::Machine if !sees_node_live => Depth::Everything,
            depth => depth,
        };
        if depth > Depth::Pods {
            let watched = self.files.renew();
            self.sees_files = matches!(watched, Ok(true));
            troubles.lose("inotify", watched.err());
        }
        if let Some(cluster) = &self.cluster {
            cluster.report(self.publisher.as_ref().and_then(|publisher| publisher.store.outage()), troubles);
        }
        if let Some(publisher) = &mut self.publisher {
            publisher.prepare(troubles).await;
        }
        let started = Instant::now();
        let observed = self.observer.observe(depth, self.cluster.as_mut(), troubles).await;
        self.shared.metrics.count_scan(started.elapsed());
        self.tasks.note(Step::Scanned(observed.as_ref().err()), wake, started.elapsed());
        match observed {
            Err(error) => self.scan_failed(error),
            Ok(None) => self.again(Instant::now() + SECOND_LOOK),
            Ok(Some(reading)) => {
                self.scan_succeeded(&reading);
                self.publish(reading, started, wake).await
            }
        }
    }

    fn again(&mut self, at: Instant) -> Round {
        self.schedule.ask(at, Depth::Pods);
        Round::Unsettled
    }

    fn scan_failed(&mut self, error: crate::Error) -> Round {
        let (cause, will_pass) = match error.cause() {
            Cause::NotReady(_) => ("kubelet_starting", true),
            Cause::Kubelet(KubeletError::RateLimited) => ("kubelet_rate_limit", true),
            Cause::Kubelet(_) | Cause::Other(_) => ("kubelet", false),
            Cause::Input(_) | Cause::DamagedCheckpoint(_) => ("files", false),
        };
        self.shared.metrics.count_error(cause);
        self.shared.troubles.set(Area::Scan, Some(&error));
        self.schedule.ask(Instant::now() + self.scan_backoff.next(), Depth::Everything);
        if will_pass { Round::Unsettled } else { Round::Failed(error.into()) }
    }

    fn scan_succeeded(&mut self, reading: &Arc<Reading>) {
        self.scan_backoff.reset();
        self.shared.troubles.set(Area::Scan, None::<&str>);
        let is_damage = |finding: &&Discrepancy| matches!(finding, Discrepancy::DamagedCheckpoint(_));
        let damage = text::join(reading.ledger.findings.iter().filter(is_damage).map(Discrepancy::with_fix), ". ");
        self.shared.troubles.set(Area::Checkpoint, Some(damage).filter(|damage| !damage.is_empty()));
        // The cluster view says why the pods are unknown, and that finding's advice would mislead.
        let is_told =
            |finding: &Discrepancy| is_damage(&finding) || self.cluster.is_some() && *finding == Discrepancy::NoApiPods;
        self.shared
            .troubles
            .note_findings(reading.ledger.findings.iter().filter(|each| !is_told(each)).cloned().collect());
        if let Some(at) = self.observer.config_reload_at() {
            self.schedule.ask(at, Depth::Pods);
        }
        // The tasks beside the loop are woken only when the round is over.
        self.shared.state.send_if_modified(|state| {
            (state.reading, state.read_at) = (Some(reading.clone()), Some(Instant::now()));
            false
        });
    }

    async fn publish(&mut self, reading: Arc<Reading>, read_at: Instant, wake: Wake) -> Round {
        let Some((publisher, cluster)) = self.publisher.as_mut().zip(self.cluster.as_ref()) else {
            self.signalled_at = None;
            return Round::Done(reading);
        };
        let stored = publisher.store.stored().map(Arc::as_ref);
        let extra = self.tasks.zone_attributes(stored);
        let (is_new, started) = (stored.is_none(), Instant::now());
        let outcome = publisher.publish(&reading, extra, cluster, wake).await;
        let Shared { metrics, troubles, .. } = &*self.shared;
        troubles.set(Area::Publish, outcome.as_ref().err());
        match outcome {
            Ok(Outcome::Unchanged) => {}
            Ok(Outcome::Written { is_repair }) => {
                if is_repair {
                    metrics.count_error("overwritten");
                    troubles.lose("own version", Some("someone else changed this node's object, so it was written again. If this keeps happening, stop any other exporter on this node"));
                }
                let delay = self.signalled_at.unwrap_or(read_at).elapsed();
                metrics.count_write(delay);
                self.tasks.note(Step::Wrote { is_new }, wake, started.elapsed());
                tracing::info!(
                    fingerprint = reading.rendered.object.attribute(names::FINGERPRINT),
                    ?delay,
                    "published"
                );
            }
            Ok(Outcome::Yielded(until)) => {
                troubles.lose("sole writer", Some("another agent publishes different figures for this node; taking turns slowly. Outside a rolling update, remove one"));
                self.schedule.ask(until, Depth::Pods);
            }
            Ok(Outcome::Conflict) => {
                metrics.count_error("conflict");
                return self.again(Instant::now());
            }
            Err(error) => {
                let (cause, retry_at) = match error {
                    PublishError::Contested(until) => ("contested", Some(until)),
                    _ => ("api_server", publisher.retry_at()),
                };
                metrics.count_error(cause);
                self.tasks.note(Step::WriteFailed, wake, started.elapsed());
                retry_at.into_iter().for_each(|at| self.schedule.ask(at, Depth::Pods));
                return Round::Failed(error.into());
            }
        }
        self.signalled_at = None;
        Round::Done(reading)
    }
}

async fn when_some<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
