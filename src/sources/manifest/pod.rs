//! What the API server does to a pod's resources before a kubelet sees them: defaults, then validation.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::field::{Fault, Field};
use crate::base::text;
use crate::base::units::{CPU, MEMORY, Quantity, is_extended, is_memory};
use crate::model::candidate::{Candidate, Constraints, Traits};
use crate::model::cluster::{PodSpec, Requirements};

const STANDARD_RESOURCES: [&str; 3] = [CPU, MEMORY, "ephemeral-storage"];
const RESOURCES_KEYS: [&str; 3] = ["limits", "requests", "claims"];
/// A slip in one of these would silently change the verdict.
const CONTAINER_KEYS: [&str; 2] = ["resources", "restartPolicy"];
const SPEC_KEYS: [&str; 5] = ["containers", "initContainers", "resources", "nodeSelector", "tolerations"];
const RESTART_POLICIES: [&str; 3] = ["Always", "OnFailure", "Never"];

/// One kind of pod that an object makes.
pub(super) struct Made {
    /// Where in the object it is described.
    pub part: String,
    pub pod: Candidate,
    pub replicas: u32,
    pub assumed: Vec<String>,
}

impl Made {
    pub(super) fn new(part: &Field, pod: Candidate, replicas: u32) -> Self {
        Self { part: part.path.to_string(), pod, replicas, assumed: Vec::new() }
    }

    /// `pod` is what a controller would make of `part`.
    pub(super) fn from_controller(part: &Field, pod: &Value, replicas: u32) -> Result<Self, Fault> {
        let pod = candidate(&Field::root(pod)).map_err(|fault| part.fault(format!("its pod is not valid: {fault}")))?;
        Ok(Self::new(part, pod, replicas))
    }

    pub(super) fn assuming(mut self, settings: &str) -> Self {
        self.assumed.push(settings.into());
        self
    }
}

/// A container that a controller adds. Each pair is of CPU and memory.
pub(super) fn container(name: &str, requests: [&str; 2], limits: [&str; 2]) -> Value {
    let [requests, limits] = [requests, limits].map(|[cpu, memory]| json!({CPU: cpu, MEMORY: memory}));
    json!({"name": name, "resources": {"requests": requests, "limits": limits}})
}

/// `holder` is a Pod or a pod template, where a key of the spec would be dropped without a word.
pub(super) fn check_indentation(holder: &Field) -> Result<(), Fault> {
    let stray = holder.keys().find(|key| SPEC_KEYS.contains(key));
    stray.map_or(Ok(()), |key| Err(holder.get(key).fault("belongs under `spec`; indent it")))
}

/// `holder` is a Pod or a pod template.
pub(super) fn candidate(holder: &Field) -> Result<Candidate, Fault> {
    let field = &holder.get("spec");
    check_spelling(field, &SPEC_KEYS)?;
    if field.value["containers"].as_array().is_none_or(Vec::is_empty) {
        return Err(field.get("containers").fault("must be a list of at least one container"));
    }
    let mut spec: PodSpec = field.parse()?;
    let mut constraints: Constraints = field.parse()?;
    let lists = ["initContainers", "containers"].map(|key| field.get(key));
    let mut names = BTreeSet::new();
    for (container, field) in
        spec.init_containers.iter_mut().chain(&mut spec.containers).zip(lists.iter().flat_map(Field::children))
    {
        check_spelling(&field, &CONTAINER_KEYS)?;
        if container.name.is_empty() || !names.insert(container.name.clone()) {
            return Err(field.get("name").fault("each container needs a name of its own"));
        }
        let policy = field.get("restartPolicy");
        if policy.value.as_str().is_some_and(|value| !RESTART_POLICIES.contains(&value)) {
            return Err(policy.fault("must be Always, OnFailure or Never"));
        }
        round(&mut container.resources);
        default_requests(&mut container.resources);
        check_resources(&container.resources, &field.get("resources"))?;
    }
    let sums = spec.peak(|container| &container.resources.requests);
    if let Some((name, _)) = spec.resources.limits.iter().find(|(name, limit)| sums.get(*name) > Some(*limit)) {
        return Err(field.get("resources").get("limits").get(name).fault("is less than the containers request"));
    }
    default_pod_level(&mut spec);
    check_resources(&spec.resources, &field.get("resources"))?;
    if let Some(name) = spec.resources.requests.keys().find(|name| *name != CPU && !is_memory(name)) {
        let problem = format!("takes only cpu, memory and hugepages; indent it under a container to ask for {name}");
        return Err(field.get("resources").fault(problem));
    }

    let ports: Vec<_> = lists
        .iter()
        .flat_map(Field::children)
        .flat_map(|container| Vec::from_iter(container.get("ports").children()))
        .collect();
    let is_on_host = |port: &Field| {
        field.value["hostNetwork"] == true || port.value["hostPort"].as_u64().is_some_and(|port| port > 0)
    };
    constraints.uses_host_ports = ports.iter().any(is_on_host);
    Ok(Candidate { spec, constraints, traits: Traits::of(holder.value), ..Candidate::default() })
}

