//! The peers' metric names, served beside ours so that dashboards and alerts keep working.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::agent::schedule::Wake;
use crate::agent::task::{Audience, Step, Task};
use crate::serve::{Labels, labels};
use crate::sources::error::{Cause, KubeletError};

pub(super) struct Rte {
    node: String,
    call_failures: Family<Labels, Counter>,
    writes: Family<Labels, Counter>,
    operation_delay: Family<Labels, Gauge>,
    wakeup_delay: Family<Labels, Gauge>,
    patch_failures: Family<Labels, Counter>,
    patch_size_ratio: Family<Labels, Histogram>,
}

impl Rte {
    pub(super) fn new(node_name: &str) -> Self {
        let tenths = || Histogram::new((1..=10).map(|tenths| f64::from(tenths) / 10.0));
        Self {
            node: node_name.to_owned(),
            call_failures: Family::default(),
            writes: Family::default(),
            operation_delay: Family::default(),
            wakeup_delay: Family::default(),
            patch_failures: Family::default(),
            patch_size_ratio: Family::new_with_constructor(tenths),
        }
    }
}

impl Task for Rte {
    fn note(&self, step: Step<'_>, wake: Wake, took: Duration) {
        let (node, trigger) = (("node", self.node.as_str()), ("trigger", wake.trigger()));
        let millis = |duration: Duration| duration.as_millis() as i64;
        let time = |operation, trigger| {
            self.operation_delay
                .get_or_create(&labels([node, ("operation_name", operation), trigger]))
                .set(millis(took));
        };
        match step {
            Step::Scanned(failure) => {
                self.wakeup_delay.get_or_create(&labels([node, trigger])).set(millis(wake.since_last));
                if failure.is_none() {
                    time("podresources_scan", trigger);
                } else if let Some(Cause::Kubelet(error)) = failure.map(crate::Error::cause) {
                    self.call_failures.get_or_create(&labels([node, ("function_name", failed_call(error))])).inc();
                }
            }
            Step::Wrote { is_new } => {
                let operation = ("operation", if is_new { "create" } else { "update" });
                self.writes.get_or_create(&labels([node, operation, trigger])).inc();
                time("node_resource_object_update", ("trigger", "reactive"));
                if !is_new {
                    // Every write carries the whole object.
                    self.patch_size_ratio.get_or_create(&labels([node])).observe(1.0);
                }
            }
            Step::WriteFailed => {
                self.patch_failures.get_or_create(&labels([node, ("trigger", "send_patch")])).inc();
            }
        }
    }

    fn register(&self, registry: &mut Registry, _: Audience) {
        let rte = registry.sub_registry_with_prefix("rte");
        rte.register("podresource_api_call_failures", "Failed calls to the kubelet", self.call_failures.clone());
        rte.register("noderesourcetopology_writes", "Writes of the object", self.writes.clone());
        rte.register(
            "operation_delay_milliseconds",
            "Time that the last scan or write took",
            self.operation_delay.clone(),
        );
        rte.register("wakeup_delay_milliseconds", "Time between the last two scans", self.wakeup_delay.clone());
        rte.register(
            "noderesourcetopology_patch_failures",
            "Failures to write the object",
            self.patch_failures.clone(),
        );
        rte.register(
            "noderesourcetopology_patch_size_ratio",
            "Size of an update as a share of the object",
            self.patch_size_ratio.clone(),
        );
    }
}

/// `List` comes first, so it is the call that meets a kubelet that is down.
fn failed_call(error: &KubeletError) -> &'static str {
    match error {
        KubeletError::Failed { method, .. } | KubeletError::Unimplemented(method) if *method != "List" => {
            "get_allocatable_resources"
        }
        _ => "list",
    }
}

pub(super) struct Nfd {
    started_at: jiff::Timestamp,
    scan_errors: Counter,
}

impl Nfd {
    pub(super) fn new() -> Self {
        Self { started_at: jiff::Timestamp::now(), scan_errors: Counter::default() }
    }
}

impl Task for Nfd {
    fn note(&self, step: Step<'_>, _: Wake, _: Duration) {
        if let Step::Scanned(Some(_)) = step {
            self.scan_errors.inc();
        }
    }

    fn register(&self, registry: &mut Registry, _: Audience) {
        let nfd = registry.sub_registry_with_prefix("nfd_topology_updater");
        let build = Family::<Labels, Gauge>::default();
        let version = concat!("numawatch-", env!("CARGO_PKG_VERSION"));
        build.get_or_create(&labels([("version", version)])).set(self.started_at.as_second());
        nfd.register("build_info", "The program's version; the value is its start time", build);
        nfd.register("scan_errors", "Failed readings of the node", self.scan_errors.clone());
    }
}
