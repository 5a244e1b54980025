//! Makes readings that can be trusted: not from a starting kubelet, and not from the middle of a change.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::cluster_view::ClusterView;
use super::config_cache::ConfigCache;
use super::reading::Reading;
use super::schedule::FollowUps;
use super::settings::Settings;
use super::trouble::Troubles;
use crate::Error;
use crate::decide::ledger::{self, Holder, Ledger, Standing, Trust};
use crate::decide::nrt;
use crate::model::cluster::Pod;
use crate::model::snapshot::Snapshot;
use crate::sources::kubelet::KubeletClient;
use crate::sources::node::reader::{Depth, MachineSource, NodeReader, Setting};

/// How long after a doubtful reading to look again.
pub(super) const SECOND_LOOK: Duration = Duration::from_millis(20);
/// Under constant churn no two readings agree, and one must still go out.
const LONGEST_DOUBT: Duration = Duration::from_millis(100);
/// How long a pod that has just become doubtful is worth closer watching.
const EAGER_SPELL: Duration = Duration::from_secs(2);
/// How long after a pod came or went to watch for a listed pod with no object to go. A static pod with no mirror stays.
const PARTING_SPELL: Duration = Duration::from_secs(30);
/// One admission's file events all come within this time.
const ONE_CHANGE: Duration = Duration::from_millis(100);
/// How long a damaged checkpoint may be one that someone is still writing. Then we go on without it.
const DAMAGE_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Observer {
    reader: NodeReader<KubeletClient>,
    config: ConfigCache,
    options: nrt::Options,
    last_good: Option<Arc<Reading>>,
    connection: u64,
    /// When we connected to a kubelet that has not yet given a consistent reading, or last saw its managers down.
    unproven_since: Option<Instant>,
    damaged_since: Option<Instant>,
    flux: Flux,
    listed_changed_at: Option<Instant>,
}

impl Observer {
    pub(super) fn new(settings: &Settings) -> Self {
        let (paths, machine) = (settings.kubelet.clone(), MachineSource::Sysfs(settings.roots.sysfs.clone()));
        Self {
            reader: NodeReader::new(
                settings.node_name.clone(),
                machine,
                KubeletClient::new(&paths.socket),
                Some(paths.clone()),
            ),
            config: ConfigCache::new(settings.config_locator.clone(), paths),
            options: settings.object.clone(),
            last_good: None,
            connection: 0,
            unproven_since: None,
            damaged_since: None,
            flux: Flux::default(),
            listed_changed_at: None,
        }
    }

    pub(super) fn socket_was_replaced(&mut self) {
        self.reader.source.disconnect();
    }

    pub(super) fn config_reload_at(&self) -> Option<Instant> {
        self.config.reload_at()
    }

    /// None are needed if a change in `List` explains the signal, and the API server would tell us of any other.
    pub(super) fn follow_ups(&self, last_signal: Option<Instant>, sees_pods_live: bool) -> FollowUps {
        let is_explained = self.listed_changed_at.zip(last_signal).is_some_and(|(at, signal)| signal < at + ONE_CHANGE);
        if sees_pods_live && is_explained && self.last_good.as_ref().is_some_and(|reading| reading.is_confirmed()) {
            FollowUps::Needless
        } else if self.expects_change(Instant::now()) {
            FollowUps::Eager
        } else {
            FollowUps::Usual
        }
    }

    /// A starting kubelet lists some pods late, and a busy one drops a forced-out pod late. Neither gives a signal.
    pub(super) fn awaits_a_silent_change(&self) -> bool {
        let has_just_changed = || self.flux.changed_at.is_some_and(|at| at.elapsed() < PARTING_SPELL);
        self.last_good.as_ref().is_some_and(|reading| {
            reading.lacks_a_running_pod() || reading.lists_an_unknown_pod() && has_just_changed()
        })
    }

    /// The last reading with these newer pods, unless they give a reason to ask the kubelet again.
    pub(super) fn take_pods(&mut self, pods: Vec<Arc<Pod>>) -> Option<Arc<Reading>> {
        let last = self.last_good.as_mut().filter(|_| self.unproven_since.is_none())?;
        *last = Arc::new(last.confirmed_by(pods)?);
        Some(last.clone())
    }

