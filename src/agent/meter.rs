//! The node's real use, read when someone asks for it and never by the main loop.

use tokio::sync::Mutex;

use super::settings::Settings;
use crate::base::input::InputError;
use crate::model::cgroups::{Cgroups, Zones};
use crate::sources::host::cgroup::{Depth, Roots};
use crate::sources::kubelet::KubeletPaths;
use crate::sources::node::{Inspection, Scrutiny};

pub(super) struct Meter {
    roots: Roots,
    kubelet: KubeletPaths,
    /// Each reading takes a thread, so they take turns. A scrape never waits behind a command's half second.
    scrapes: Mutex<()>,
    samples: Mutex<()>,
}

impl Meter {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            roots: settings.roots.clone(),
            kubelet: settings.kubelet.clone(),
            scrapes: Mutex::default(),
            samples: Mutex::default(),
        }
    }

    /// Empty if the zones cannot be read, which leaves their series out of the scrape.
    pub(super) async fn zone_counters(&self) -> Zones {
        let _turn = self.scrapes.lock().await;
        let zones = self.roots.in_background(Roots::zones).await;
        zones.inspect_err(|error| tracing::debug!("cannot read the zones' real use: {error}")).unwrap_or_default()
    }

    pub(super) async fn zones(&self) -> Result<Zones, InputError> {
        let _turn = self.samples.lock().await;
        self.roots.sample_zones().await
    }

    pub(super) async fn inspect(&self, scrutiny: Scrutiny) -> Result<Inspection, InputError> {
        let _turn = self.samples.lock().await;
        Inspection::take(&self.roots, &self.kubelet, scrutiny).await
    }

    pub(super) async fn cgroups(&self) -> Result<Cgroups, InputError> {
        let _turn = self.samples.lock().await;
        self.roots.sample(Depth::Everything).await
    }
}
