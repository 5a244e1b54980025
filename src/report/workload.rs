//! What is kept of a pod, or of any object that can own one.

use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::image_use::ImageUse;
use super::manifests;
use super::pod::{Pod, Spec};
use super::projection::Shape;
use super::sizing::Sizing;
use crate::model::cluster::{Metadata, OwnerReference, Phase};

/// Labels or annotations, which the report's entries share with their objects.
pub(super) type Strings = Rc<BTreeMap<String, String>>;

#[derive(Debug, Default)]
pub(super) struct Workload {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub tags: Tags,
    /// The owner that the chain follows.
    pub owner: Option<OwnerReference>,
    pub first_owner_uid: String,
    pub template: Option<Template>,
    /// Set for pods.
    pub run: Option<Run>,
}

/// Each is `None` rather than empty.
#[derive(Clone, Debug, Default)]
pub(super) struct Tags {
    pub labels: Option<Strings>,
    pub annotations: Option<Strings>,
}

#[derive(Debug, Default)]
pub(super) struct Template {
    /// `None` for a pod, which is its own template.
    tags: Option<Tags>,
    pub containers: Vec<TemplateContainer>,
    pub claims: Vec<VolumeClaim>,
}

#[derive(Debug)]
pub(super) struct TemplateContainer {
    pub name: String,
    pub image: String,
    pub sizing: Sizing,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct VolumeClaim {
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    claim_name: String,
}

#[derive(Debug, Default)]
pub(super) struct Run {
    pub is_running: bool,
    pub node_name: String,
    /// What each app container really has. Empty unless the pod is running and ready.
    pub applied: Vec<(String, Sizing)>,
    pub images: Vec<ImageUse>,
}

impl Workload {
    pub(super) fn from_pod(pod: Pod) -> Self {
        let is_running = pod.status.phase == Phase::Running;
        let settled = pod.status.container_statuses.iter().filter(|_| is_running && pod.status.is_ready());
        let applied = settled.filter_map(|status| {
            let resources = status.resources.as_ref().filter(|resources| !resources.is_empty())?;
            Some((status.name.clone(), resources.sizing()))
        });
        let mut run = Run {
            is_running,
            node_name: pod.spec.node_name.clone(),
            applied: applied.collect(),
            images: ImageUse::all_of(&pod),
        };
        run.applied.shrink_to_fit();
        run.images.shrink_to_fit();
        Self { run: Some(run), ..Self::new("Pod", pod.metadata, Some(Template::new(&pod.spec, None))) }
    }

    pub(super) fn from_object(kind: &str, object: &Value) -> Self {
        Self::new(kind, Metadata::deserialize(&object["metadata"]).unwrap_or_default(), Template::find(object))
    }

    fn new(kind: &str, metadata: Metadata, template: Option<Template>) -> Self {
        let owners = &metadata.owner_references;
        Self {
            kind: kind.to_owned(),
            owner: owners.iter().find(|owner| owner.controller == Some(true)).or(owners.first()).cloned(),
            first_owner_uid: owners.first().map(|owner| owner.uid.clone()).unwrap_or_default(),
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            created: metadata.creation_timestamp.unwrap_or_default(),
            tags: Tags::new(metadata.labels, metadata.annotations),
            template,
            run: None,
        }
    }

    /// The labels and annotations that its pods get.
    pub(super) fn pod_tags(&self) -> &Tags {
        self.template.as_ref().and_then(|template| template.tags.as_ref()).unwrap_or(&self.tags)
    }

    /// The order of the report.
    pub(super) fn identity(&self) -> (&str, &str, &str, &str) {
        (&self.namespace, &self.kind, &self.name, &self.uid)
    }
}

impl Tags {
    fn new(labels: BTreeMap<String, String>, mut annotations: BTreeMap<String, String>) -> Self {
        annotations.retain(|name, text| !manifests::is_copy(name, text));
        let [labels, annotations] =
            [labels, annotations].map(|strings| (!strings.is_empty()).then(|| Rc::new(strings)));
        Self { labels, annotations }
    }
}

impl Template {
    /// Works for any kind that nests a pod's spec the way the built-in ones do.
    fn find(object: &Value) -> Option<Self> {
        let (mut parent, mut spec) = (&Value::Null, object);
        while let Some(child) = ["jobTemplate", "spec", "template"].iter().find_map(|key| spec.get(key)) {
            (parent, spec) = (spec, child);
        }
        let strings =
            |key| BTreeMap::<String, String>::deserialize(Shape::TextMap.read(&parent["metadata"][key])?).ok();
        let [labels, annotations] = ["labels", "annotations"].map(|key| strings(key).unwrap_or_default());
        spec.get("containers")?;
        Some(Self::new(&Spec::deserialize(spec).ok()?, Some(Tags::new(labels, annotations))))
    }

    fn new(spec: &Spec, tags: Option<Tags>) -> Self {
        let containers = spec.containers.iter().map(|container| TemplateContainer {
            name: container.name.clone(),
            image: container.image.clone(),
            sizing: container.resources.sizing(),
        });
        let claims = spec.volumes.iter().filter_map(|volume| {
            let source = volume.persistent_volume_claim.as_ref().filter(|source| !source.claim_name.is_empty())?;
            Some(VolumeClaim { name: volume.name.clone(), claim_name: source.claim_name.clone() })
        });
        Self { tags, containers: containers.collect(), claims: claims.collect() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_whose_template_is_not_a_pods_has_none() {
        for spec in [
            json!({"template": "a name"}),
            json!({"template": null}),
            json!({"template": {"spec": {"containers": 3}}}),
            json!({"containers": [{"resources": {"limits": {"cpu": "{{ .cpu }}"}}}]}),
            json!([]),
        ] {
            assert!(Workload::from_object("Odd", &json!({"spec": spec})).template.is_none(), "{spec}");
        }
    }
}
