//! `fit` on a saved node, whose zones have 5 and 2 CPUs free.

use serde_json::{Value, json};

use crate::program::{FULL_SNAPSHOT, Outcome, Scratch, TWO_SOCKETS, in_repository, numawatch};

fn pod(name: &str, cpus: u32) -> String {
    let container = json!({"name": "app", "resources": {"limits": {"cpu": cpus, "memory": "256Mi"}}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container]}})
        .to_string()
}

fn fit(arguments: &[&str]) -> Outcome {
    numawatch(&[&["fit", "--from", FULL_SNAPSHOT], arguments].concat())
}

#[test]
fn another_policy_changes_the_verdict_on_a_snapshot() {
    let scratch = Scratch::new();
    let (wide, config) = (scratch.write("wide.json", pod("wide", 6)), "topologyManagerPolicy: best-effort");

    assert_eq!(fit(&[&wide]).status, Some(1));
    assert_eq!(fit(&[&wide, "--topology-manager-policy=best-effort"]).status, Some(0));
    assert_eq!(fit(&[&wide, "--kubelet-config", &scratch.write("config.yaml", config)]).status, Some(0));
}

#[test]
fn workloads_of_one_input_compete() {
    let scratch = Scratch::new();
    let [first, second, third] =
        [("first", 4), ("second", 3), ("third", 2)].map(|(name, cpus)| scratch.write(name, pod(name, cpus)));

    assert_eq!([fit(&[&first, &third]).status, fit(&[&second]).status], [Some(0); 2]);
    let all = fit(&[&first, &second, &third, "-o", "json"]);
    let workloads = &serde_json::from_str::<Value>(&all.stdout).unwrap()["workloads"];
    assert_eq!((all.status, [0, 1, 2].map(|at| workloads[at]["admitted"] == true)), (Some(1), [true, false, true]));
    assert_eq!(workloads[1]["leftOut"], "Pod second is left out: it fits alone, but not after Pod first");
}

#[test]
fn a_setting_that_takes_a_restart_of_the_kubelet_is_refused() {
    let scratch = Scratch::new();
    let small = scratch.write("small.json", pod("small", 1));

    for (config, complaint) in [
        ("reservedSystemCPUs: 0-3,8-11", "reserves CPUs 0-3,8-11, and the kubelet has reserved 0"),
        ("kubeReserved: {cpu: 1500m}", "reserves 2 CPUs"),
        ("reservedMemory: [{numaNode: 1, limits: {memory: 2Gi}}]", "reserves 2Gi of memory on NUMA 1"),
        ("cpuManagerPolicy: none", "cpuManagerPolicy: none"),
    ] {
        fit(&[&small, "--kubelet-config", &scratch.write("config.yaml", config)])
            .fails_with(&["--kubelet-config", complaint]);
    }
}

#[test]
fn a_kubelet_that_is_starting_gives_no_verdict() {
    let scratch = Scratch::new();
    let mut snapshot: Value = serde_json::from_slice(&std::fs::read(in_repository(FULL_SNAPSHOT)).unwrap()).unwrap();
    snapshot["listed"] = json!([]);
    let (node, small) =
        (scratch.write("node.json", snapshot.to_string()), scratch.write("small.json", pod("small", 1)));

    let outcome = numawatch(&["fit", &small, "--from", &node]);

    assert_eq!(outcome.status, Some(2));
    assert!(outcome.stdout.contains("cannot be predicted"), "{}", outcome.stdout);
}

#[test]
fn a_workload_is_judged_with_its_own_count_of_replicas() {
    let scratch = Scratch::new();
    let counts = |replicas: u32, flags: &[&str]| {
        let template: Value = serde_json::from_str(&pod("web", 2)).unwrap();
        let spec = json!({"replicas": replicas, "template": {"spec": template["spec"]}});
        let deployment =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
        let outcome = fit(&[&[&scratch.write("web.json", deployment.to_string()), "-o", "json"], flags].concat());
        let workload = serde_json::from_str::<Value>(&outcome.stdout).unwrap_or_default()["workloads"][0].clone();
        (outcome.status.unwrap(), workload["fit"].as_u64().zip(workload["wanted"].as_u64()))
    };

    assert_eq!(counts(5, &[]), (1, Some((3, 5))));
    assert_eq!(counts(5, &["--replicas", "2"]), (0, Some((2, 2))));
    assert_eq!(counts(0, &[]), (0, Some((1, 1))));
    assert_eq!(counts(70_000, &[]), (2, None));
}

