//! The pod of a Knative revision, under Knative Serving's default settings.
//!
//! It follows `makePodSpec` and `createQueueResources` in Knative's `pkg/reconciler/revision/resources`.

use serde_json::{Value, json};

use super::field::{Fault, Field};
use super::pod::{self, Made};

const SIDECAR: &str = "queue.sidecar.serving.knative.dev";
const MIN_SCALE: [&str; 2] = ["autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/minScale"];
pub(super) const ASSUMED: &str = "Knative's settings for its queue-proxy sidecar. By default that has no limits, \
                                  so the pod is not Guaranteed and gets no exclusive CPUs";

pub(super) fn revision(template: &Field) -> Result<Made, Fault> {
    let annotations = template.get("metadata").get("annotations");
    let mut copy = template.value.clone();
    for (list, default_name) in [("initContainers", "init-container"), ("containers", "user-container")] {
        let containers = copy.pointer_mut(&format!("/spec/{list}")).and_then(Value::as_array_mut);
        name_containers(containers.map_or(&mut [], Vec::as_mut_slice), default_name);
    }
    if let Some(containers) = copy.pointer_mut("/spec/containers").and_then(Value::as_array_mut) {
        containers.push(queue_proxy(&annotations)?);
    }
    let least = MIN_SCALE.iter().find_map(|key| annotations.value[key].as_str()?.parse().ok());
    let made = Made::new(template, pod::candidate(&template.holding(&copy))?, least.unwrap_or(1).max(1));
    Ok(made.assuming(ASSUMED))
}

pub(super) fn name_containers(containers: &mut [Value], default_name: &str) {
    let is_alone = containers.len() == 1;
    let unnamed = containers.iter_mut().filter_map(Value::as_object_mut).filter(|keys| !keys.contains_key("name"));
    for (number, container) in unnamed.enumerate() {
        let name = if is_alone { default_name.into() } else { format!("{default_name}-{number}") };
        container.insert("name".into(), name.into());
    }
}

pub(super) fn queue_proxy(annotations: &Field) -> Result<Value, Fault> {
    let annotation = |name: &str| annotations.get(&format!("{SIDECAR}/{name}"));
    let shares = ["resource-percentage", "resourcePercentage"].map(annotation);
    if let Some(share) = shares.iter().find(|share| !share.value.is_null()) {
        return Err(share.fault("is deprecated and not modelled; give the sidecar's requests and limits instead"));
    }
    let mut resources = json!({"requests": {"cpu": "25m"}});
    for resource in ["cpu", "memory", "ephemeral-storage"] {
        for (bound, list) in [("request", "requests"), ("limit", "limits")] {
            if let Some(amount) = annotation(&format!("{resource}-resource-{bound}")).value.as_str() {
                resources[list][resource] = amount.into();
            }
        }
    }
    Ok(json!({"name": "queue-proxy", "resources": resources}))
}