    /// Whether a pod is known to be coming or going.
    fn expects_change(&self, now: Instant) -> bool {
        let is_moving = |holder: &Holder| {
            holder.standing == Standing::Admitting || holder.object.as_ref().is_some_and(|pod| pod.is_being_deleted())
        };
        self.flux.changed_at.is_some_and(|at| now < at + EAGER_SPELL)
            || self.last_good.iter().flat_map(|reading| &reading.ledger.holders).any(is_moving)
    }

    /// `None` asks for a second look. An unchanged node gives the same `Arc` as before.
    pub(super) async fn observe(
        &mut self,
        depth: Depth,
        mut cluster: Option<&mut ClusterView>,
        troubles: &Troubles,
    ) -> Result<Option<Arc<Reading>>, Error> {
        let pods = cluster.as_mut().and_then(|cluster| cluster.pods());
        let awaits_pods = pods.is_none() && cluster.as_ref().is_some_and(|cluster| cluster.outage().is_some());
        let depth = if self.unproven_since.is_some() { Depth::Everything } else { depth };
        let mut snapshot = self.read(depth, pods, cluster.as_deref(), troubles).await?;
        // What the reader remembered came from the kubelet before this one.
        if depth != Depth::Everything && self.unproven_since.is_some() {
            snapshot = self.read(Depth::Everything, snapshot.pods, cluster.as_deref(), troubles).await?;
        }
        // They came while we read, so nothing else would hold back a reading that they have not checked.
        if snapshot.pods.is_none() && cluster.is_some_and(|cluster| cluster.pods.borrow().is_known()) {
            return Ok(None);
        }

        let now = Instant::now();
        self.wait_out_damage(&snapshot, now)?;
        if self.last_good.as_ref().is_some_and(|last| last.snapshot.listed != snapshot.listed) {
            self.listed_changed_at = Some(now);
        }

        if let Some(last) = self.last_good.as_ref().filter(|_| self.unproven_since.is_none()) {
            let taken_at = std::mem::replace(&mut snapshot.taken_at, last.snapshot.taken_at);
            if snapshot == last.snapshot {
                self.flux.doubted_since = None;
                return Ok(Some(last.clone()));
            }
            snapshot.taken_at = taken_at;
        }

        if self.unproven_since.is_some() && ledger::managers_are_starting(&snapshot) {
            self.unproven_since = Some(now);
        }
        let ledger = Ledger::of(&snapshot);
        let last_good = self.last_good.as_ref().map(|reading| &reading.snapshot);
        let trust = self
            .unproven_since
            .map_or(Trust::Proven, |since| Trust::Unproven { connected_for: now - since, last_good });
        ledger::readiness(&snapshot, &ledger, trust)?;
        if self.flux.needs_second_look(&ledger, now) {
            return Ok(None);
        }
        // Only the API server's pods can show that the kubelet lists them all, so the proof waits for those.
        self.unproven_since.take_if(|_| !awaits_pods);
        self.last_good = Some(Arc::new(Reading::new(snapshot, ledger, &self.options)));
        Ok(self.last_good.clone())
    }

    /// A first reading does not wait, since it has no good object to keep.
    fn wait_out_damage(&mut self, snapshot: &Snapshot, now: Instant) -> Result<(), Error> {
        let damage = |snapshot: &Snapshot| snapshot.checkpoints.as_ref()?.damaged.values().next().cloned();
        let why = damage(snapshot);
        self.damaged_since = why.is_some().then(|| self.damaged_since.unwrap_or(now));
        let was_whole = self.last_good.as_ref().is_some_and(|last| damage(&last.snapshot).is_none());
        match why.zip(self.damaged_since) {
            Some((why, since)) if was_whole && now < since + DAMAGE_PATIENCE => Err(Error::damaged_checkpoint(&why)),
            _ => Ok(()),
        }
    }

