//! Finding the pods in Kubernetes manifests.

mod field;
mod pod;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::base::documents;
use crate::base::input::{self, InputError, MIB};
use crate::base::text;
use crate::model::candidate::Candidate;
use crate::sources::files;
use field::{Fault, Field};

const LIMIT: usize = 16 * MIB;
const LOCATED_DOUBTS: usize = 3;

/// Where the built-in kinds keep their pod template.
const TEMPLATES: [(&str, &[&str]); 9] = [
    ("Pod", &[]),
    ("PodTemplate", &["template"]),
    ("Deployment", &["spec", "template"]),
    ("StatefulSet", &["spec", "template"]),
    ("DaemonSet", &["spec", "template"]),
    ("ReplicaSet", &["spec", "template"]),
    ("ReplicationController", &["spec", "template"]),
    ("Job", &["spec", "template"]),
    ("CronJob", &["spec", "jobTemplate", "spec", "template"]),
];

/// A pod, or one pod template of a workload.
#[derive(Debug)]
pub(crate) struct Workload {
    pub kind: String,
    pub name: String,
    pub pod: Candidate,
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub workloads: Vec<Workload>,
    /// What looked like a pod in an object of an unknown kind, and why it was passed over.
    pub warnings: Vec<String>,
}

/// The path `-` is standard input.
pub(crate) fn read(path: &Path) -> Result<Found, InputError> {
    let origin = if path == Path::new("-") { Path::new("standard input") } else { path };
    parse(origin, &files::read_text(path, LIMIT)?)
}

/// Every pod in some YAML or JSON documents. Other kinds are passed over, and no pod at all is an error.
pub(crate) fn parse(origin: &Path, text: &str) -> Result<Found, InputError> {
    let documents = documents::all(origin, text).map_err(|error| match error {
        InputError::Malformed { problem, .. } if text.contains("{{") => {
            InputError::malformed(origin, format!("{problem}; if this is a chart, pass the output of `helm template`"))
        }
        other => other,
    })?;
    let (mut finder, mut doubts) = (Finder::default(), Vec::new());
    for (index, document) in documents.iter().enumerate() {
        finder
            .object(&Field::root(document), None)
            .map_err(|fault| InputError::malformed(origin, fault.located(text, index)))?;
        // Finding a line parses the text again, so only the first few get one.
        for fault in finder.doubts.drain(..) {
            doubts.push(if doubts.len() < LOCATED_DOUBTS { fault.located(text, index) } else { fault.to_string() });
        }
    }
    if let Some(doubt) = doubts.first().filter(|_| finder.workloads.is_empty()) {
        return Err(InputError::malformed(origin, doubt));
    }
    if finder.workloads.is_empty() {
        let others = if finder.other_kinds.is_empty() {
            String::new()
        } else {
            format!(", only {}", text::join(finder.other_kinds, ", "))
        };
        return Err(InputError::malformed(
            origin,
            format!("there is no Pod and no workload with a pod template{others}"),
        ));
    }
    let warnings =
        doubts.iter().map(|doubt| format!("{}: {doubt}; that pod is not judged", origin.display())).collect();
    Ok(Found { workloads: finder.workloads, warnings })
}

/// The spec of a pod from the API server.
pub(crate) fn candidate(pod: &Value) -> anyhow::Result<Candidate> {
    pod::candidate(&Field::root(pod)).map_err(|fault| anyhow::anyhow!("{fault}"))
}

#[derive(Default)]
struct Finder {
    workloads: Vec<Workload>,
    other_kinds: BTreeSet<String>,
    /// Faults in unknown kinds. Those have rules of their own, so one need not stop the rest.
    doubts: Vec<Fault>,
}

impl Finder {
    /// The items of a typed list, such as a PodList, carry no kind of their own.
    fn object(&mut self, object: &Field, implied_kind: Option<&str>) -> Result<(), Fault> {
        if object.value.is_array() {
            return object.children().try_for_each(|item| self.object(&item, implied_kind));
        }
        let Some(kind) = object.value["kind"].as_str().or(implied_kind) else {
            return Err(object
                .get("kind")
                .fault("is missing; expected a Kubernetes object such as a Pod or a Deployment"));
        };
        if let Some(item_kind) = kind.strip_suffix("List").filter(|_| object.value["items"].is_array()) {
            return self.object(&object.get("items"), Some(item_kind).filter(|kind| !kind.is_empty()));
        }
        let built_in = built_in_template(object, kind)?;
        let is_built_in = built_in.is_some();
        let templates = built_in.map_or_else(|| templates_in(&object.get("spec")), |template| vec![template]);
        if templates.is_empty() {
            self.other_kinds.insert(kind.into());
            if object.value["spec"]["containers"].is_array() {
                self.doubts.push(object.get("kind").fault(format!("a {kind} has containers here; did you mean Pod?")));
            }
        }
        let metadata = &object.value["metadata"];
        let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default();
        for template in &templates {
            let mut pod = match pod::candidate(template) {
                Err(fault) if !is_built_in => {
                    self.doubts.push(fault);
                    continue;
                }
                other => other?,
            };
            pod.constraints.is_daemon = kind == "DaemonSet";
            let name =
                if templates.len() > 1 { format!("{name} ({})", template.get("spec").path) } else { name.into() };
            self.workloads.push(Workload { kind: kind.into(), name, pod });
        }
        Ok(())
    }
}

fn built_in_template<'a>(object: &Field<'a>, kind: &str) -> Result<Option<Field<'a>>, Fault> {
    // Other API groups reuse kinds such as Job, with another layout.
    let group = object.value["apiVersion"].as_str().and_then(|version| version.split_once('/')).map(|(group, _)| group);
    let is_built_in = group.is_none_or(|group| !group.contains('.'));
    match TEMPLATES.iter().find(|(known, _)| is_built_in && known.eq_ignore_ascii_case(kind)) {
        Some((known, _)) if *known != kind => Err(object.get("kind").fault(format!("must be written {known}"))),
        Some((_, path)) => {
            let template = path.iter().fold(object.clone(), |field, key| field.get(key));
            pod::check_indentation(&template).map(|()| Some(template))
        }
        None => Ok(None),
    }
}

/// Custom resources put their pod templates anywhere in their spec.
fn templates_in<'a>(field: &Field<'a>) -> Vec<Field<'a>> {
    if field.value["spec"]["containers"].is_array() {
        return vec![field.clone()];
    }
    field.children().flat_map(|child| templates_in(&child)).collect()
}
