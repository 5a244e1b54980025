//! Records each pod that the kubelet rejects: an Event with the figures of that moment, a count, and the snapshot.

mod announcer;
mod history;
mod moments;
mod quota;
mod turn;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use http::StatusCode;
use prometheus_client::registry::Registry;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use self::announcer::{Announcer, News, Notice};
use self::history::History;
use self::moments::{Found, Moments};
use self::turn::Turn;
use crate::agent::cluster_view::ClusterView;
use crate::agent::state::Shared;
use crate::agent::task::{Audience, Context, Task};
use crate::agent::trouble::Area;
use crate::decide::rejection::Account;
use crate::model::cluster::{Phase, Pod};
use crate::model::kubelet::PodName;
use crate::serve::{Reply, reply};
use crate::sources::cluster::Mirror;
use crate::sources::node::REJECTIONS_ROUTE;

/// Lets the loop catch up with the kubelet, and gathers a storm into batches.
const SETTLING: Duration = Duration::from_millis(100);
/// How long to wait for the whole reading that precedes a verdict other than "explained".
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Rejections {
    /// That of the kubelet's socket, which every agent of the node has.
    folder: PathBuf,
    announcer: Announcer,
    history: Mutex<History>,
}

#[async_trait]
impl Task for Rejections {
    async fn run(&self, context: &Context) -> anyhow::Result<()> {
        let Some(cluster) = &context.cluster else { return Ok(()) };
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::join!(
            self.watch(cluster.clone(), &context.shared, sender),
            self.announcer.run(&cluster.api, context, Turn::on(&self.folder), receiver)
        );
        Ok(())
    }

    fn register(&self, registry: &mut Registry, _: Audience) {
        self.announcer.register(registry);
    }

    fn detail(&self, path: &str) -> Option<Reply> {
        let (namespace, name) = path.strip_prefix(REJECTIONS_ROUTE)?.split_once('/')?;
        let history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        Some(match history.of(&PodName { namespace: namespace.into(), name: name.into() }) {
            Some(moment) => reply::json(moment),
            None => reply::text(StatusCode::NOT_FOUND, "it keeps only the latest rejections that it saw happen"),
        })
    }
}

impl Rejections {
    pub(crate) fn beside(socket: &Path) -> Self {
        let folder = socket.parent().unwrap_or(socket).to_owned();
        Self { folder, announcer: Announcer::default(), history: Mutex::default() }
    }

    async fn watch(&self, mut cluster: ClusterView, shared: &Shared, news: mpsc::UnboundedSender<News>) {
        let mut state = shared.state.subscribe();
        let (mut cases, mut moments) = (Cases::default(), Moments::default());
        loop {
            let now = Instant::now();
            let (reading, read_at) = {
                let state = state.borrow_and_update();
                (state.reading.clone(), state.read_at)
            };
            let is_blind = matches!(shared.troubles.staleness(), Some((Area::Scan, _))) || !cluster.sees_pods_live();
            moments.note(reading.filter(|_| !is_blind), now);
            if cluster.pods.has_changed().unwrap_or(false) || !cases.has_begun {
                let earlier = cases.note(&cluster.pods.borrow_and_update(), now);
                // The receiver lives as long as we do.
                earlier.into_iter().for_each(|pods| _ = news.send(News::BeforeOurStart(pods)));
            }
            for mut case in std::mem::take(&mut cases.open) {
                let is_read_anew = case.asked_at.is_some_and(|asked_at| read_at > Some(asked_at));
                if now < case.due && !is_read_anew {
                    cases.open.push(case);
                    continue;
                }
                let later = cluster.pods.borrow().newer_than(&case.pod.metadata.uid).cloned().collect();
                let found = moments.account(&case.pod, case.arrived_at, &cases.rejected, &later);
                if case.asked_at.is_none() && !found.is_current {
                    // A device plugin that goes away gives no signal, so the kubelet is asked for everything.
                    shared.read_everything_again.notify_one();
                    (case.asked_at, case.due) = (Some(now), now + PATIENCE);
                    cases.open.push(case);
                    continue;
                }
                let is_sure = is_read_anew || !matches!(found.account, Account::Mispredicted);
                let Found { account, moment, .. } = if is_sure { found } else { Found::NOTHING };
                if let Some(moment) = moment {
                    self.history.lock().unwrap_or_else(PoisonError::into_inner).add(moment);
                }
                _ = news.send(News::Rejected(Notice::new(case.pod, &account)));
                tokio::task::yield_now().await;
            }
            moments.forget(cases.oldest_arrival(), now);
            let due = cases.open.iter().map(|case| case.due).min();
            let mut pods = cluster.pods.clone();
            tokio::select! {
                Ok(()) = pods.changed() => {}
                Ok(()) = state.changed() => {}
                () = sleep_until(due.unwrap_or(now)), if due.is_some() => {}
                else => return,
            }
        }
    }
}

/// What has become of the node's pods.
#[derive(Default)]
struct Cases {
    has_begun: bool,
    /// By UID, when we first saw each pod that the kubelet has yet to judge.
    awaited: BTreeMap<String, Instant>,
    /// The UIDs of the rejected pods that are still to be seen.
    rejected: BTreeSet<String>,
    open: Vec<Case>,
}

/// A rejection that has yet to be accounted for.
struct Case {
    pod: Arc<Pod>,
    arrived_at: Instant,
    asked_at: Option<Instant>,
    due: Instant,
}

impl Cases {
    /// The first list opens no case. Its rejected pods are returned instead.
    fn note(&mut self, mirror: &Mirror<Pod>, now: Instant) -> Option<Vec<Arc<Pod>>> {
        let (was_awaited, was_rejected) = (std::mem::take(&mut self.awaited), std::mem::take(&mut self.rejected));
        let Some(pods) = mirror.objects() else {
            self.has_begun = false;
            self.rejected = was_rejected;
            return None;
        };
        let mut new = Vec::new();
        for pod in pods.chain(&mirror.departed) {
            let uid = &pod.metadata.uid;
            if pod.rejection().is_some() {
                new.extend((self.rejected.insert(uid.clone()) && !was_rejected.contains(uid)).then(|| pod.clone()));
            } else if pod.status.phase == Phase::Pending && pod.status.container_statuses.is_empty() {
                self.awaited.insert(uid.clone(), was_awaited.get(uid).copied().unwrap_or(now));
            }
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            return Some(new);
        }
        self.open.extend(new.into_iter().map(|pod| {
            let arrived_at = was_awaited.get(&pod.metadata.uid).copied().unwrap_or(now);
            Case { pod, arrived_at, asked_at: None, due: now + SETTLING }
        }));
        None
    }

    fn oldest_arrival(&self) -> Option<Instant> {
        self.awaited.values().copied().chain(self.open.iter().map(|case| case.arrived_at)).min()
    }
}
