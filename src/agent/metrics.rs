//! Prometheus metrics. Figures are worked out when scraped, so that they cost a publication nothing.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::reading::Reading;
use super::routes::Audience;
use super::{Shared, Wake, meter};
use crate::model::cgroups::Zones;
use crate::model::nrt::Counts;
use crate::serve::{Labels, labels};

/// The values of `cause`. Each starts at zero, so that `rate()` sees the first error too.
const CAUSES: [&str; 9] = [
    "kubelet",
    "kubelet_starting",
    "kubelet_rate_limit",
    "files",
    "api_server",
    "conflict",
    "overwritten",
    "contested",
    "status_file",
];

/// Further metrics of the loop's work, under names of their own.
pub(crate) trait Tally: Send + Sync {
    fn note(&self, step: Step<'_>, wake: Wake, took: Duration);
    fn register(&self, registry: &mut Registry);
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Step<'a> {
    /// With the error, if it failed.
    Scanned(Option<&'a crate::Error>),
    Wrote {
        is_new: bool,
    },
    WriteFailed,
}

#[derive(Debug)]
pub(crate) struct Metrics {
    scans: Counter,
    scan_duration: Histogram,
    writes: Counter,
    publish_delay: Histogram,
    errors: Family<Labels, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        let errors = Family::<Labels, Counter>::default();
        CAUSES.into_iter().for_each(|cause| drop(errors.get_or_create(&labels([("cause", cause)]))));
        Self {
            scans: Counter::default(),
            scan_duration: Histogram::new(exponential_buckets(0.00025, 4.0, 8)),
            writes: Counter::default(),
            publish_delay: Histogram::new(exponential_buckets(0.002, 2.0, 15)),
            errors,
        }
    }
}

impl Metrics {
    pub(super) fn count_scan(&self, took: Duration) {
        self.scans.inc();
        self.scan_duration.observe(took.as_secs_f64());
    }

    pub(super) fn count_write(&self, delay: Duration) {
        self.writes.inc();
        self.publish_delay.observe(delay.as_secs_f64());
    }

    pub(crate) fn count_error(&self, cause: &'static str) {
        self.errors.get_or_create(&labels([("cause", cause)])).inc();
    }
}

pub(super) fn registry(shared: &Shared, audience: Audience, used: &Zones) -> Registry {
    let mut all = Registry::default();
    shared.tally.get().inspect(|tally| tally.register(&mut all));
    let registry = all.sub_registry_with_prefix("numawatch");
    let Metrics { scans, scan_duration, writes, publish_delay, errors } = &shared.metrics;
    registry.register("scans", "Readings of the node, good or not", scans.clone());
    registry.register("scan_duration_seconds", "Time that a reading took", scan_duration.clone());
    registry.register("writes", "Writes of the NodeResourceTopology object", writes.clone());
    registry.register(
        "publish_delay_seconds",
        "Time from the signal of a change to its being stored",
        publish_delay.clone(),
    );
    registry.register("errors", "Failures, by cause", errors.clone());
    registry.register(
        "ready",
        "1 while the published object is known to be true",
        ConstGauge::new(i64::from(shared.readiness().is_ok())),
    );
    let build = Family::<Labels, Gauge>::default();
    build.get_or_create(&labels([("version", env!("CARGO_PKG_VERSION"))])).set(1);
    registry.register("build_info", "The program's version", build);

    // Before the first good scan these are unknown, so they are absent and not zero.
    let state = shared.state.borrow().clone();
    if let Some((reading, read_at)) = state.reading.zip(state.read_at) {
        registry.register(
            "last_good_scan_age_seconds",
            "Time since the node was last read well",
            ConstGauge::new(read_at.elapsed().as_secs_f64()),
        );
        registry.register(
            "findings",
            "Gaps and disagreements in the sources; see the log",
            ConstGauge::new(reading.ledger.findings.len() as i64),
        );
        register_zones(registry, &reading);
        meter::register(registry, &reading, used);
    }
    if let Some(eviction) = shared.eviction.get() {
        eviction.register(registry, audience == Audience::Loopback);
    }
    all
}

fn register_zones(registry: &mut Registry, reading: &Reading) {
    let mut register = |name: &str, help: &str, figure: fn(Counts) -> u64| {
        let family = Family::<Labels, Gauge>::default();
        for (zone, account) in reading.rendered.object.zones.iter().zip(&reading.ledger.zones) {
            for resource in &zone.resources {
                let labels = labels([
                    ("zone", &zone.name),
                    ("numa_node", &account.id.to_string()),
                    ("resource", &resource.name),
                ]);
                family.get_or_create(&labels).set(figure(resource.counts()).try_into().unwrap_or(i64::MAX));
            }
        }
        registry.register(name, help, family);
    };
    register("zone_capacity", "CPUs, bytes or devices that the zone has", |counts| counts.capacity);
    register("zone_allocatable", "What the kubelet would grant if no pod ran", |counts| counts.allocatable);
    register("zone_available", "What the kubelet would grant now", |counts| counts.available);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::decide::ledger::Ledger;
    use crate::testing::{base_node, cpus};

    fn page(shared: &Shared) -> String {
        let mut page = String::new();
        prometheus_client::encoding::text::encode(&mut page, &registry(shared, Audience::Anyone, &Zones::new()))
            .unwrap();
        page
    }

    #[test]
    fn zone_figures_appear_with_the_first_reading_and_odd_names_stay_in_their_label() {
        let shared = Shared::new(Duration::from_secs(5));
        assert!(!page(&shared).contains("numawatch_zone_"));

        let snapshot = base_node().running("db", cpus("4-6")).offering_device("a.com/\"x\n\x1b", "d", &[0]);
        let ledger = Ledger::of(&snapshot);
        shared.state.send_modify(|state| {
            state.reading = Some(Arc::new(Reading::new(snapshot, ledger, &Default::default())));
            state.read_at = Some(tokio::time::Instant::now());
        });

        let page = page(&shared);
        assert!(
            page.contains("numawatch_zone_available{zone=\"node-1\",numa_node=\"1\",resource=\"cpu\"} 1\n"),
            "{page}"
        );
        assert!(page.contains(r#"resource="a.com/\"x\\n\\u{1b}"} 1"#), "{page}");
    }
}
