//! Prometheus metrics. They name no pod and no node.

use std::collections::BTreeSet;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::decide::fleet::{Fleet, Obstacle, Sieve};
use crate::serve::{Labels, labels};

pub(super) struct Metrics {
    durations: Family<Labels, Histogram>,
    bad_requests: Counter,
    unplaced: Family<Labels, Counter>,
    binds: Family<Labels, Counter>,
    wakes: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.00025, 4.0, 8))),
            bad_requests: Counter::default(),
            unplaced: Family::default(),
            binds: Family::default(),
            wakes: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn time(&self, verb: &str, took: Duration) {
        self.durations.get_or_create(&labels([("verb", verb)])).observe(took.as_secs_f64());
    }

    pub fn count_bad_request(&self) {
        self.bad_requests.inc();
    }

    pub fn count_unplaced(&self, obstacles: impl Iterator<Item = Obstacle>) {
        for obstacle in BTreeSet::from_iter(obstacles) {
            let reason = match obstacle {
                Obstacle::Unaligned => "unaligned",
                Obstacle::SplitCores => "split_cores",
                Obstacle::Exhausted => "exhausted",
                Obstacle::Promised => "promised",
                Obstacle::Unpublished => "unpublished",
                Obstacle::Stale => "stale",
                Obstacle::Uncertain => "uncertain",
            };
            self.unplaced.get_or_create(&labels([("reason", reason)])).inc();
        }
    }

    pub fn count_bind(&self, result: &str) {
        self.binds.get_or_create(&labels([("result", result)])).inc();
    }

    pub fn count_wake(&self) {
        self.wakes.inc();
    }

    /// `current` is `None` while a watch is down.
    pub fn registry(&self, current: Option<(&Fleet, &Sieve)>) -> Registry {
        let mut registry = Registry::with_prefix("numawatch_extender");
        registry.register("request_duration_seconds", "Time to answer the scheduler", self.durations.clone());
        registry.register("bad_requests", "Requests that could not be understood", self.bad_requests.clone());
        registry.register("unplaced", "Filters that left no node, once for each reason given", self.unplaced.clone());
        registry.register("binds", "Binds, by result", self.binds.clone());
        registry.register("wakes", "Pods that the scheduler was told to try again", self.wakes.clone());
        let is_ready = current.is_some();
        registry.register("ready", "1 while pods and objects are being followed", ConstGauge::new(i64::from(is_ready)));
        if let Some((fleet, sieve)) = current {
            let (census, nodes) = (fleet.census(), Family::<Labels, Gauge>::default());
            let counts = [
                ("exact", census.exact),
                ("stale", census.stale),
                ("coarse", census.coarse),
                ("missing", census.unpublished),
            ];
            for (object, count) in counts {
                nodes.get_or_create(&labels([("object", object)])).set(count as i64);
            }
            registry.register("nodes", "Nodes, by the state of their object", nodes);
            let (assumed, waiting) = (census.assumed_pods as i64, sieve.sleepers(fleet) as i64);
            registry.register(
                "assumed_pods",
                "Pods on their way to a node, and not yet in its object",
                ConstGauge::new(assumed),
            );
            registry.register("waiting_pods", "Pods that will be woken when a node has room", ConstGauge::new(waiting));
        }
        registry
    }
}