#[test]
fn files_and_folders_are_named_as_in_kubectl() {
    let (scratch, other) = (Scratch::new(), Scratch::new());
    std::fs::create_dir(format!("{}/inner", scratch.path())).unwrap();
    scratch.write("a.yaml", pod("a", 1));
    scratch.write("inner/b.yaml", pod("b", 1));
    let lone = other.write("c.json", pod("c", 1));
    let names = |flags: &[&str]| {
        let answer = fit(&[&["-f", scratch.path(), "-f", &lone, "-o", "json"], flags].concat()).json();
        Vec::from_iter(answer["workloads"].as_array().unwrap().iter().map(|each| each["name"].clone()))
    };

    assert_eq!(names(&[]), ["a", "c"]);
    assert_eq!(names(&["-R"]), ["a", "b", "c"]);
}

#[test]
fn the_pods_of_kserve_knative_and_kubevirt_are_judged() {
    // The node has one GPU free, and gives out only whole cores.
    let gpus = ("nvidia.com/gpu: 3", "nvidia.com/gpu: 1", "TopologyAffinityError");
    let odd_cpu = (", isolateEmulatorThread: true", "", "SMTAlignmentError");
    for (file, (too_much, enough, reason)) in
        [("inference-service", gpus), ("knative-service", gpus), ("virtual-machine", odd_cpu)]
    {
        let fit = |file: &str| numawatch(&["fit", file, "--from", TWO_SOCKETS]);
        let file = format!("tests/data/custom-kinds/{file}.yaml");
        let smaller = std::fs::read_to_string(in_repository(&file)).unwrap().replace(too_much, enough);

        let refused = fit(&file);

        assert_eq!((refused.status, refused.stdout.contains(reason)), (Some(1), true), "{}", refused.stdout);
        fit(&Scratch::new().write("smaller.yaml", smaller)).text();
    }
}

#[test]
fn an_object_that_is_not_judged_leaves_no_yes() {
    let scratch = Scratch::new();
    let spec = json!({"image": "example.com/db:1", "replicas": 3, "resources": {"limits": {"cpu": 64}}});
    let custom = json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "big"}, "spec": spec});
    let custom = scratch.write("custom.json", custom.to_string());

    let outcome = fit(&[&custom, &scratch.write("small.json", pod("small", 1)), "-o", "json"]);

    let answer: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!((outcome.status, &answer["admitted"]), (Some(2), &Value::Null));
    assert!(answer["unjudged"][0].as_str().unwrap().starts_with("Database big is not judged"), "{answer}");
    assert_eq!(fit(&[&custom, &scratch.write("wide.json", pod("wide", 6))]).status, Some(1));
}

#[test]
fn a_newer_kubelet_gets_a_verdict_and_one_warning() {
    let scratch = Scratch::new();
    let newer = std::fs::read_to_string(in_repository(FULL_SNAPSHOT)).unwrap().replace("v1.34.3", "v1.41.0");
    let pods = [pod("one", 1), pod("two", 2)].join("\n---\n");

    let done = numawatch(&["fit", &scratch.write("pods.yaml", pods), "--from", &scratch.write("node.json", newer)]);

    assert_eq!(done.status, Some(0));
    assert_eq!((done.stdout + &done.stderr).matches("kubelet 1.41 is newer than numawatch knows").count(), 1);
}

#[test]
fn a_caveat_of_every_workload_is_printed_once() {
    let scratch = Scratch::new();
    scratch.write("a.json", pod("a", 2));
    scratch.write("b.json", pod("b", 2));

    let page = numawatch(&["fit", "-f", scratch.path(), "--from", TWO_SOCKETS]).text();

    assert_eq!(["Verdict:", "Not checked: the Node's allocatable"].map(|line| page.matches(line).count()), [2, 1]);
}
