//! `plan` on a saved cluster. The zones of worker-0 have 4 and 2 CPUs free, and those of worker-1 have 3 and 6.

use serde_json::{Value, json};

use crate::program::{FULL_SNAPSHOT, Outcome, Scratch, in_repository, numawatch, numawatch_with};

const CLUSTER: &str = "tests/data/cluster-v1.json";

pub(crate) fn deployment(scratch: &Scratch, name: &str, cpus: u32, replicas: u32) -> String {
    let container = json!({"name": "app", "resources": {"limits": {"cpu": cpus, "memory": "256Mi"}}});
    let spec =
        json!({"replicas": replicas, "template": {"spec": {"schedulerName": "numawatch", "containers": [container]}}});
    let manifest = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec});
    scratch.write(&format!("{name}.json"), manifest.to_string())
}

pub(crate) fn configuration(scratch: &Scratch, keys: &str) -> String {
    let header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration";
    scratch.write("config.yaml", format!("{header}\n{keys}"))
}

pub(crate) fn plan(arguments: &[&str]) -> Outcome {
    numawatch(&[&["plan"], arguments, &["--from", CLUSTER, "-o", "json"]].concat())
}

fn refused(outcome: Outcome) -> Value {
    assert_eq!(outcome.status, Some(1), "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[test]
fn room_lists_its_moves() {
    let scratch = Scratch::new();
    assert_eq!(plan(&["room", &deployment(&scratch, "small", 4, 1)]).json()["moves"], json!([]));
    let web = deployment(&scratch, "web", 7, 1);
    let moved = &plan(&["room", &web]).json()["moves"][0];
    assert_eq!([&moved["namespace"], &moved["from"], &moved["to"]], ["default", "worker-1", "worker-0"]);
    assert!(moved["name"].as_str().unwrap().starts_with("queue-"));
    assert_eq!(refused(plan(&["room", &web, "-l", "kubernetes.io/hostname=worker-0"]))["proven"], true);
    assert_eq!(refused(plan(&["room", &web, "--search-time", "0s"]))["proven"], false);
}

#[test]
fn drain_finds_each_pod_a_place_or_says_who_has_none() {
    assert_eq!(plan(&["drain", "worker-0"]).json()["moves"][1]["to"], "worker-1");
    assert_eq!(plan(&["drain", "--any-one"]).json()["moves"].as_array().unwrap().len(), 4);
    assert_eq!(refused(plan(&["drain", "worker-0", "worker-1"]))["stranded"].as_array().unwrap().len(), 4);
    assert_eq!(plan(&["drain", "worker-1", "-l", "kubernetes.io/hostname=worker-0"]).json()["found"], true);
    plan(&["drain", "worker-9"]).fails_with(&["there is no node worker-9"]);
}

#[test]
fn config_judges_each_pod() {
    let scratch = Scratch::new();
    let file = |more: &str| configuration(&scratch, more);
    let answer = plan(&["config", &file("")]).json();
    assert_eq!(answer["nodes"][0]["refusesCheckpoints"].as_object().unwrap().len(), 2);
    let keys = "cpuManagerPolicy: static\nreservedSystemCPUs: 0-1\ntopologyManagerPolicy: single-numa-node";
    let answer = refused(plan(&["config", &file(&keys.replace("0-1", "0-2,8-10"))]));
    let lost = answer["pods"].as_array().unwrap().iter().filter(|pod| pod["admitted"] == false);
    assert_eq!(Vec::from_iter(lost.map(|pod| &pod["name"])), ["db-0"]);
    for (more, fault) in [
        ("cpuManagerPolicyOptions: {full-pcpu-only: 'true'}", "there is no option full-pcpu-only"),
        ("cpuManagerPolicyOptions: {full-pcpus-only: 'yes'}", "does not take the value"),
        ("evictionHard: {memory.available: 100MB}", "memory.available is 100MB"),
        ("evictionHard: {memory.available: '0'}", "a quantity above 0"),
        ("evictionHard: {nodefs.available: 101%}", "nodefs.available is 101%"),
        ("evictionHard: {memory.free: 1Gi}", "no signal memory.free"),
        ("memoryManagerPolicy: static", "must be None or Static"),
        ("memoryManagerPolicy: Static", "must equal the 100Mi"),
    ] {
        let answer = refused(plan(&["config", &file(&format!("{keys}\n{more}"))]));
        assert!(answer["nodes"][0]["refusesFile"].to_string().contains(fault), "{answer}");
    }
    let gates = "featureGates: {Nope: true, PodLevelResourceManagers: true, PodLevelResources: true, AllBeta: true}";
    let answer = plan(&["config", &file(&format!("evictionHard: {{}}\n{gates}"))]).json();
    assert_eq!(answer["nodes"][0]["uncheckedGates"], json!(["Nope", "PodLevelResourceManagers"]));
    plan(&["config", &scratch.write("bare.yaml", "kind: KubeletConfiguration")]).fails_with(&["apiVersion"]);
    plan(&["config", &deployment(&scratch, "web", 1, 1)]).fails_with(&["not a KubeletConfiguration"]);
}

#[test]
fn nodes_counts_from_a_node_or_a_snapshot() {
    let scratch = Scratch::new();
    let web = deployment(&scratch, "web", 7, 5);
    assert_eq!(plan(&["nodes", &web, "--like", "worker-0"]).json()["nodes"], 3);
    assert_eq!(
        refused(plan(&["nodes", &deployment(&scratch, "wide", 9, 1), "--like", "worker-0"]))["nodes"],
        json!(null)
    );
    let alone = numawatch_with(&[("NUMAWATCH_OUTPUT", "json")], &["plan", "nodes", &web, "--like", FULL_SNAPSHOT]);
    assert!(alone.stderr.contains("counts from none"));
    assert_eq!(alone.json()["nodes"], 3);
}

#[test]
fn a_file_of_the_wrong_kind_or_version_is_named() {
    let (scratch, saved) = (Scratch::new(), std::fs::read_to_string(in_repository(CLUSTER)).unwrap());
    let from = |text: &str| numawatch(&["plan", "drain", "worker-0", "--from", &scratch.write("saved.json", text)]);
    from(&saved.replacen(r#""version":1"#, r#""version":2"#, 1)).fails_with(&["version 2", "upgrade"]);
    from(&saved.replace(r#""template":0"#, r#""template":99"#)).fails_with(&["that the file lacks"]);
    from(&saved[..saved.len() / 2]).fails_with(&["saved.json"]);
    numawatch(&["plan", "drain", "worker-0", "--from", FULL_SNAPSHOT]).fails_with(&["capture -A"]);
    numawatch(&["scan", "--from", CLUSTER]).fails_with(&["plan --from"]);
    plan(&["drain", "worker-0", "-n", "shop"]).fails_with(&["--namespace has no effect"]);
}

#[test]
fn a_node_whose_object_nobody_keeps_is_not_judged() {
    let (scratch, saved) = (Scratch::new(), std::fs::read_to_string(in_repository(CLUSTER)).unwrap());
    let neglected = r#"{"neglected": {"worker-0": "no agent", "worker-1": "no agent"},"#;
    let saved = scratch.write("saved.json", saved.replacen('{', neglected, 1));
    let (small, file) = (deployment(&scratch, "small", 1, 1), configuration(&scratch, ""));
    for question in
        [&["room", &small][..], &["drain", "worker-0"], &["config", &file], &["nodes", &small, "--like=worker-0"]]
    {
        let outcome = numawatch(&[&["plan"], question, &["--from", &saved]].concat());
        assert_eq!(outcome.status, Some(2), "{question:?}: {}", outcome.stdout);
        assert!((outcome.stdout + &outcome.stderr).contains("no agent"), "{question:?}");
    }
}

#[test]
fn the_page_says_whose_data_is_lost_and_lets_kubectl_delete_it() {
    let (scratch, saved) = (Scratch::new(), std::fs::read_to_string(in_repository(CLUSTER)).unwrap());
    let saved = scratch.write("saved.json", saved.replace(r#""volumes":[]"#, r#""volumes":[{"emptyDir":{}}]"#));
    let page = |question: &[&str]| numawatch(&[&["plan"], question, &["--from", &saved]].concat()).text();
    for question in [["room", &deployment(&scratch, "web", 7, 1)], ["drain", "worker-1"], ["drain", "--any-one"]] {
        assert!(page(&question).contains("Data lost:   the emptyDir volumes of default/"), "{question:?}");
    }
    assert!(page(&["drain", "worker-1"]).contains("kubectl drain worker-1 --ignore-daemonsets --delete-emptydir-data"));
}
