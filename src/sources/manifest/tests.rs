use super::*;
use crate::base::units::{CPU, MEMORY, Quantity};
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
fn whatever_else_seems_to_make_pods_is_named() {
    for (spec, fault) in [
        ("{override: {spec: {containers: []}}}", "line 3: spec.override.spec.containers"),
        ("{instances: 3, resources: {limits: {cpu: 4}}}", "line 3: spec.instances"),
        ("{driver: {cores: 2}}", "line 3: spec.driver.cores"),
        ("{templates: [{container: {image: a}}]}", "line 3: spec.templates[0].container.image"),
        ("{head: {spec: {containers: [{name: a}]}}, side: {resources: {limits: {a.com/gpu: 1}}}}", "line 3: spec.side"),
        ("{resources: {limits: {cpu: 40}}, more: {spec: {containers: [{name: a}]}}}", "line 3: spec.resources"),
        ("{trainer: {resourcesPerNode: {requests: {cpu: 40}}}}", "line 3: spec.trainer.resourcesPerNode"),
        ("{size: 8, worker: {spec: {containers: [{name: a}]}}}", "line 3: spec.size"),
        ("{}\nobjects: [{spec: {image: a}}]", "line 4: objects[0].spec.image"),
    ] {
        let odd =
            format!("apiVersion: a.com/v1\nkind: Odd\nspec: {spec}\nmetadata: {{name: x}}\n---\n{}", pod("image: a"));
        let unjudged = parse("m.yaml".as_ref(), &odd).unwrap().unjudged;
        let said = text::join(unjudged, "\n");
        assert!(said.starts_with(&format!("Odd x is not judged: m.yaml: {fault}")), "{said}");
    }
    let misspelt = parse("m.yaml".as_ref(), "kind: Pods\nspec: {containers: [{name: app}]}").unwrap();
    assert!(misspelt.unjudged[0].why.ends_with("did you mean Pod?"));
}

#[test]
fn what_makes_no_pods_is_passed_over() {
    for (version, kind, spec) in [
        ("v1", "PersistentVolumeClaim", "{resources: {requests: {storage: 1Gi}}}"),
        ("v1", "LimitRange", "{limits: [{default: {cpu: 1}}]}"),
        ("autoscaling/v2", "HorizontalPodAutoscaler", "{minReplicas: 2}"),
        ("monitoring.coreos.com/v1", "ServiceMonitor", "{endpoints: [{port: web}]}"),
        ("serving.kserve.io/v1alpha1", "ServingRuntime", "{containers: [{name: a}]}"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "{default: {replicas: 1}}"),
    ] {
        let text = format!("apiVersion: {version}\nkind: {kind}\nspec: {spec}");
        assert!(error(&text).ends_with(&format!("only {kind}")), "{text}");
    }
}

#[test]
fn each_workload_has_its_count() {
    let template = "template: {spec: {containers: [{name: app}]}}";
    for (head, spec, expected) in [
        ("kind: Deployment", format!("{template}, replicas: 5"), 5),
        ("kind: StatefulSet", format!("{template}, replicas: 0"), 0),
        ("kind: DaemonSet", template.into(), 1),
        ("kind: Job", format!("{template}, parallelism: 8, completions: 3"), 3),
        ("kind: CronJob", format!("jobTemplate: {{spec: {{{template}, parallelism: 2}}}}"), 2),
        ("apiVersion: a.com/v1\nkind: Set", format!("jobs: [{{replicas: 2, job: {{parallelism: 3, {template}}}}}]"), 6),
    ] {
        assert_eq!(found(&format!("{head}\nspec: {{{spec}}}"))[0].replicas, expected, "{head}");
    }
}

