//! Real use as a source: cgroups (v1 and v2, systemd and cgroupfs layouts), each zone's `meminfo`, and processes.

mod cpusets;
mod files;
mod hierarchy;
mod layout;
mod processes;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod tree;
mod zones;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use self::hierarchy::Hierarchy;
use crate::base::input::InputError;
use crate::model::cgroups::{Cgroups, Zones};
use crate::model::locality::Locality;

const CPU_WINDOW: Duration = Duration::from_millis(500);

/// Where the kernel's files are mounted.
#[derive(Clone, Debug)]
pub(crate) struct Roots {
    pub cgroup: PathBuf,
    pub procfs: PathBuf,
    pub sysfs: PathBuf,
    /// cgroup v1 counts in pages.
    pub page_bytes: u64,
}

/// How much to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    /// The root, the zones and each pod as a whole: five small files a pod.
    Pods,
    /// Also containers, the host's services and the root cgroup's processes.
    Everything,
}

impl Roots {
    /// Reads once, so there are CPU counters and no rates. This blocks.
    pub(crate) fn read(&self, depth: Depth) -> Result<Cgroups, InputError> {
        tree::read(self, depth)
    }

    /// This blocks.
    pub(super) fn add_cpusets(&self, locality: &mut Locality) -> Result<(), InputError> {
        cpusets::read(&Hierarchy::open(&self.cgroup, self.page_bytes, zones::has_numa(self))?, locality)
    }

    /// Reads the zones alone, which needs no cgroups. This blocks.
    pub(crate) fn zones(&self) -> Result<Zones, InputError> {
        zones::read(self)
    }

    /// Reads twice, half a second apart, for CPU rates.
    pub(crate) async fn sample(&self, depth: Depth) -> Result<Cgroups, InputError> {
        self.in_background(move |roots| with_rates(|| roots.read(depth))).await
    }

    /// The same for the zones alone.
    pub(crate) async fn sample_zones(&self) -> Result<Zones, InputError> {
        let only_zones = |roots: &Self| Ok(Cgroups { zones: roots.zones()?, ..Cgroups::default() });
        Ok(self.in_background(move |roots| with_rates(|| only_zones(roots))).await?.zones)
    }

    /// Reads on a thread of its own, so that no other task waits for the kernel.
    pub(crate) async fn in_background<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Self) -> Result<T, InputError> + Send + 'static,
    ) -> Result<T, InputError> {
        let roots = self.clone();
        let outcome = tokio::task::spawn_blocking(move || read(&roots)).await;
        outcome.map_err(|ended| InputError::unreadable(&self.cgroup, ended.into()))?
    }
}

fn with_rates(read: impl Fn() -> Result<Cgroups, InputError>) -> Result<Cgroups, InputError> {
    let started = Instant::now();
    let earlier = read()?;
    std::thread::sleep(CPU_WINDOW.saturating_sub(started.elapsed()));
    let elapsed = started.elapsed();
    Ok(read()?.with_rates_since(&earlier, elapsed))
}
