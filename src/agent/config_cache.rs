//! The kubelet's configuration, read once for each kubelet. It reads its files only at start, so newer files say nothing about it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::time::Instant;

use super::cluster_view::ClusterView;
use super::trouble::Troubles;
use crate::base::input::InputError;
use crate::model::kubelet::KubeletConfig;
use crate::sources::cluster::Backoff;
use crate::sources::kubelet::{ConfigLocator, KubeletPaths};

/// A publication waits for this answer.
const CONFIGZ_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct ConfigCache {
    locator: ConfigLocator,
    paths: KubeletPaths,
    config: Option<Arc<KubeletConfig>>,
    is_from_configz: bool,
    /// `None` while what we have is good for the running kubelet.
    reload_at: Option<Instant>,
    backoff: Backoff,
}

impl ConfigCache {
    pub(super) fn new(locator: ConfigLocator, paths: KubeletPaths) -> Self {
        let backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(300));
        Self { locator, paths, config: None, is_from_configz: false, reload_at: Some(Instant::now()), backoff }
    }

    pub(super) fn kubelet_may_have_restarted(&mut self) {
        self.reload_at = Some(Instant::now());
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
        if self.reload_at.is_some_and(|at| at <= Instant::now()) {
            self.reload(cluster, troubles).await?;
        }
        Ok(self.config.clone())
    }

    async fn reload(&mut self, cluster: Option<&ClusterView>, troubles: &Troubles) -> Result<(), InputError> {
        let mut has_asked = false;
        let ask = async {
            let cluster = cluster?;
            has_asked = true;
            let node = cluster.node();
            let answer =
                tokio::time::timeout(CONFIGZ_PATIENCE, self.locator.configz.fetch(&cluster.api, node.as_deref())).await;
            Some(answer.context("it does not answer").flatten())
        };
        let located = self.locator.locate(&self.paths, ask).await?;
        let has_failed = located.configz_error.is_some();
        troubles.lose(
            "configz",
            located.configz_error.map(|error| format!("cannot ask the kubelet for its configuration: {error:#}")),
        );
        self.reload_at = (has_failed || located.config.is_none()).then(|| Instant::now() + self.backoff.next());
        // Files know nothing of the kubelet's flags, so they never replace its own last answer.
        if located.config.is_some() && !(has_failed && self.is_from_configz) {
            self.config = located.config.map(Arc::new);
            self.is_from_configz = has_asked && !has_failed;
        }
        Ok(())
    }
}
