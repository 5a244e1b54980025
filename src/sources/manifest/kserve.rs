//! The pods of a KServe InferenceService, under KServe's default settings and runtimes.
//!
//! It follows KServe's `pkg/apis/serving/v1beta1` and the `inferenceservice-config` that it ships.

use serde_json::{Value, json};

use super::field::{Fault, Field};
use super::knative;
use super::pod::{Made, container};
use crate::base::input;

const CONTAINER: &str = "kserve-container";
const MODE: &str = "serving.kserve.io/deploymentMode";
/// The keys under which a component has its server, with the fields of a container.
const SERVERS: [&str; 12] = [
    "model",
    "sklearn",
    "xgboost",
    "tensorflow",
    "pytorch",
    "triton",
    "onnx",
    "huggingface",
    "pmml",
    "lightgbm",
    "paddle",
    "art",
];
const ASSUMED: &str = "KServe's settings and serving runtimes, which are taken to be those that it ships";

pub(super) fn components(service: &Field) -> Vec<Result<Made, Fault>> {
    let annotations = service.get("metadata").get("annotations");
    let mode = annotations.get(MODE);
    if mode.value == "ModelMesh" {
        return vec![Err(mode.fault("its model is loaded into pods that ModelMesh shares out"))];
    }
    let is_on_knative = mode.value != "Standard" && mode.value != "RawDeployment";
    let components = ["predictor", "transformer", "explainer"].map(|key| service.get("spec").get(key));
    let is_there = |(rank, component): &(usize, &Field)| *rank == 0 || !component.value.is_null();
    let made = |(_, component)| pod_of(component, is_on_knative.then_some(&annotations));
    components.iter().enumerate().filter(is_there).map(made).collect()
}

/// A component has the fields of a pod's spec. On Knative, the service's annotations reach its sidecar.
fn pod_of(component: &Field, on_knative: Option<&Field>) -> Result<Made, Fault> {
    if !component.value["workerSpec"].is_null() {
        return Err(component.get("workerSpec").fault("a model that spans nodes is not modelled"));
    }
    let list = |key| component.get(key).parse::<Option<Vec<Value>>>().map(Option::unwrap_or_default);
    let (mut containers, mut init_containers) = (list("containers")?, list("initContainers")?);
    let server = SERVERS.iter().map(|key| &component.value[key]).find(|server| server.is_object());
    if let Some(server) = server {
        containers.insert(0, json!({"resources": server.get("resources").unwrap_or(&json!({}))}));
    }
    let Some(main) = containers.first_mut().filter(|main| main.is_object()) else {
        return Err(component.fault("has neither a model nor containers"));
    };
    knative::name_containers(std::slice::from_mut(main), CONTAINER);
    // Each is filled in by itself: a limit is not copied to its request.
    let mut defaulted = container(CONTAINER, ["1", "2Gi"], ["1", "2Gi"]);
    input::overlay(&mut defaulted, main.take());
    *main = defaulted;

    let stored_at = storage_uris(component.value, server, &containers[0]);
    if stored_at.iter().any(|uri| uri.starts_with("oci://")) {
        containers.push(container("modelcar", ["10m", "15Mi"], ["10m", "15Mi"]));
    }
    if stored_at.iter().any(|uri| !uri.starts_with("oci://") && !uri.starts_with("pvc://")) {
        init_containers.push(container("storage-initializer", ["100m", "100Mi"], ["1", "1Gi"]));
    }
    if ["logger", "batcher"].iter().any(|key| component.value[key].is_object()) {
        containers.push(container("agent", ["100m", "100Mi"], ["1", "1Gi"]));
    }
    containers.extend(on_knative.map(knative::queue_proxy).transpose()?);

    let mut pod = json!({"spec": component.value});
    (pod["spec"]["containers"], pod["spec"]["initContainers"]) = (containers.into(), init_containers.into());
    let replicas = component.get("minReplicas").parse::<Option<u32>>()?.unwrap_or(1).max(1);
    let made = Made::from_controller(component, &pod, replicas)?.assuming(ASSUMED);
    Ok(if on_knative.is_some() { made.assuming(knative::ASSUMED) } else { made })
}

fn storage_uris(component: &Value, server: Option<&Value>, main: &Value) -> Vec<String> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let of_server = server.into_iter().flat_map(|server| [&server["storageUri"], &server["storage"]["path"]]).cloned();
    let listed = items(&component["storageUris"]).into_iter().map(|entry| entry["uri"].clone());
    let variables = items(&main["env"]).into_iter().filter(|variable| variable["name"] == "STORAGE_URI");
    let all = of_server.chain(listed).chain(variables.map(|variable| variable["value"].clone()));
    all.filter_map(|uri| uri.as_str().map(str::to_owned)).collect()
}
