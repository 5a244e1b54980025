//! The report's `Controllers`: each top controller, with its containers and how its pods differ from them.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use serde::Serialize;

use super::amount::Amounts;
use super::owners::Family;
use super::sizing::{CpuAndMemory, Sizing};
use super::workload::{Strings, TemplateContainer, VolumeClaim, Workload};

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Controller {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    #[serde(rename = "UID")]
    uid: String,
    #[serde(rename = "ParentUID")]
    parent_uid: String,
    labels: Option<Strings>,
    /// Never null, unlike the other maps: the format's schema says so.
    annotations: Strings,
    pod_labels: Option<Strings>,
    pod_annotations: Option<Strings>,
    pub pod_count: usize,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub node_names: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    volume_claims: Vec<VolumeClaim>,
    pub containers: Vec<Container>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Container {
    name: String,
    pub image: String,
    /// Always empty; `Images` has the IDs.
    #[serde(rename = "ImageID")]
    image_id: &'static str,
    creation_time: Timestamp,
    resource: Resource,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Resource {
    requests: CpuAndMemory,
    limits: CpuAndMemory,
    #[serde(rename = "GPURequests", skip_serializing_if = "Amounts::is_empty")]
    gpu_requests: Amounts,
    #[serde(rename = "GPULimits", skip_serializing_if = "Amounts::is_empty")]
    gpu_limits: Amounts,
    spec_applied_converged_count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    spec_applied_skew_pods: Vec<SkewedPod>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
struct SkewedPod {
    namespace: String,
    name: String,
    #[serde(rename = "UID")]
    uid: String,
    applied: Applied,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Applied {
    requests: CpuAndMemory,
    limits: CpuAndMemory,
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    extended_requests: Amounts,
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    extended_limits: Amounts,
}

impl Controller {
    pub(super) fn new(family: &Family<'_>) -> Self {
        let Family { top, pods } = family;
        let members = || std::iter::once(top).chain(pods);
        // The first pod stands in for a controller that has no template.
        let model = members().find(|member| member.template.is_some()).unwrap_or(top);
        let containers = model.template.as_ref().map_or(&[][..], |template| &template.containers);
        let running = || pods.iter().flat_map(|pod| &pod.run).filter(|run| run.is_running);
        let claims = members().flat_map(|member| &member.template).flat_map(|template| &template.claims);
        let mut seen = HashSet::new();
        Self {
            kind: top.kind.clone(),
            name: top.name.clone(),
            namespace: top.namespace.clone(),
            uid: top.uid.clone(),
            parent_uid: top.first_owner_uid.clone(),
            labels: top.tags.labels.clone(),
            annotations: top.tags.annotations.clone().unwrap_or_default(),
            pod_labels: model.pod_tags().labels.clone(),
            pod_annotations: model.pod_tags().annotations.clone(),
            pod_count: running().count(),
            node_names: running().map(|run| run.node_name.clone()).filter(|name| !name.is_empty()).collect(),
            volume_claims: claims.filter(|claim| seen.insert(*claim)).cloned().collect(),
            containers: containers.iter().map(|container| Container::new(container, family)).collect(),
        }
    }

    /// How many pods run at another size than the template's.
    pub(crate) fn skewed_pods(&self) -> usize {
        let skewed = self.containers.iter().flat_map(|container| &container.resource.spec_applied_skew_pods);
        skewed.map(|pod| &pod.uid).collect::<HashSet<_>>().len()
    }
}

impl Container {
    fn new(template: &TemplateContainer, family: &Family<'_>) -> Self {
        let applied = family.pods.iter().filter_map(|&pod| {
            let (_, sizing) = pod.run.as_ref()?.applied.iter().find(|(name, _)| *name == template.name)?;
            Some((pod, sizing))
        });
        let (converged, skewed): (Vec<_>, Vec<_>) = applied.partition(|(_, sizing)| sizing.equals(&template.sizing));
        let Sizing { requests, limits } = &template.sizing;
        Self {
            name: template.name.clone(),
            image: template.image.clone(),
            image_id: "",
            creation_time: family.top.created,
            resource: Resource {
                requests: requests.shown("0"),
                limits: limits.shown("0"),
                gpu_requests: requests.gpus.clone(),
                gpu_limits: limits.gpus.clone(),
                spec_applied_converged_count: converged.len(),
                spec_applied_skew_pods: skewed.into_iter().map(|(pod, sizing)| SkewedPod::new(pod, sizing)).collect(),
            },
        }
    }
}

impl SkewedPod {
    fn new(pod: &Workload, Sizing { requests, limits }: &Sizing) -> Self {
        let applied = Applied {
            requests: requests.shown(""),
            limits: limits.shown(""),
            extended_requests: requests.gpus.clone(),
            extended_limits: limits.gpus.clone(),
        };
        Self { namespace: pod.namespace.clone(), name: pod.name.clone(), uid: pod.uid.clone(), applied }
    }
}
