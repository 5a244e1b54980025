//! The kubelet's configuration, read once for each kubelet. It reads its files only at start, so newer files say nothing about it.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::cluster_view::ClusterView;
use super::trouble::Troubles;
use crate::base::input::InputError;
use crate::model::kubelet::KubeletConfig;
use crate::sources::cluster::Backoff;
use crate::sources::kubelet::{ConfigLocator, Configz, ConfigzError, KubeletPaths};

/// A publication waits for a new kubelet's first answer, and only this long for one that has failed before.
const RETRY_PATIENCE: Duration = Duration::from_millis(50);

type Answer = Result<KubeletConfig, ConfigzError>;

pub(super) struct ConfigCache {
    locator: ConfigLocator,
    paths: KubeletPaths,
    config: Option<Arc<KubeletConfig>>,
    is_from_configz: bool,
    /// `None` while what we have is good for the running kubelet.
    reload_at: Option<Instant>,
    /// A new Node can lack its address for a while.
    awaits_address: bool,
    has_failed: bool,
    retry: Option<JoinHandle<Answer>>,
    backoff: Backoff,
}

impl ConfigCache {
    pub(super) fn new(locator: ConfigLocator, paths: KubeletPaths) -> Self {
        Self {
            locator,
            paths,
            config: None,
            is_from_configz: false,
            reload_at: Some(Instant::now()),
            awaits_address: false,
            has_failed: false,
            retry: None,
            backoff: Backoff::new(Duration::from_millis(200), Duration::from_secs(300)),
        }
    }

    pub(super) fn kubelet_may_have_restarted(&mut self) {
        (self.reload_at, self.has_failed, self.retry) = (Some(Instant::now()), false, None);
        self.backoff.reset();
    }

    pub(super) fn reload_at(&self) -> Option<Instant> {
        self.reload_at
    }

    pub(super) async fn get(
        &mut self,
        cluster: Option<&ClusterView>,
        troubles: &Troubles,
    ) -> Result<Option<Arc<KubeletConfig>>, InputError> {
        let has_address = || self.locator.configz.url(cluster.and_then(ClusterView::node).as_deref()).is_some();
        if self.reload_at.is_some_and(|at| at <= Instant::now()) || self.awaits_address && has_address() {
            self.reload(cluster, troubles).await?;
        }
        Ok(self.config.clone())
    }

    async fn reload(&mut self, cluster: Option<&ClusterView>, troubles: &Troubles) -> Result<(), InputError> {
        let mut answer = None;
        if let Some(cluster) = cluster.filter(|_| self.has_failed) {
            let mut retry = self.retry.take().unwrap_or_else(|| tokio::spawn(self.ask(cluster)));
            let Ok(joined) = tokio::time::timeout(RETRY_PATIENCE, &mut retry).await else {
                (self.retry, self.reload_at) = (Some(retry), Some(Instant::now() + Configz::PATIENCE));
                return Ok(());
            };
            answer = joined.ok();
        }
        let mut has_asked = false;
        let ask = async {
            let cluster = cluster?;
            has_asked = true;
            Some(match answer {
                Some(answer) => answer,
                None => self.ask(cluster).await,
            })
        };
        let located = self.locator.locate(&self.paths, ask).await?;
        troubles.lose("configz", located.warning());
        let is_from_configz = has_asked && located.configz_error.is_none();
        self.awaits_address = matches!(located.configz_error, Some(ConfigzError::NoAddress));
        self.has_failed = located.configz_error.is_some() && !self.awaits_address;
        self.reload_at = (self.has_failed || !located.is_enough()).then(|| Instant::now() + self.backoff.next());
        // Files know nothing of the kubelet's flags, so they never replace its own last answer.
        if located.config.is_some() && !(self.is_from_configz && located.configz_error.is_some()) {
            (self.config, self.is_from_configz) = (located.config.map(Arc::new), is_from_configz);
        }
        Ok(())
    }

    fn ask(&self, cluster: &ClusterView) -> impl Future<Output = Answer> + use<> {
        let (configz, paths) = (self.locator.configz.clone(), self.paths.clone());
        let (api, node) = (cluster.api.clone(), cluster.node());
        async move { configz.fetch(&api, node.as_deref(), &paths).await }
    }
}
