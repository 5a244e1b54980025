//! Reads what `doctor cluster` judges: a few lists, and more only about nodes that look stale.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use serde::Deserialize;

use super::{Args, extender};
use crate::cli::survey::Surveyed;
use crate::decide::doctor::cluster::diagnose;
use crate::decide::doctor::{Clues, Finding, SchedulerCache, Status, Survey};
use crate::decide::ledger::Ledger;
use crate::decide::nrt;
use crate::model::kubelet::PodName;
use crate::model::nrt::Nrt;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{Api, Nodes, Selection, escape};
use crate::sources::node::{self, Use};

/// The checks that say nothing of the object, and that a node's snapshot answers better.
pub(super) const ABOUT_THE_NODE: [&str; 3] = ["rejected", "devices", "dra"];
/// Each costs a port-forward and a search. With more stale nodes than this, the cause is not in their pods.
const MOST_NODES_INVESTIGATED: usize = 20;

/// `known` is the snapshot of the selection's one node, if it has been read.
pub(super) async fn check(
    api: &Api,
    selection: &Selection,
    args: &Args,
    known: Option<&Snapshot>,
) -> anyhow::Result<Vec<Finding>> {
    let nodes = Nodes::list(api, selection).await?;
    if !nodes.has_crd {
        let fix = "Install the numawatch agent, which brings it";
        return Ok(vec![Finding::problem("crd", "the cluster has no NodeResourceTopology CRD", fix)]);
    }
    if !nodes.knows_nodes {
        let message = "nodes may not be listed, so no object was checked";
        ensure!(known.is_some(), "{message}; run this with the right to list them");
        return Ok(vec![Finding::warning("permissions", message, "Run this with the right to list nodes")]);
    }
    ensure!(!nodes.members.is_empty(), "no node was found. Check --selector or --node against `kubectl get nodes`");
    let mut survey = Surveyed::take(api, nodes, |_| ()).await?.survey;
    survey.scheduler_homes.extend(args.source.cluster.namespace.iter().cloned().chain(["kube-system".into()]));
    let config_maps = config_maps(api, &survey.scheduler_homes).await;
    let scheduler = args.informer_mode.map_or_else(|| scheduler_cache(&config_maps), SchedulerCache::On);
    if survey.knows_pods {
        investigate(api, &mut survey, known).await;
    }

    let mut findings = diagnose(&survey, scheduler);
    if !survey.knows_pods {
        let message = "pods may not be listed, so fingerprints and agents were not checked";
        let fix = "Run this with the right to list pods in all namespaces";
        findings.push(Finding::warning("permissions", message, fix));
    } else if findings
        .iter()
        .all(|finding| finding.status != Status::Problem || ABOUT_THE_NODE.contains(&finding.check))
    {
        let count = survey.nodes.values().filter(|facts| facts.object.is_some()).count();
        findings.push(Finding::ok("objects", format!("{count} published; none is missing, orphaned or stale")));
    }
    if !matches!(selection, Selection::Named(_)) {
        findings.extend(extender::read(api, &survey, &config_maps).await.findings());
    }
    Ok(findings)
}

/// Gathers clues about the pods that stale objects stand for.
async fn investigate(api: &Api, survey: &mut Survey, known: Option<&Snapshot>) {
    let stale = survey.nodes.iter_mut().filter(|(_, facts)| facts.node.is_some() && facts.has_other_pods());
    let stale: Vec<_> = stale.take(MOST_NODES_INVESTIGATED).collect();
    if stale.is_empty() {
        return;
    }
    let mut departed = stopped_pods(api).await;
    let investigations = stale.into_iter().map(|(name, facts)| {
        let departed = departed.remove(name).unwrap_or_default();
        async move {
            let snapshot = match known {
                Some(snapshot) => Some(snapshot.clone()),
                None => node::ask(api, name, Use::Nothing).await.and_then(|answers| answers.snapshot).ok(),
            };
            let options = nrt::Options {
                fingerprint: facts.object.as_deref().map(Nrt::fingerprint_method),
                ..Default::default()
            };
            let fingerprinted = snapshot.map(|read| nrt::render(&read, &Ledger::of(&read), &options).fingerprinted);
            facts.clues = Some(Clues { fingerprinted, departed });
        }
    });
    futures_util::future::join_all(investigations).await;
}

/// The pods that each node's kubelet has stopped lately. Their Events outlive them by an hour.
async fn stopped_pods(api: &Api) -> BTreeMap<String, BTreeSet<PodName>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Event {
        involved_object: crate::model::cluster::Metadata,
        #[serde(default)]
        source: BTreeMap<String, String>,
    }
    let mut stopped: BTreeMap<String, BTreeSet<PodName>> = BTreeMap::new();
    let add = |Event { involved_object: pod, mut source }| {
        let node = source.remove("host").unwrap_or_default();
        stopped.entry(node).or_default().insert(PodName { namespace: pod.namespace, name: pod.name });
    };
    // Without them a deleted pod goes unnamed, which the finding then says.
    let _ = api.for_each("/api/v1/events?fieldSelector=reason%3DKilling", add).await;
    stopped
}

/// The scheduler configurations in the ConfigMaps that we may read, each after its ConfigMap's name.
async fn config_maps(api: &Api, namespaces: &BTreeSet<String>) -> Vec<(String, String)> {
    #[derive(Deserialize)]
    struct ConfigMap {
        metadata: crate::model::cluster::Metadata,
        #[serde(default)]
        data: BTreeMap<String, String>,
    }
    let mut found = Vec::new();
    for namespace in namespaces {
        let add = |ConfigMap { metadata, data }| {
            let configs = data.into_values().filter(|text| text.contains("KubeSchedulerConfiguration"));
            found.extend(configs.map(|text| (format!("{namespace}/{}", metadata.name), text)));
        };
        let _ = api.for_each(&format!("/api/v1/namespaces/{}/configmaps", escape(namespace)), add).await;
    }
    found
}

fn scheduler_cache(config_maps: &[(String, String)]) -> SchedulerCache {
    let mut found = Vec::from_iter(config_maps.iter().filter_map(|(_, text)| SchedulerCache::configured_in(text)));
    found.dedup();
    match found[..] {
        [] => SchedulerCache::Absent,
        [only] => only,
        _ => SchedulerCache::Unknown,
    }
}
