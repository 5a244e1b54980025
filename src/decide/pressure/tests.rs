//! What the library promises its callers. The shared cases run through the agent's own rules, in `eviction`.

use std::cell::Cell;

use super::*;

/// Name, zone, request.
type Job = (&'static str, &'static str, f64);

struct Gpus<'a> {
    hard: &'a Cell<f64>,
}

impl Rules for Gpus<'_> {
    type Pod = Job;

    fn name<'p>(&self, job: &'p Job) -> (&'p str, &'p str) {
        job.0.split_once('/').unwrap_or(("default", job.0))
    }

    fn filter(&self, job: &Job) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
        if job.0 == "unreadable" { Err("no such class".into()) } else { Ok(true) }
    }

    fn requests(&self, job: &Job, zone: Option<&str>) -> Amounts {
        vram(if zone.is_none_or(|zone| zone == job.1) { job.2 } else { 0.0 })
    }

    fn rates(&self, _: &str) -> Rates {
        Rates { soft: None, hard: Some(self.hard.get()) }
    }
}

fn vram(amount: f64) -> Amounts {
    [("vram".to_owned(), amount)].into()
}

fn supply() -> Supply {
    let zone = |kind: &str, id: &str, allocatable| Zone { kind: kind.into(), id: id.into(), allocatable };
    let zones = vec![zone("GPU", "a", vram(100.0)), zone("GPU", "b", Amounts::new()), zone(NUMA, "a", vram(1.0))];
    Supply { node: vram(200.0), zones }
}

fn started(hard: &Cell<f64>) -> Plugin<Gpus<'_>> {
    let mut plugin = Plugin::zones("gpu", "GPU", Gpus { hard });
    plugin.start();
    plugin
}

fn breach(plugin: &Plugin<Gpus<'_>>, jobs: &[Job]) -> Option<String> {
    plugin.threshold_met(&supply(), jobs).unwrap().breach().map(|load| load.scope.to_string())
}

fn top(plugin: &Plugin<Gpus<'_>>, jobs: &[Job], scope: &str) -> Vec<&'static str> {
    plugin.top_eviction_pods(&supply(), jobs, scope, 9).unwrap().pods.iter().map(|job| job.0).collect()
}

#[test]
fn a_plugin_answers_only_between_start_and_stop() {
    let hard = Cell::new(1.0);
    let mut plugin = Plugin::node(Gpus { hard: &hard });
    let stopped = Err(Error::Stopped("reclaimed-resource-pressure-eviction-plugin".into()));
    assert_eq!(plugin.threshold_met(&supply(), &[]), stopped);
    plugin.start();
    assert_eq!(breach(&plugin, &[("big", "a", 201.0)]).as_deref(), Some("vram"));
    plugin.stop();
    assert_eq!(plugin.threshold_met(&supply(), &[]), stopped);
    assert!(plugin.top_eviction_pods(&supply(), &[], "", 1).is_err() && plugin.evict_pods(&[]).is_err());
    assert_eq!(Plugin::numa(Gpus { hard: &hard }).name(), "reclaimed-numa-resource-pressure-eviction-plugin");
}

#[test]
fn only_zones_of_the_plugins_type_are_judged_by_the_rules_of_the_moment() {
    let hard = Cell::new(1.0);
    let (plugin, jobs) = (started(&hard), [("job", "a", 80.0)]);
    assert_eq!(breach(&plugin, &jobs), None);
    hard.set(0.5);
    assert_eq!(breach(&plugin, &jobs).as_deref(), Some("zonea|vram"));
}

#[test]
fn a_filter_error_spares_the_pod() {
    let hard = Cell::new(1.0);
    let jobs = [("unreadable", "a", 500.0), ("small", "a", 1.0)];
    assert_eq!(breach(&started(&hard), &jobs), None);
    assert_eq!(top(&started(&hard), &jobs, "zonea|vram"), ["small"]);
}

#[test]
fn rounding_never_turns_equal_into_greater() {
    assert_eq!(breach(&started(&Cell::new(1.15)), &[("job", "a", 115.0)]), None);
    assert_eq!(breach(&started(&Cell::new(0.003)), &[("x", "a", 0.1), ("y", "a", 0.2)]), None);
    assert!(exceeds(2f64.powi(44) + 1.0, 2f64.powi(44)), "one byte in 16Ti still counts");
}

#[test]
fn figures_that_are_not_amounts_evict_no_one() {
    let jobs = [("nan", "a", f64::NAN), ("endless", "a", f64::INFINITY), ("negative", "a", -1.0)];
    assert_eq!(breach(&started(&Cell::new(1.0)), &jobs), None);
    assert!(top(&started(&Cell::new(1.0)), &jobs, "zonea|vram").is_empty());
    for rate in [f64::NAN, -1.0] {
        assert_eq!(breach(&started(&Cell::new(rate)), &[("job", "a", 1.0)]), None);
    }
}

#[test]
fn ties_go_by_namespace_then_name() {
    let jobs = [("b/a", "a", 1.0), ("a/z", "a", 1.0), ("a/y", "a", 1.0)];
    assert_eq!(top(&started(&Cell::new(1.0)), &jobs, "zonea|vram"), ["a/y", "a/z", "b/a"]);
}

#[test]
fn an_empty_scope_names_no_one_and_a_malformed_one_is_an_error() {
    let hard = Cell::new(1.0);
    let (plugin, jobs) = (started(&hard), [("job", "a", 1.0)]);
    assert!(top(&plugin, &jobs, "").is_empty());
    for scope in ["vram", "zonea", "zone|vram", "zonea|"] {
        assert_eq!(plugin.top_eviction_pods(&supply(), &jobs, scope, 1), Err(Error::Scope(scope.into())));
    }
}

#[test]
fn metrics_have_katalysts_names_and_call_only_an_empty_zone_empty() {
    let verdict = started(&Cell::new(1.0)).threshold_met(&supply(), &[("job", "a", 80.0)]).unwrap();
    let line = |metric: &Metric| {
        let labels = crate::base::text::join(metric.labels.iter().map(|(key, value)| format!("{key}={value}")), ",");
        format!("{} {labels} {}", metric.name, metric.value)
    };
    assert_eq!(
        verdict.metrics.iter().map(line).collect::<Vec<_>>(),
        [
            "pod_count pluginName=gpu 1",
            "pod_resource pluginName=gpu,type=pod,resource=vram,namespace=default,name=job,zone=a,zoneType=GPU 80",
            "pod_resource pluginName=gpu,type=allocatable,resource=vram,zone=a,zoneType=GPU 100",
            "pod_resource pluginName=gpu,type=used,resource=vram,zone=a,zoneType=GPU 80",
            "get_resource_empty pluginName=gpu,zoneID=b 1",
        ]
    );
}

#[test]
fn a_small_pod_is_spared_when_a_large_one_must_go_anyway() {
    let need = Need { used: 10.0, line: 5.0, ranking: vec![("small", 1.0), ("large", 6.0)] };
    assert_eq!(fewest(&[need]), [("large", 0)]);
}

#[test]
fn one_victim_can_end_two_breaches() {
    let zone = Need { used: 10.0, line: 8.0, ranking: vec![("x", 5.0), ("both", 3.0)] };
    let node = Need { used: 10.0, line: 8.0, ranking: vec![("both", 3.0)] };
    assert_eq!(fewest(&[zone, node]), [("both", 0)]);
}

#[test]
fn no_one_goes_for_a_breach_that_would_remain() {
    assert_eq!(fewest(&[Need { used: 10.0, line: 5.0, ranking: vec![("x", 2.0), ("y", 2.0)] }]), []);
}