/// Quantities are stored in thousandths, rounded up.
fn round(resources: &mut Requirements) {
    for amount in
        resources.requests.values_mut().chain(resources.limits.values_mut()).filter(|amount| !amount.is_whole())
    {
        *amount = Quantity::from_millis(amount.millis());
    }
}

fn default_requests(resources: &mut Requirements) {
    for (name, limit) in &resources.limits {
        resources.requests.entry(name.clone()).or_insert(*limit);
    }
}

/// With pod-level limits, a missing pod-level request is the containers' sum, or failing that the limit.
fn default_pod_level(spec: &mut PodSpec) {
    round(&mut spec.resources);
    if !spec.resources.limits.is_empty() {
        let sums = spec.peak(|container| &container.resources.requests);
        for (name, sum) in sums.into_iter().filter(|(name, _)| name == CPU || name == MEMORY) {
            spec.resources.requests.entry(name).or_insert(sum);
        }
        default_requests(&mut spec.resources);
    }
}

fn check_spelling(object: &Field, keys: &[&str]) -> Result<(), Fault> {
    for key in object.keys().filter(|key| !keys.contains(key)) {
        if key == "limits" || key == "requests" {
            return Err(object.get(key).fault("belongs under `resources`; indent it"));
        }
        let is_near = |known: &&&str| {
            key.len() < 2 * known.len() && strsim::osa_distance(&key.to_lowercase(), &known.to_lowercase()) <= 2
        };
        if let Some(known) = keys.iter().find(is_near) {
            return Err(object.get(key).fault(format!("is not a field; did you mean `{known}`?")));
        }
    }
    Ok(())
}

fn check_resources(resources: &Requirements, field: &Field) -> Result<(), Fault> {
    if let Some(key) = field.keys().find(|key| !RESOURCES_KEYS.contains(key)) {
        return Err(field.get(key).fault("is not a field; `resources` takes `limits`, `requests` and `claims`"));
    }
    for (name, request) in &resources.requests {
        if let Some(problem) = problem_with(name, *request, resources) {
            let written = field.get("requests").get(name);
            return Err(if written.value.is_null() { field.get("limits").get(name) } else { written }.fault(problem));
        }
    }
    Ok(())
}

fn problem_with(name: &str, request: Quantity, resources: &Requirements) -> Option<String> {
    let limit = resources.limits.get(name).copied();
    let page_size = name.strip_prefix("hugepages-");
    if let Some(size) = page_size {
        let Some(bytes) = size.parse().ok().map(Quantity::value).filter(|bytes| *bytes > 0) else {
            return Some("is not a hugepage size; write it like hugepages-2Mi".into());
        };
        if !request.value().is_multiple_of(bytes) {
            return Some(format!("must be a multiple of {size}: it counts bytes, not pages"));
        }
        if ![CPU, MEMORY].iter().any(|name| resources.requests.contains_key(*name)) {
            return Some("needs a cpu or memory request beside it".into());
        }
    } else if !name.contains('/') && !STANDARD_RESOURCES.contains(&name) {
        return Some(match text::suggestion(name, STANDARD_RESOURCES) {
            Some(known) => format!("is not a resource; did you mean `{known}`?"),
            None => "is not a resource; a device's name has a domain, like nvidia.com/gpu".into(),
        });
    }
    if is_extended(name) && !request.is_whole() {
        Some("must be a whole number".into())
    } else if (is_extended(name) || page_size.is_some()) && limit != Some(request) {
        Some("needs a limit of the same amount".into())
    } else {
        limit.filter(|limit| request > *limit).map(|_| "is more than its limit".into())
    }
}
