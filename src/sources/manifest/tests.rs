use super::*;
use crate::base::units::{CPU, MEMORY};
use crate::model::cluster::Qos;

fn found(text: &str) -> Vec<Workload> {
    parse("m.yaml".as_ref(), text).unwrap().workloads
}

fn names(text: &str) -> Vec<String> {
    found(text).iter().map(|workload| format!("{} {}", workload.kind, workload.name)).collect()
}

fn error(text: &str) -> String {
    parse("m.yaml".as_ref(), text).unwrap_err().to_string()
}

/// `fields` are the container's, and start on line 6.
fn pod(fields: &str) -> String {
    format!(
        "kind: Pod\nmetadata: {{name: p}}\nspec:\n  containers:\n  - name: app\n    {}\n",
        fields.replace('\n', "\n    ")
    )
}

#[test]
fn quantities_mean_the_same_however_they_are_written() {
    for (cpu, memory, millis, bytes) in [
        ("0.5", "1G", 500, 1_000_000_000),
        ("500m", "1e3", 500, 1000),
        ("'.5'", "\"1e9\"", 500, 1_000_000_000),
        ("2", "1073741824", 2000, 1 << 30),
        ("2.0", "1.5Gi", 2000, 3 << 29),
        ("0.9999", "129M", 1000, 129_000_000),
    ] {
        let spec = found(&pod(&format!("resources: {{limits: {{cpu: {cpu}, memory: {memory}}}}}"))).remove(0).pod.spec;
        assert_eq!((spec.requests()[CPU].millis(), spec.requests()[MEMORY].value()), (millis, bytes));
        assert_eq!(spec.qos(), Qos::Guaranteed, "limits alone are enough");
    }
}

#[test]
fn anchors_merge_keys_comments_and_crlf_change_nothing() {
    let text =
        pod("resources: # sized\n  limits: &size {cpu: 2, memory: 1Gi}\n  requests:\n    <<: *size\n    cpu: 2000m");
    assert_eq!(found(&text.replace('\n', "\r\n"))[0].pod.spec.qos(), Qos::Guaranteed);
}

#[test]
fn helm_output_gives_its_workloads_and_nothing_else() {
    let template = "template: {spec: {containers: [{name: app, resources: null}], nodeSelector: null}}";
    let text = format!(
        "---\n# Source: empty.yaml\n---\nkind: ConfigMap\ndata: {{9000: tcp, spec: x}}\n---\n\
         apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\nspec: {{{template}}}\n---\n\
         kind: CronJob\nmetadata: {{name: nightly}}\nspec: {{jobTemplate: {{spec: {{{template}}}}}}}\n---\n\
         apiVersion: batch.volcano.sh/v1\nkind: Job\nmetadata: {{name: mpi}}\nspec: {{tasks: [{{{template}}}, {{{template}}}]}}\n"
    );
    let tasks = ["Job mpi (spec.tasks[0].template.spec)", "Job mpi (spec.tasks[1].template.spec)"];
    assert_eq!(names(&text), ["Deployment web", "CronJob nightly", tasks[0], tasks[1]]);
}

#[test]
fn lists_are_opened() {
    let rest = r#""metadata": {"name": "p"}, "spec": {"containers": [{"name": "app"}]}"#;
    assert_eq!(names(&format!(r#"{{"kind": "List", "items": [{{"kind": "Pod", {rest}}}]}}"#)), ["Pod p"]);
    assert_eq!(names(&format!(r#"{{"kind": "PodList", "items": [{{{rest}}}]}}"#)), ["Pod p"]);
}

#[test]
fn a_fault_gives_the_file_line_and_field() {
    for (fields, line, fault) in [
        ("resources:\n  limits:\n    cpu: two", 8, "resources.limits.cpu: \"two\" is not a quantity"),
        ("resources:\n  limits:\n    memory: 1GB", 8, "resources.limits.memory: \"1GB\" is not a quantity"),
        ("resources:\n  limits: {cpu: 1}\n  requests: {cpu: 2}", 8, "resources.requests.cpu: is more than its limit"),
        ("resources:\n  limits: {cpus: 1}", 7, "resources.limits.cpus: is not a resource; did you mean `cpu`?"),
        ("resources:\n  requests: {a.com/gpu: 1}", 7, "resources.requests.a.com/gpu: needs a limit"),
        ("resources:\n  limits: {a.com/gpu: 0.5}", 7, "resources.limits.a.com/gpu: must be a whole number"),
        ("resources:\n  limits: {cpu: 1, hugepages-2Mi: 512}", 7, "resources.limits.hugepages-2Mi: must be a multiple"),
        ("resources:\n  limit: {cpu: 1}", 7, "resources.limit: is not a field"),
        ("resources:\nlimits: {cpu: 1}", 7, "limits: belongs under `resources`"),
        ("restartPolicy: always", 6, "restartPolicy: must be Always"),
        ("resource: {limits: {cpu: 1}}", 6, "resource: is not a field; did you mean `resources`?"),
    ] {
        let message = error(&format!("---\n---\nkind: Service\n---\n{}", pod(fields)));
        assert!(message.starts_with(&format!("m.yaml: line {}: spec.containers[0].{fault}", line + 4)), "{message}");
    }
}

#[test]
fn a_fault_in_json_has_its_line_too() {
    let text = "{\"kind\": \"Pod\",\n\t\"spec\": {\"containers\": [\n\t\t{\"name\": \"a\"},\n\t\t{\"name\": \"a\"}]}}";
    assert_eq!(error(text), "m.yaml: line 4: spec.containers[1].name: each container needs a name of its own");
}

#[test]
fn a_file_without_a_usable_pod_is_an_error() {
    assert_eq!(error(""), "m.yaml: there is no Pod and no workload with a pod template");
    assert!(error("kind: Service").ends_with(", only Service"));
    assert!(error("replicaCount: 2").starts_with("m.yaml: line 1: kind: is missing"));
    assert!(
        error("kind: Job\nspec:\n  template: {}")
            .starts_with("m.yaml: line 3: spec.template.spec.containers: must be a list")
    );
    assert!(error("kind: Pod\nspec: [\n").contains("line 2"));
    assert!(error(&pod("image: {{ .Values.image }}")).ends_with("pass the output of `helm template`"));
}

#[test]
fn what_is_indented_too_little_is_not_dropped_in_silence() {
    let with = |lines: &str| error(&(pod("resources: {requests: {cpu: 4}}") + lines));
    assert!(with("initContainers: []").ends_with("line 7: initContainers: belongs under `spec`; indent it"));
    assert!(with("  resources: {limits: {a.com/gpu: 3}}").ends_with("under a container to ask for a.com/gpu"));
    assert!(with("  resources: {limits: {cpu: 1}}").ends_with("limits.cpu: is less than the containers request"));
}

#[test]
fn an_odd_pod_in_an_unknown_kind_is_a_warning_unless_it_is_the_only_one() {
    for (odd, fault) in [
        ("apiVersion: a.com/v1\nkind: Queue\nspec: {override: {spec: {containers: []}}}", "line 3: spec.override"),
        ("kind: Pods\nspec: {containers: [{name: app}]}", "line 1: kind: a Pods has containers"),
    ] {
        let found = parse("m.yaml".as_ref(), &format!("{odd}\n---\n{}", pod("image: a"))).unwrap();
        assert_eq!((found.workloads.len(), found.warnings.len()), (1, 1));
        assert!(found.warnings[0].contains(fault) && error(odd).contains(fault), "{:?}", found.warnings);
    }
}
