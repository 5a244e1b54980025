//! The metrics page. Its figures are worked out when scraped, so that they cost a publication nothing.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::reading::Reading;
use super::state::Shared;
use crate::model::cgroups::Zones;
use crate::model::kubelet::Manager;
use crate::model::nrt::Counts;
use crate::serve::{Labels, labels};

pub(super) fn registry(shared: &Shared, used: &Zones) -> Registry {
    let mut all = Registry::default();
    let registry = all.sub_registry_with_prefix("numawatch");
    shared.metrics.register(registry);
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
        register_damage(registry, &reading);
        register_zones(registry, &reading);
        register_use(registry, &reading, used);
    }
    all
}

fn register_damage(registry: &mut Registry, reading: &Reading) {
    let Some(checkpoints) = &reading.snapshot.checkpoints else { return };
    let damaged = Family::<Labels, Gauge>::default();
    for (manager, name) in [(Manager::Cpu, "cpu"), (Manager::Memory, "memory"), (Manager::Devices, "devices")] {
        damaged.get_or_create(&labels([("manager", name)])).set(checkpoints.damaged.contains_key(&manager).into());
    }
    registry.register("checkpoint_damaged", "1 while the agent goes on without this manager's checkpoint", damaged);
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

/// The labels are those of the allocation series, so that a query can set one against the other.
fn register_use(registry: &mut Registry, reading: &Reading, zones: &Zones) {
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::decide::ledger::Ledger;
    use crate::testing::{base_node, cpus};

    fn page(shared: &Shared) -> String {
        let mut page = String::new();
        prometheus_client::encoding::text::encode(&mut page, &registry(shared, &Zones::new())).unwrap();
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
