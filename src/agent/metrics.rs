//! What the loop counts as it goes.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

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
    pub(super) fn register(&self, registry: &mut Registry) {
        let Self { scans, scan_duration, writes, publish_delay, errors } = self;
        registry.register("scans", "Readings of the node, good or not", scans.clone());
        registry.register("scan_duration_seconds", "Time that a reading took", scan_duration.clone());
        registry.register("writes", "Writes of the NodeResourceTopology object", writes.clone());
        registry.register(
            "publish_delay_seconds",
            "Time from the signal of a change to its being stored",
            publish_delay.clone(),
        );
        registry.register("errors", "Failures, by cause", errors.clone());
    }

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
