//! Each JSON output, whole. `UPDATE_GOLDEN=1` rewrites the files in `tests/golden`.
//!
//! The outputs that need a cluster are in `tests/e2e/test_golden.py`.

use std::fs;

use crate::plan::{configuration, deployment};
use crate::program::{FULL_SNAPSHOT, Outcome, Scratch, TWO_SOCKETS, in_repository, numawatch};

fn on_snapshot(arguments: &[&str]) -> Outcome {
    numawatch(&[arguments, &["--from", FULL_SNAPSHOT, "-o", "json"]].concat())
}

#[track_caller]
fn assert_golden(name: &str, status: i32, outcome: Outcome) {
    assert_eq!(outcome.status, Some(status), "{}", outcome.stderr);
    let file = in_repository(&format!("tests/golden/{name}.json"));
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(&file, &outcome.stdout).unwrap();
    }
    let golden = fs::read_to_string(&file).unwrap();
    let advice = "if that is meant, run again with UPDATE_GOLDEN=1 and review the diff";
    for (line, (printed, wanted)) in (1..).zip(outcome.stdout.lines().zip(golden.lines())) {
        assert_eq!(printed, wanted, "{}:{line} differs; {advice}", file.display());
    }
    assert_eq!(outcome.stdout.len(), golden.len(), "{} ends elsewhere; {advice}", file.display());
}

#[test]
fn scan() {
    assert_golden("scan", 0, on_snapshot(&["scan"]));
}

#[test]
fn scan_diff() {
    assert_golden("scan-diff", 1, on_snapshot(&["scan", "--diff", "tests/data/published.yaml"]));
}

#[test]
fn capture() {
    let mut outcome = numawatch(&["capture", "--from", TWO_SOCKETS]);
    let snapshot: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    outcome.stdout = outcome.stdout.replace(snapshot["takenAt"].as_str().unwrap(), "TIME");

    assert_golden("capture", 0, outcome);
}

#[test]
fn fit() {
    assert_golden("fit", 1, on_snapshot(&["fit", "tests/data/workloads.yaml", "--replicas", "2"]));
}

#[test]
fn top() {
    assert_golden("top", 0, on_snapshot(&["top"]));
}

#[test]
fn doctor() {
    assert_golden("doctor", 0, on_snapshot(&["doctor"]));
}

#[test]
fn evict() {
    assert_golden("evict", 0, on_snapshot(&["evict"]));
    assert_golden("evict-victims", 0, on_snapshot(&["evict", "--reclaimed-share", "0.05"]));
}

#[test]
fn explain() {
    assert_golden("explain", 0, on_snapshot(&["explain"]));
}

#[test]
fn explain_limit_range() {
    assert_golden("explain-limit-range", 0, on_snapshot(&["explain", "--limit-range"]));
}

#[test]
fn plan() {
    let (scratch, plan) = (Scratch::new(), crate::plan::plan);
    let web = deployment(&scratch, "web", 7, 1);
    let keys = "cpuManagerPolicy: static\nreservedSystemCPUs: 0-2,8-10\ntopologyManagerPolicy: single-numa-node";
    assert_golden("plan-room", 0, plan(&["room", &web]));
    assert_golden("plan-drain", 0, plan(&["drain", "worker-1"]));
    assert_golden("plan-drain-any-one", 0, plan(&["drain", "--any-one"]));
    assert_golden("plan-config", 1, plan(&["config", &configuration(&scratch, keys)]));
    assert_golden("plan-nodes", 0, plan(&["nodes", &web, "--like=worker-0", "--replicas=3"]));
}

#[test]
fn version() {
    let mut outcome = numawatch(&["version", "--client", "-o", "json"]);
    outcome.stdout = outcome.stdout.replace(env!("CARGO_PKG_VERSION"), "VERSION");

    assert_golden("version", 0, outcome);
}
