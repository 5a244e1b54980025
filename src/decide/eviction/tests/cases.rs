//! Runs each case of `tests/data/eviction-cases.json`. A case has a `katalyst` answer only where ours differs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::units::ResourceList;
use crate::decide::eviction::reclaimed::{BOUND_ZONE, QOS_LEVEL, TAKES_WARNINGS, assignment, is_reclaimed};
use crate::decide::eviction::testing::settings;
use crate::decide::eviction::{Borrower, Planner, Terms};
use crate::decide::pressure::{Amounts, Met, NUMA, Rates, Supply, Zone};
use crate::model::cluster::Pod;
use crate::testing::parsed;

#[derive(Deserialize)]
struct Case {
    id: String,
    plugin: String,
    call: String,
    input: Input,
    expect: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Input {
    allocatable: ResourceList,
    zones: BTreeMap<String, Option<ResourceList>>,
    hard: BTreeMap<String, f64>,
    soft: BTreeMap<String, f64>,
    skip_zero: Vec<String>,
    tolerance: u64,
    grace: u64,
    top_n: usize,
    scope: String,
    pods: Vec<CasePod>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct CasePod {
    name: String,
    requests: ResourceList,
    init_requests: Vec<ResourceList>,
    sidecar_requests: Vec<ResourceList>,
    overhead: ResourceList,
    zone_requests: BTreeMap<String, ResourceList>,
    reclaimed: Option<bool>,
    phase: Option<String>,
    terminating: bool,
    numa_bind_result: String,
    notify: bool,
    score: Option<i32>,
}

fn amounts(list: &ResourceList) -> Amounts {
    list.iter().map(|(name, quantity)| (name.clone(), quantity.millis() as f64 / 1000.0)).collect()
}

fn borrower(given: &CasePod) -> Option<Borrower> {
    let container =
        |requests, restart: Option<&str>| json!({"resources": {"requests": requests}, "restartPolicy": restart});
    let sidecars = given.sidecar_requests.iter().map(|requests| container(requests, Some("Always")));
    let init: Vec<_> = given.init_requests.iter().map(|requests| container(requests, None)).chain(sidecars).collect();
    let level = if given.reclaimed == Some(false) { "shared_cores" } else { "reclaimed_cores" };
    let pod: Pod = parsed(json!({
        "metadata": {
            "name": given.name,
            "deletionTimestamp": given.terminating.then_some("2026-01-01T00:00:00Z"),
            "annotations": {QOS_LEVEL: level, BOUND_ZONE: given.numa_bind_result, TAKES_WARNINGS: given.notify.to_string()},
        },
        "spec": {
            "containers": [container(&given.requests, None)],
            "initContainers": init,
            "overhead": given.overhead,
            "priority": given.score,
        },
        "status": {"phase": given.phase.as_deref().unwrap_or("Running")},
    }));
    let on_node = amounts(&pod.spec.requests());
    let recorded = given.zone_requests.iter().map(|(zone, requests)| (zone.clone(), amounts(requests))).collect();
    let in_zones = assignment(&pod, &on_node, recorded).unwrap_or_default();
    is_reclaimed(&pod, &settings("").policy).then(|| Borrower { pod: Arc::new(pod), on_node, in_zones, spared: None })
}

fn answer(Case { plugin, call, input, .. }: &Case) -> Value {
    let rates = |name: &String| {
        (name.clone(), Rates { soft: input.soft.get(name).copied(), hard: input.hard.get(name).copied() })
    };
    let planner = Planner::new(Terms {
        rates: input.hard.keys().chain(input.soft.keys()).map(rates).collect(),
        skip_zero: input.skip_zero.iter().cloned().collect(),
        least_in_zone: 0.0,
        grace: Some(Duration::from_secs(input.grace)),
        toleration: Duration::from_secs(input.tolerance),
    });
    let plugin = if plugin == "node" { planner.node } else { planner.numa };
    let zone = |(id, list): (&String, &Option<ResourceList>)| Zone {
        kind: NUMA.into(),
        id: id.clone(),
        allocatable: list.as_ref().map(amounts).unwrap_or_default(),
    };
    let supply = Supply { node: amounts(&input.allocatable), zones: input.zones.iter().map(zone).collect() };
    let pods: Vec<_> = input.pods.iter().filter_map(borrower).collect();
    let names = |pods: Vec<&Borrower>| pods.iter().map(|each| each.pod.metadata.name.clone()).collect::<Vec<_>>();
    let number = |amount: f64| serde_json::from_str::<Value>(&amount.to_string()).unwrap();
    match call.as_str() {
        "ThresholdMet" => {
            let verdict = plugin.threshold_met(&supply, &pods).unwrap();
            verdict.breach().map_or(json!({"met": "NOT_MET"}), |load| {
                json!({
                    "met": if load.met() == Met::Hard { "HARD_MET" } else { "SOFT_MET" },
                    "scope": load.scope.to_string(),
                    "threshold": load.threshold().map(number),
                    "observed": number(load.used),
                    "operator": "GREATER_THAN",
                    "tolerance": verdict.toleration.as_secs(),
                })
            })
        }
        "GetTopEvictionPods" => match plugin.top_eviction_pods(&supply, &pods, &input.scope, input.top_n) {
            Ok(victims) => json!({"grace": victims.grace.map(|grace| grace.as_secs()), "pods": names(victims.pods)}),
            Err(_) => json!({"error": true}),
        },
        "GetEvictPods" => json!({"pods": names(plugin.evict_pods(&pods).unwrap())}),
        other => panic!("no such call: {other}"),
    }
}

#[test]
fn every_case_gets_its_expected_answer() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("../../../../tests/data/eviction-cases.json")).unwrap();
    assert_eq!(cases.len(), 32);
    for case in cases {
        assert_eq!(answer(&case), case.expect, "{}", case.id);
    }
}