    async fn read(
        &mut self,
        depth: Depth,
        pods: Option<Vec<Arc<Pod>>>,
        cluster: Option<&ClusterView>,
        troubles: &Troubles,
    ) -> Result<Snapshot, Error> {
        let Self { reader, config, connection, unproven_since, .. } = self;
        let setting = move |kubelet: &KubeletClient| {
            if std::mem::replace(connection, kubelet.connections_made()) != kubelet.connections_made() {
                *unproven_since = Some(Instant::now());
                config.kubelet_may_have_restarted();
            }
            async move {
                let kubelet_config = config.get(cluster, troubles).await?;
                Ok(Setting { kubelet_config, node: cluster.and_then(ClusterView::node) })
            }
        };
        reader.read(depth, pods, setting).await
    }
}

/// The holders whose state the API server does not vouch for. They are believed once two readings agree.
#[derive(Default)]
struct Flux {
    /// Ordered by pod name, as the ledger's are.
    holders: Vec<Holder>,
    changed_at: Option<Instant>,
    doubted_since: Option<Instant>,
}

impl Flux {
    fn needs_second_look(&mut self, ledger: &Ledger, now: Instant) -> bool {
        let holders: Vec<Holder> = ledger.holders.iter().filter(|holder| holder.may_be_in_flux()).cloned().collect();
        let was_seen = |holder: &Holder| {
            self.holders
                .binary_search_by(|seen| seen.pod().cmp(holder.pod()))
                .is_ok_and(|at| self.holders[at] == *holder)
        };
        let has_news = !holders.iter().all(was_seen);
        self.holders = holders;
        if has_news {
            self.changed_at = Some(now);
        }
        self.doubted_since =
            Some(self.doubted_since.unwrap_or(now)).filter(|since| has_news && now < *since + LONGEST_DOUBT);
        self.doubted_since.is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{base_node, cpus, pod_object};

    fn with_stranger(held: &str) -> Ledger {
        Ledger::of(&base_node().listing("static", &[("app", cpus(held))]))
    }

    #[test]
    fn a_pod_that_the_api_lacks_is_believed_once_two_readings_agree() {
        let (mut flux, now) = (Flux::default(), Instant::now());
        assert!(!flux.needs_second_look(&Ledger::of(&base_node().running("known", cpus("1"))), now));
        assert!(flux.needs_second_look(&with_stranger(""), now));
        assert!(flux.needs_second_look(&with_stranger("1-2"), now));
        assert!(!flux.needs_second_look(&with_stranger("1-2"), now));
    }

    #[test]
    fn a_leaving_pod_that_has_lost_only_its_devices_needs_a_second_look() {
        let leaving = |held| {
            let mut node = base_node().running("a", held);
            for pod in node.pods.iter_mut().flatten() {
                Arc::make_mut(pod).metadata.deletion_timestamp = Some(Default::default());
            }
            Ledger::of(&node)
        };
        let (mut flux, now) = (Flux::default(), Instant::now());
        let whole = leaving(cpus("1").with_device("a.com/nic", "n", &[0]));
        flux.needs_second_look(&whole, now);
        assert!(!flux.needs_second_look(&whole, now));
        assert!(flux.needs_second_look(&leaving(cpus("1")), now));
    }

    #[test]
    fn so_does_a_pod_that_ends_by_itself_before_the_api_server_knows() {
        let asked = json!({"cpu": 1, "memory": "1Gi", "a.com/nic": 1});
        let node = base_node().listing("a", &[("app", cpus("1"))]).with_object(pod_object("a", asked));
        let node = node.offering_device("a.com/nic", "n", &[]);
        let (mut flux, now) = (Flux::default(), Instant::now());
        assert!(flux.needs_second_look(&Ledger::of(&node), now));
        assert!(!flux.needs_second_look(&Ledger::of(&node), now));
    }

    #[test]
    fn churn_cannot_hold_a_publication_back_for_long() {
        let (mut flux, now) = (Flux::default(), Instant::now());
        assert!(flux.needs_second_look(&with_stranger("1"), now));
        assert!(!flux.needs_second_look(&with_stranger("2"), now + LONGEST_DOUBT));
    }
}
