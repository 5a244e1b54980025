//! The report's `Images`: each image that runs, or ran for a Job, and who uses it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::owners::{Family, Owners};
use super::workload::{Strings, Tags, Workload};

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Image {
    name: String,
    #[serde(rename = "ID")]
    id: String,
    pull_ref: String,
    owners: Vec<ImageOwner>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
struct ImageOwner {
    namespace: String,
    kind: String,
    name: String,
    container: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<Strings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    annotations: Option<Strings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod_labels: Option<Strings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod_annotations: Option<Strings>,
}

pub(super) fn images(families: &[Family<'_>], owners: &Owners) -> Vec<Image> {
    let mut uses = BTreeMap::new();
    for Family { top, pods } in families {
        for pod in pods {
            let Some(owner) = credited(pod, top, owners) else { continue };
            for image in pod.run.iter().flat_map(|run| &run.images) {
                let key = [&image.name, &image.id].map(|text| text.strip_prefix("index.docker.io/").unwrap_or(text));
                let user = [&owner.namespace, &owner.kind, &owner.name, &image.container];
                uses.entry((key, user)).or_insert((key, image, owner, *top));
            }
        }
    }
    let uses: Vec<_> = uses.into_values().collect();
    let images = uses.chunk_by(|a, b| a.0 == b.0).map(|of_one_image| {
        let ([name, id], first, ..) = of_one_image[0];
        let owners = of_one_image.iter().map(|(_, image, owner, top)| ImageOwner::new(owner, top, &image.container));
        Image {
            name: name.to_owned(),
            id: id.to_owned(),
            pull_ref: first.pull_ref().to_owned(),
            owners: owners.collect(),
        }
    });
    images.collect()
}

/// Who answers for a pod's images. Of pods that are not running, only a Job's count.
fn credited<'a>(pod: &'a Workload, top: &'a Workload, owners: &'a Owners) -> Option<&'a Workload> {
    if pod.run.as_ref()?.is_running || ["Job", "CronJob"].contains(&top.kind.as_str()) {
        return Some(top);
    }
    let job = owners.owner_of(pod).filter(|owner| owner.kind == "Job")?;
    Some(owners.owner_of(job).filter(|owner| owner.kind == "CronJob").unwrap_or(job))
}

impl ImageOwner {
    fn new(owner: &Workload, top: &Workload, container: &str) -> Self {
        // A Job that is not a top controller is described nowhere else in the report.
        let is_described = owner.kind == "Job" && owner.uid != top.uid;
        let [own, of_pods] =
            [&owner.tags, owner.pod_tags()].map(|tags| if is_described { tags.clone() } else { Tags::default() });
        Self {
            namespace: owner.namespace.clone(),
            kind: owner.kind.clone(),
            name: owner.name.clone(),
            container: container.to_owned(),
            labels: own.labels,
            annotations: own.annotations,
            pod_labels: of_pods.labels,
            pod_annotations: of_pods.annotations,
        }
    }
}
