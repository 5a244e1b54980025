//! Counts each rejection once, and tells of it in an Event.
//!
//! An Event is named after its pod's UID. That it exists already is all that an agent needs to know of the one before it.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::sync::mpsc::UnboundedReceiver;

use super::quota::Quota;
use crate::agent::task::Context;
use crate::decide::rejection::Account;
use crate::model::cluster::{MANAGERS_REASONS, Pod};
use crate::serve::{Labels, labels};
use crate::sources::cluster::{Api, ApiError, Backoff, Warning};

const EVENT_REASON: &str = "AdmissionRejected";
const LONGEST_MESSAGE: usize = 1000;
const ATTEMPTS: usize = 4;
/// The API server keeps Events for an hour, so only for a younger rejection does a missing one mean anything.
const EVENT_LIFE: SignedDuration = SignedDuration::from_mins(50);
/// Each costs a request. Of a larger storm from before our start, none is counted.
const MOST_CAUGHT_UP: usize = 128;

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

    pub(super) async fn run(&self, api: &Api, context: &Context, mut news: UnboundedReceiver<News>) {
        let mut quota = Quota::default();
        while let Some(news) = news.recv().await {
            let notices = match news {
                News::Rejected(notice) => vec![notice],
                News::BeforeOurStart(pods) => {
                    missed(api, &context.node_name, pods, &mut quota).await.unwrap_or_default()
                }
            };
            for notice in notices {
                let now = Timestamp::now();
                quota.forget_before(now);
                let is_told = quota.allows(&notice.pod, now);
                if is_told {
                    quota.spend(&notice.pod, now);
                }
                // Two agents overlap in a rolling update, and the one whose Event stands counts it.
                if !is_told || post(api, context, &notice).await {
                    self.count(&notice, is_told);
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

/// False if another agent has posted it.
async fn post(api: &Api, context: &Context, notice: &Notice) -> bool {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(2));
    for attempt in 0..ATTEMPTS {
        match notice.warning(&context.node_name).post_once(api).await {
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
async fn missed(api: &Api, host: &str, mut pods: Vec<Arc<Pod>>, quota: &mut Quota) -> Result<Vec<Notice>, ApiError> {
    let rejected_at = |pod: &Pod| pod.status.start_time.or(pod.metadata.creation_timestamp).unwrap_or_default();
    pods.retain(|pod| Timestamp::now().duration_since(rejected_at(pod)) < EVENT_LIFE);
    if pods.len() > MOST_CAUGHT_UP {
        return Ok(Vec::new());
    }
    pods.sort_by_key(|pod| rejected_at(pod));
    let mut untold = Vec::new();
    for notice in pods.into_iter().map(|pod| Notice::new(pod, &Account::Unexplained)) {
        if notice.warning(host).was_posted_once(api).await? {
            quota.spend(&notice.pod, rejected_at(&notice.pod));
        } else {
            untold.push(notice);
        }
    }
    // The agent before us would have counted the others in silence.
    untold.retain(|notice| quota.allows(&notice.pod, rejected_at(&notice.pod)));
    Ok(untold)
}
