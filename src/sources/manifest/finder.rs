//! Which pods an object makes, by its kind.

use serde_json::Value;

use super::field::{Fault, Field};
use super::pod::{self, Made};
use super::{Found, Workload, knative, kserve, kubevirt};

const TEMPLATE: &[&str] = &["spec", "template"];
/// Where the built-in kinds keep their pod template.
const TEMPLATES: [(&str, &[&str]); 9] = [
    ("Pod", &[]),
    ("PodTemplate", &["template"]),
    ("Deployment", TEMPLATE),
    ("StatefulSet", TEMPLATE),
    ("DaemonSet", TEMPLATE),
    ("ReplicaSet", TEMPLATE),
    ("ReplicationController", TEMPLATE),
    ("Job", TEMPLATE),
    ("CronJob", &["spec", "jobTemplate", "spec", "template"]),
];
/// Custom kinds that describe containers or amounts, and start no pod themselves.
const DESCRIPTIONS: [&str; 9] = [
    "ClusterPolicy.kyverno.io",
    "Policy.kyverno.io",
    "ClusterServingRuntime.serving.kserve.io",
    "ServingRuntime.serving.kserve.io",
    "ClusterStorageContainer.serving.kserve.io",
    "VirtualMachineClusterInstancetype.instancetype.kubevirt.io",
    "VirtualMachineInstancetype.instancetype.kubevirt.io",
    "NodePool.karpenter.sh",
    "Queue.scheduling.volcano.sh",
];

/// Something in a custom resource that looks like a pod. Such kinds have rules of their own, so it need not stop the rest.
pub(super) struct Doubt {
    pub kind: String,
    pub name: String,
    pub fault: Fault,
}

/// Adds a document's workloads to `found`.
pub(super) fn search(document: &Field, found: &mut Found) -> Result<Vec<Doubt>, Fault> {
    let mut finder = Finder { found, doubts: Vec::new() };
    finder.object(document, None)?;
    Ok(finder.doubts)
}

struct Finder<'a> {
    found: &'a mut Found,
    doubts: Vec<Doubt>,
}

impl Finder<'_> {
    /// The items of a typed list, such as a PodList, carry no kind of their own.
    fn object(&mut self, object: &Field, implied_kind: Option<&str>) -> Result<(), Fault> {
        if object.value.is_array() {
            return object.children().try_for_each(|item| self.object(&item, implied_kind));
        }
        let Some(kind) = object.value["kind"].as_str().or(implied_kind) else {
            let problem = "is missing; expected a Kubernetes object such as a Pod or a Deployment";
            return Err(object.get("kind").fault(problem));
        };
        if let Some(item_kind) = kind.strip_suffix("List").filter(|_| object.value["items"].is_array()) {
            return self.object(&object.get("items"), Some(item_kind).filter(|kind| !kind.is_empty()));
        }
        let pods = pods_of(object, kind)?;
        if pods.is_empty() {
            self.found.other_kinds.insert(kind.into());
        }
        let metadata = &object.value["metadata"];
        let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default();
        let has_several = pods.len() > 1;
        let mut is_in_doubt = false;
        for made in pods {
            match made {
                Ok(Made { part, pod, replicas, assumed }) => {
                    let name = if has_several { format!("{name} ({part})") } else { name.into() };
                    let namespace = metadata["namespace"].as_str().filter(|name| !name.is_empty()).map(Into::into);
                    self.found.workloads.push(Workload { kind: kind.into(), namespace, name, pod, replicas, assumed });
                }
                Err(_) if is_in_doubt => {}
                Err(fault) => {
                    is_in_doubt = true;
                    self.doubts.push(Doubt { kind: kind.into(), name: name.into(), fault });
                }
            }
        }
        Ok(())
    }
}