#[test]
fn folders_are_read_as_kubectl_reads_them() {
    let named = |name| pod("image: a").replace("name: p", &format!("name: {name}"));
    let (a, b, c) = (named("a"), named("b"), named("c"));
    let files = [("b.yml", &*b), ("a.yaml", &a), ("s.json", r#"{"kind": "Service"}"#), ("x.md", "["), ("z/c.yaml", &c)];
    let folder = crate::testing::folder(&files);
    let names = |recursive| {
        let found = read(&[folder.path().into()], recursive).unwrap();
        text::join(found.workloads.into_iter().map(|workload| workload.name), " ")
    };
    assert_eq!([names(false), names(true)], ["a b", "a b c"]);
}

/// The class of a custom resource's one pod, and its containers' requests.
fn launched(head: &str, spec: &str) -> String {
    let [workload] = &found(&format!("{head}\nspec: {spec}"))[..] else { panic!("not one pod") };
    let pod = &workload.pod.spec;
    let described = pod.init_containers.iter().chain(&pod.containers).map(|container| {
        let amount = |(name, amount): (&String, &Quantity)| match name == CPU {
            true => format!("{}m", amount.millis()),
            false => format!("{name}={}", crate::base::units::amount(name, amount.value())),
        };
        format!("{} {}", container.name, text::join(container.resources.requests.iter().map(amount), " "))
    });
    format!("{:?}: {}", pod.qos(), text::join(described, ", "))
}

#[test]
fn knatives_sidecar_makes_the_pod_burstable_unless_it_is_given_limits() {
    let head = "apiVersion: serving.knative.dev/v1\nkind: Service";
    let pod = "spec: {containers: [{resources: {limits: {cpu: 2, memory: 4Gi}}}]}";
    let plain = launched(head, &format!("{{template: {{{pod}}}}}"));
    assert_eq!(plain, "Burstable: user-container 2000m memory=4Gi, queue-proxy 25m");
    let limits = "queue.sidecar.serving.knative.dev/cpu-resource-limit: 25m, \
                  queue.sidecar.serving.knative.dev/memory-resource-limit: 1Gi";
    let limited = launched(head, &format!("{{template: {{metadata: {{annotations: {{{limits}}}}}, {pod}}}}}"));
    assert_eq!(limited, "Guaranteed: user-container 2000m memory=4Gi, queue-proxy 25m memory=1Gi");
}

#[test]
fn kserve_adds_its_defaults_and_its_helpers() {
    let head = "apiVersion: serving.kserve.io/v1beta1\nkind: InferenceService";
    let standard = format!("{head}\nmetadata: {{annotations: {{serving.kserve.io/deploymentMode: Standard}}}}");
    let model =
        |uri| format!("{{predictor: {{model: {{storageUri: '{uri}', resources: {{limits: {{a.com/gpu: 3}}}}}}}}}}");
    let server = "kserve-container a.com/gpu=3 1000m memory=2Gi";
    assert_eq!(launched(head, &model("pvc://m")), format!("Burstable: {server}, queue-proxy 25m"));
    assert_eq!(launched(&standard, &model("pvc://m")), format!("Guaranteed: {server}"));
    assert_eq!(
        launched(&standard, &model("s3://m")),
        format!("Burstable: storage-initializer 100m memory=100Mi, {server}")
    );
}

#[test]
fn kubevirts_launcher_has_the_machines_cpus_and_its_overhead() {
    let launcher = |domain: &str| {
        let spec = format!("{{template: {{spec: {{domain: {{{domain}}}}}}}}}");
        launched("apiVersion: kubevirt.io/v1\nkind: VirtualMachine", &spec).split(',').next().unwrap().to_owned()
    };
    let pinned = "cpu: {cores: 2, threads: 2, dedicatedCpuPlacement: true, isolateEmulatorThread: true}";
    assert_eq!(launcher("cpu: {cores: 4}, memory: {guest: 512Mi}"), "Burstable: compute 400m memory=805Mi");
    assert_eq!(launcher(&format!("{pinned}, memory: {{guest: 4Gi}}")), "Guaranteed: compute 5000m memory=4.3Gi");
    let rest = "memory: {guest: 4Gi, hugepages: {pageSize: 1Gi}}, devices: {gpus: [{deviceName: a.com/gpu}]}";
    let whole = "Guaranteed: compute a.com/gpu=1 5000m hugepages-1Gi=4Gi memory=1.3Gi";
    assert_eq!(launcher(&format!("{pinned}, {rest}")), whole);
}
