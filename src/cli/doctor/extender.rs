//! Reads how the extender is set up. What may not be read is left out, and so raises nothing.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::decide::admission::Kubelet;
use crate::decide::doctor::Survey;
use crate::decide::doctor::extender::{ExtenderConfig, ExtenderSetup, SchedulerDeployment};
use crate::model::cluster::Metadata;
use crate::model::rules::Version;
use crate::sources::cluster::{Api, paths};

/// What the chart calls the scheduler's Deployment and admission policy.
const NAME: &str = "numawatch-scheduler";
const OPTED_IN: &str = "/api/v1/namespaces?labelSelector=numawatch.io/scheduler%3Denabled";
const UNBOUND: &str = "/api/v1/pods?fieldSelector=spec.schedulerName%3Dnumawatch,spec.nodeName%3D";

/// `config_maps` has each entry's text, beside its ConfigMap's name.
pub(super) async fn read(api: &Api, survey: &Survey, config_maps: &[(String, String)]) -> ExtenderSetup {
    let deployments = api.list::<Value>(&paths::only("/apis/apps/v1/deployments", NAME)).await;
    let mut setup = ExtenderSetup {
        configs: config_maps.iter().filter_map(|(place, text)| ExtenderConfig::found_in(place, text)).collect(),
        deployment: deployments.as_ref().ok().and_then(|found| found.first()).map(scheduler),
        node_count: survey.nodes.len(),
        labelled_in_vain: names(api, OPTED_IN).await,
        ..ExtenderSetup::default()
    };
    if !setup.labelled_in_vain.is_empty() && may_have_policy(api).await {
        setup.labelled_in_vain.clear();
    }
    if setup.exists() {
        let version = api.get::<Value>("/version").await.unwrap_or_default();
        setup.server_version = version["gitVersion"].as_str().and_then(Version::parse);
        let objects = survey.nodes.iter().filter_map(|(name, facts)| Some((name, facts.object.as_ref()?)));
        let coarse = objects.filter(|(_, object)| !Kubelet::published(object, None).is_exact());
        setup.coarse_nodes = coarse.map(|(name, _)| name.clone()).collect();
    } else if deployments.is_ok() {
        setup.ignored_pods = names(api, UNBOUND).await;
    }
    setup
}

fn scheduler(deployment: &Value) -> SchedulerDeployment {
    let image = deployment["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
    SchedulerDeployment {
        namespace: deployment["metadata"]["namespace"].as_str().unwrap_or_default().into(),
        is_ready: deployment["status"]["readyReplicas"].as_u64() > Some(0),
        version: image.and_then(|image| Version::parse(image.rsplit_once(':')?.1)),
    }
}

async fn names(api: &Api, path: &str) -> Vec<String> {
    #[derive(Deserialize)]
    struct Named {
        metadata: Metadata,
    }
    api.list::<Named>(path).await.into_iter().flatten().map(|item| item.metadata.name).collect()
}

async fn may_have_policy(api: &Api) -> bool {
    for version in ["v1", "v1beta1", "v1alpha1"] {
        let path = format!("/apis/admissionregistration.k8s.io/{version}/mutatingadmissionpolicies/{NAME}");
        if !matches!(api.find::<IgnoredAny>(&path).await, Ok(None)) {
            return true;
        }
    }
    false
}
