//! Counts each rejection once, and tells of it in an Event.
//!
//! An Event is named after its pod's UID, and one on the Node stands for the pods that a limit left without. That these
//! exist is all that an agent needs to know of the one before it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::sync::mpsc::UnboundedReceiver;

use super::quota::{Limit, Quota};
use super::turn::Turn;
use crate::agent::task::Context;
use crate::agent::tasks::events;
use crate::decide::rejection::Account;
use crate::model::cluster::{MANAGERS_REASONS, Metadata, Pod};
use crate::serve::{Labels, labels};
use crate::sources::cluster::{Api, ApiError, Backoff, Warning};

const EVENT_REASON: &str = "AdmissionRejected";
const LONGEST_MESSAGE: usize = 1000;
const ATTEMPTS: usize = 4;
/// The API server keeps Events for an hour, so only for a younger rejection does a missing one mean anything.
const EVENT_LIFE: SignedDuration = SignedDuration::from_mins(50);
/// Each costs a request. Of a larger storm from before our start, none is counted.
const MOST_CAUGHT_UP: usize = 128;
/// More than the limits that can be reached at once.
const MOST_MARKS: usize = 8;

pub(super) enum News {
    BeforeOurStart(Vec<Arc<Pod>>),
    Rejected(Notice),
}

pub(super) struct Notice {
    pod: Arc<Pod>,
    message: String,
    is_mispredicted: bool,
}

impl Notice {
    pub(super) fn new(pod: Arc<Pod>, account: &Account) -> Self {
        let why = match account {
            Account::Explained(cause) => cause.in_hindsight(),
            Account::Mispredicted => {
                "numawatch would have admitted this pod, and cannot say why the kubelet did not".into()
            }
            Account::Unexplained => format!("numawatch has no figures for it. {}", pod.status.message),
        };
        let message = format!("{}: {why}", pod.status.reason).chars().take(LONGEST_MESSAGE).collect();
        Self { pod, message, is_mispredicted: matches!(account, Account::Mispredicted) }
    }

    fn warning<'a>(&'a self, host: &'a str) -> Warning<'a> {
        Warning { kind: "Pod", about: &self.pod.metadata, host, reason: EVENT_REASON, message: &self.message }
    }
}

pub(super) struct Announcer {
    rejections: Family<Labels, Counter>,
    mispredictions: Counter,
}

impl Default for Announcer {
    /// The usual reasons start at zero, so that `increase()` sees the first rejection too.
    fn default() -> Self {
        let rejections = Family::<Labels, Counter>::default();
        MANAGERS_REASONS.into_iter().for_each(|reason| drop(rejections.get_or_create(&labels([("reason", reason)]))));
        Self { rejections, mispredictions: Counter::default() }
    }
}

impl Announcer {
    pub(super) fn register(&self, registry: &mut Registry) {
        let help = "Pods that the kubelet rejected, by its reason";
        registry.register("numawatch_admission_rejections", help, self.rejections.clone());
        let help = "Rejected pods that numawatch would have admitted";
        registry.register("numawatch_admission_mispredictions", help, self.mispredictions.clone());
    }

    pub(super) async fn run(&self, api: &Api, context: &Context, turn: Turn, mut news: UnboundedReceiver<News>) {
        let (host, node) = (&context.node_name, events::node(&context.node_name));
        let (mut quota, mut marks) = (Quota::default(), VecDeque::new());
        while let Some(news) = news.recv().await {
            let is_our_turn = turn.is_ours();
            let notices = match news {
                News::Rejected(notice) => vec![notice],
                News::BeforeOurStart(pods) => missed(api, &node, pods, &mut quota).await.unwrap_or_default(),
            };
            for notice in notices {
                let (pod, now) = (&notice.pod, Timestamp::now());
                quota.forget_before(now);
                let limit = quota.reached(pod, now);
                match limit.map(|limit| limit.key(host, pod, rejected_at(pod))) {
                    None => quota.spend(pod, now),
                    Some(key) if is_our_turn && !marks.contains(&key) => {
                        post(api, context, overflow(&node), &key).await;
                        marks.truncate(MOST_MARKS - 1);
                        marks.push_front(key);
                    }
                    Some(_) => {}
                }
                if is_our_turn && (limit.is_some() || post(api, context, notice.warning(host), &pod.metadata.uid).await)
                {
                    self.count(&notice, limit.is_none());
                }
            }
        }
    }

    fn count(&self, Notice { pod, message, is_mispredicted }: &Notice, is_told: bool) {
        self.rejections.get_or_create(&labels([("reason", &pod.status.reason)])).inc();
        self.mispredictions.inc_by(u64::from(*is_mispredicted));
        match (is_told, is_mispredicted) {
            (false, _) => {}
            (true, false) => tracing::info!("the kubelet rejected {}: {message}", pod.name()),
            (true, true) => tracing::warn!(
                "the kubelet rejected {0} with {1}, and numawatch would have admitted it. That is a bug in numawatch: \
                 please report it with the output of `numawatch capture --pod {0}`",
                pod.name(),
                pod.status.reason
            ),
        }
    }
}

fn overflow(node: &Metadata) -> Warning<'_> {
    let message = "More pods were rejected here than get an Event each. `numawatch doctor node` names their owners";
    Warning { kind: "Node", about: node, host: &node.name, reason: "ManyAdmissionsRejected", message }
}

fn rejected_at(pod: &Pod) -> Timestamp {
    pod.status.start_time.or(pod.metadata.creation_timestamp).unwrap_or_default()
}

/// False if another agent has posted it.
async fn post(api: &Api, context: &Context, warning: Warning<'_>, key: &str) -> bool {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(2));
    for attempt in 0..ATTEMPTS {
        match warning.post_once(api, key).await {
            Ok(()) => break,
            // A later attempt may meet our own Event, whose reply was lost.
            Err(error) if error.is_conflict() => return attempt > 0,
            Err(error) if error.is_forbidden() => {
                let loss = format!("a rejected pod gets no Event: {error}");
                context.shared.troubles.lose("rejection events", Some(loss));
                break;
            }
            Err(error) => {
                tracing::debug!("cannot post an Event: {error}");
                tokio::time::sleep(backoff.next()).await;
            }
        }
    }
    true
}

/// Those of these rejections that no agent has counted. Where that cannot be told, one is taken as counted.
async fn missed(
    api: &Api,
    node: &Metadata,
    mut pods: Vec<Arc<Pod>>,
    quota: &mut Quota,
) -> Result<Vec<Notice>, ApiError> {
    pods.retain(|pod| Timestamp::now().duration_since(rejected_at(pod)) < EVENT_LIFE);
    if pods.len() > MOST_CAUGHT_UP {
        return Ok(Vec::new());
    }
    pods.sort_by_key(|pod| rejected_at(pod));
    let (mut untold, mut marked) = (Vec::new(), BTreeMap::new());
    for notice in pods.into_iter().map(|pod| Notice::new(pod, &Account::Unexplained)) {
        let (pod, at) = (&notice.pod, rejected_at(&notice.pod));
        if notice.warning(&node.name).was_posted_once(api, &pod.metadata.uid).await? {
            quota.spend(pod, at);
            continue;
        }
        let keys = [Limit::Node, Limit::Owner].map(|limit| limit.key(&node.name, pod, at));
        for key in &keys {
            if !marked.contains_key(key) {
                marked.insert(key.clone(), overflow(node).was_posted_once(api, key).await?);
            }
        }
        untold.extend(keys.iter().all(|key| !marked[key]).then_some(notice));
    }
    Ok(untold)
}
