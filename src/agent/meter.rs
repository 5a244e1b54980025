//! The node's real use, read when someone asks for it and never by the main loop.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::Mutex;

use super::reading::Reading;
use crate::base::input::InputError;
use crate::model::cgroups::{Cgroups, Zones};
use crate::serve::{Labels, labels};
use crate::sources::host::cgroup::{Depth, Roots};

pub(crate) struct Meter {
    roots: Roots,
    /// Each reading takes a thread, so they take turns. A scrape never waits behind a command's half second.
    scrapes: Mutex<()>,
    samples: Mutex<()>,
}

impl Meter {
    pub(crate) fn new(roots: Roots) -> Self {
        Self { roots, scrapes: Mutex::default(), samples: Mutex::default() }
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

    pub(super) async fn cgroups(&self) -> Result<Cgroups, InputError> {
        let _turn = self.samples.lock().await;
        self.roots.sample(Depth::Everything).await
    }
}

/// The labels are those of the allocation series, so that a query can set one against the other.
pub(super) fn register(registry: &mut Registry, reading: &Reading, zones: &Zones) {
    let working_set = Family::<Labels, Gauge>::default();
    let free = Family::<Labels, Gauge>::default();
    let busy = Family::<Labels, Counter<f64>>::default();
    for (published, account) in reading.rendered.object.zones.iter().zip(&reading.ledger.zones) {
        let Some(zone) = zones.get(&account.id) else { continue };
        let labels = labels([("zone", &published.name), ("numa_node", &account.id.to_string())]);
        for (family, bytes) in [(&working_set, zone.working_set()), (&free, Some(zone.free))] {
            if let Some(bytes) = bytes {
                family.get_or_create(&labels).set(bytes.try_into().unwrap_or(i64::MAX));
            }
        }
        if let Some(nanoseconds) = zone.cpu.nanoseconds {
            busy.get_or_create(&labels).inc_by(nanoseconds as f64 / 1e9);
        }
    }
    registry.register("zone_memory_working_set_bytes", "Memory in real use, as kubectl top counts it", working_set);
    registry.register("zone_memory_free_bytes", "Memory that holds nothing, not even cache", free);
    registry.register("zone_cpu_usage_seconds", "Time that the zone's CPUs were busy", busy);
}
