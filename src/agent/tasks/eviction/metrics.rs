//! Eviction's part of the metrics page. A figure that is unknown is absent.

use std::collections::BTreeMap;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use crate::decide::eviction::Plan;
use crate::decide::pressure::{Met, Metric};
use crate::serve::{Labels, labels};

const GAUGES: [(&str, &str); 5] = [
    ("pod_count", "Reclaimed pods"),
    ("pod_resource", "Millicores or bytes: the supply (allocatable), the sum of the charges (used), or a pod's charge"),
    ("get_resource_empty", "1 where the supply is unknown"),
    ("pressure", "0 below both thresholds, 1 above the soft one, 2 above the hard one"),
    ("victims", "Pods that have to go to end the pressure"),
];

#[derive(Clone, Copy, Debug)]
pub(super) enum Outcome {
    Evicted,
    DryRun,
    Refused,
    Gone,
    Failed,
}

#[derive(Debug, Default)]
pub(super) struct Metrics {
    /// `None` while nothing is judged.
    gauges: watch::Sender<Option<Vec<Metric>>>,
    /// In the order of `Outcome`.
    outcomes: [Counter; 5],
}

impl Metrics {
    pub(super) fn count(&self, outcome: Outcome) {
        self.outcomes[outcome as usize].inc();
    }

    pub(super) fn show(&self, plan: Option<&Plan>) {
        self.gauges.send_replace(plan.map(gauges));
    }

    pub(super) fn register(&self, registry: &mut Registry, may_name_pods: bool) {
        let attempts = Family::<Labels, Counter>::default();
        for (outcome, count) in ["evicted", "dry_run", "refused", "gone", "failed"].into_iter().zip(&self.outcomes) {
            attempts.get_or_create(&labels([("outcome", outcome)])).inc_by(count.get());
        }
        registry.register("evictions", "Attempts to evict a pod, by outcome", attempts);

        let (registry, gauges) = (registry.sub_registry_with_prefix("eviction"), self.gauges.borrow());
        let help = "0 while eviction warms up or lacks an input; see the log";
        registry.register("judging", help, ConstGauge::new(i64::from(gauges.is_some())));
        let mut families = BTreeMap::<_, Family<Labels, Gauge>>::new();
        for gauge in gauges.iter().flatten() {
            if may_name_pods || gauge.labels.iter().all(|(label, _)| *label != "name") {
                let labels = gauge.labels.iter().flat_map(|(label, value)| labels([(*label, value)])).collect();
                families.entry(gauge.name).or_default().get_or_create(&labels).set(gauge.value as i64);
            }
        }
        for (name, help) in GAUGES {
            families.remove(name).into_iter().for_each(|family| registry.register(name, help, family));
        }
    }
}

fn gauges(plan: &Plan) -> Vec<Metric> {
    let pressure = plan.loads.iter().map(|load| {
        let value = match load.met() {
            Met::Not => 0.0,
            Met::Soft => 1.0,
            Met::Hard => 2.0,
        };
        Metric { name: "pressure", labels: vec![("scope", load.scope.to_string())], value }
    });
    let victims = Metric { name: "victims", labels: Vec::new(), value: plan.victims.len() as f64 };
    plan.metrics.iter().cloned().chain(pressure).chain([victims]).collect()
}
