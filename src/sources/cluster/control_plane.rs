//! What the API server and the scheduler will do with a pod before a kubelet sees it.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::Api;
use crate::model::candidate::{ControlPlane, DEVICE_CLASS_PREFIX};
use crate::model::cluster::Metadata;
use crate::model::rules::Version;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Build {
    git_version: String,
}

#[derive(Deserialize)]
struct DeviceClass {
    metadata: Metadata,
    spec: DeviceClassSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeviceClassSpec {
    extended_resource_name: Option<String>,
}

/// What cannot be read is left unknown, and a verdict that it bears on then says so.
pub(crate) async fn control_plane(api: &Api) -> ControlPlane {
    let version = api.get::<Build>("/version").await.ok().and_then(|build| Version::parse(&build.git_version));
    let names = |class: DeviceClass| {
        [format!("{DEVICE_CLASS_PREFIX}{}", class.metadata.name)].into_iter().chain(class.spec.extended_resource_name)
    };
    let dra_resources = match api.list("/apis/resource.k8s.io/v1/deviceclasses").await {
        Ok(classes) => Some(classes.into_iter().flat_map(names).collect()),
        Err(error) => error.is_not_found().then(BTreeSet::new),
    };
    ControlPlane { version, dra_resources }
}