/// A fault in a built-in kind is an error, since the API server would refuse it.
fn pods_of(object: &Field, kind: &str) -> Result<Vec<Result<Made, Fault>>, Fault> {
    let group = object.value["apiVersion"].as_str().and_then(|version| version.split_once('/')).unzip().0;
    let spec = object.get("spec");
    Ok(match (group.unwrap_or_default(), kind) {
        ("serving.knative.dev", "Service" | "Configuration") => vec![knative::revision(&spec.get("template"))],
        ("serving.knative.dev", "Revision") => vec![knative::revision(object)],
        ("serving.kserve.io", "InferenceService") => kserve::components(object),
        ("kubevirt.io", "VirtualMachineInstance") => vec![kubevirt::instance(object, 1)],
        ("kubevirt.io", "VirtualMachine" | "VirtualMachineInstanceReplicaSet") => {
            vec![replicas(&spec).and_then(|count| kubevirt::machine(&spec, count))]
        }
        ("pool.kubevirt.io", "VirtualMachinePool") => {
            let machine = spec.get("virtualMachineTemplate").get("spec");
            vec![replicas(&spec).and_then(|count| kubevirt::machine(&machine, count))]
        }
        // Other API groups reuse kinds such as Job, with another layout.
        (group, _) if !group.contains('.') => built_in(object, kind)?,
        (group, _) if group == "apiextensions.k8s.io" || DESCRIPTIONS.contains(&&*format!("{kind}.{group}")) => {
            Vec::new()
        }
        (group, _) if group.ends_with(".k8s.io") => custom(&spec, 1),
        _ => {
            let parts = object.keys().filter(|key| !["metadata", "status"].contains(key));
            parts.flat_map(|key| custom(&object.get(key), 1)).collect()
        }
    })
}

fn built_in(object: &Field, kind: &str) -> Result<Vec<Result<Made, Fault>>, Fault> {
    let path = match TEMPLATES.iter().find(|(known, _)| known.eq_ignore_ascii_case(kind)) {
        Some((known, _)) if *known != kind => return Err(object.get("kind").fault(format!("must be written {known}"))),
        Some((_, path)) => path,
        None if object.value["spec"]["containers"].is_array() => {
            return Ok(vec![Err(object.get("kind").fault(format!("a {kind} has containers here; did you mean Pod?")))]);
        }
        None => return Ok(custom(&object.get("spec"), 1)),
    };
    let (mut holder, mut template) = (object.clone(), object.clone());
    for key in *path {
        (holder, template) = (template.clone(), template.get(key));
    }
    pod::check_indentation(&template)?;
    let mut made = from_template(&template, replicas(&holder)?)?;
    made.pod.constraints.is_daemon = kind == "DaemonSet";
    made.pod.constraints.has_claim_templates = holder.get("volumeClaimTemplates").children().next().is_some();
    Ok(vec![Ok(made)])
}

fn from_template(template: &Field, replicas: u32) -> Result<Made, Fault> {
    Ok(Made::new(&template.get("spec"), pod::candidate(template)?, replicas))
}

/// The count that stands beside a template.
fn replicas(holder: &Field) -> Result<u32, Fault> {
    let count = |key| holder.get(key).parse::<Option<u32>>();
    let parallel = count("parallelism")?.unwrap_or(1).min(count("completions")?.unwrap_or(u32::MAX));
    Ok(count("replicas")?.unwrap_or(parallel))
}

/// Custom resources put their pod templates anywhere. Whatever else in them looks like a pod is a fault.
fn custom(field: &Field, copies: u32) -> Vec<Result<Made, Fault>> {
    if field.value["spec"]["containers"].is_array() {
        return vec![from_template(field, copies)];
    }
    // Their rules are unknown, so a count that is no number is no fault.
    let copies = copies.saturating_mul(replicas(field).unwrap_or(1));
    let nested = field.children().filter(|child| child.value.is_object() || child.value.is_array());
    let mut pods: Vec<_> = nested.flat_map(|child| custom(&child, copies)).collect();
    if let Some(key) = sign_of_pods(field.value, !pods.is_empty()) {
        pods.push(Err(field.get(key).fault("this seems to make pods, but not from a pod template")));
    }
    pods
}

/// A key by which an operator's users ask for containers, for their resources, or for copies that we do not count.
fn sign_of_pods(value: &Value, is_above_pods: bool) -> Option<&str> {
    let is_compute = |name: &String| name == "cpu" || name == "memory" || name.contains('/') || name.contains("gpu");
    let asks = |amounts: &Value| amounts.as_object().is_some_and(|amounts| amounts.keys().any(is_compute));
    let is_sign = |(key, value): &(&String, &Value)| match key.as_str() {
        "containers" => value.is_array(),
        "image" | "imageName" => value.is_string(),
        "resources" if asks(value) => true,
        "cores" | "instances" => value.is_u64(),
        "replicas" => value.is_u64() && !is_above_pods,
        "size" | "count" => value.as_u64() > Some(1) && is_above_pods,
        _ => asks(&value["limits"]) || asks(&value["requests"]),
    };
    value.as_object()?.iter().find(is_sign).map(|(key, _)| key.as_str())
}
