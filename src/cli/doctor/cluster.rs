//! Reads what `doctor cluster` judges: a few lists, and more only about nodes that look stale.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::{Args, SETTLING_TIME};
use crate::decide::doctor::cluster::{NodeFacts, Survey, diagnose};
use crate::decide::doctor::{Clues, Finding, PodFacts, SchedulerCache, Status};
use crate::decide::ledger::Ledger;
use crate::decide::nrt;
use crate::model::cluster::{Node, Pod};
use crate::model::kubelet::PodName;
use crate::model::nrt::Nrt;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{Api, Watched, escape, paths};
use crate::sources::node::AgentLink;

/// Each costs a port-forward and a search. With more stale nodes than this, the cause is not in their pods.
const MOST_NODES_INVESTIGATED: usize = 20;

#[derive(Clone, Copy)]
pub(super) enum Scope<'a> {
    Node(&'a str),
    Labelled(Option<&'a str>),
}

pub(super) async fn check_all(args: &Args) -> anyhow::Result<Vec<Finding>> {
    ensure!(args.source.from.is_none(), "--from holds one node, and no cluster; use it with `doctor node`");
    let api = args.source.cluster.connect().await.context("`doctor cluster` needs a cluster")?;
    let scope = match (args.source.node.node_name.as_deref(), args.selector.as_deref()) {
        (Some(name), None) => Scope::Node(name),
        (_, selector) => Scope::Labelled(selector),
    };
    check(&api, scope, args, None).await
}

/// `local` is the snapshot of the scope's one node, if we run there.
pub(super) async fn check(
    api: &Api,
    scope: Scope<'_>,
    args: &Args,
    local: Option<&Snapshot>,
) -> anyhow::Result<Vec<Finding>> {
    let mut scheduler_homes = BTreeSet::from(["kube-system".to_owned()]);
    scheduler_homes.extend(args.source.cluster.namespace.clone());
    let Some(mut survey) = read(api, scope, &mut scheduler_homes).await? else {
        let fix = "Install the numawatch agent, which brings it";
        return Ok(vec![Finding::problem("crd", "the cluster has no NodeResourceTopology CRD", fix)]);
    };
    ensure!(!survey.nodes.is_empty(), "no node was found. Check --selector or --node-name against `kubectl get nodes`");
    survey.scheduler = match args.informer_mode {
        Some(mode) => SchedulerCache::On(mode),
        None => scheduler_cache(api, &scheduler_homes).await,
    };
    if survey.knows_pods && survey.nodes.values().any(NodeFacts::is_stale) {
        tokio::time::sleep(SETTLING_TIME).await;
        let later = read(api, scope, &mut scheduler_homes).await?.filter(|later| later.knows_pods);
        look_again(api, &mut survey, later.unwrap_or_default(), local).await;
    }

    let mut findings = diagnose(&survey);
    if !survey.knows_pods {
        let message = "pods may not be listed, so fingerprints and agents were not checked";
        findings.push(Finding::warning(
            "permissions",
            message,
            "Run this with the right to list pods in all namespaces",
        ));
    } else if findings.iter().all(|finding| finding.status != Status::Problem) {
        let count = survey.nodes.values().filter(|facts| facts.object.is_some()).count();
        findings.push(Finding::ok("objects", format!("{count} published; none is missing, orphaned or stale")));
    }
    Ok(findings)
}

/// `None` without the CRD. Notes the namespaces in which a scheduler seems to run.
async fn read(api: &Api, scope: Scope<'_>, scheduler_homes: &mut BTreeSet<String>) -> anyhow::Result<Option<Survey>> {
    let (objects, nodes, pods, agents) = match scope {
        Scope::Node(name) => (
            paths::only(paths::NRTS, name),
            paths::only(paths::NODES, name),
            paths::pods_on(name),
            AgentLink::agents_on(name),
        ),
        Scope::Labelled(selector) => {
            (paths::NRTS.into(), paths::nodes_labelled(selector), paths::PODS.into(), AgentLink::all_agents())
        }
    };
    let mut all: BTreeMap<String, NodeFacts> = BTreeMap::new();
    let add_object = |object: Nrt| {
        let facts = all.entry(object.metadata.name.clone()).or_default();
        facts.object = Some(object);
    };
    match api.for_each(&objects, add_object).await {
        Err(error) if error.is_not_found() => return Ok(None),
        listed => listed.context("cannot list the NodeResourceTopology objects")?,
    };
    let add_node = |mut node: Node| {
        node.slim();
        let facts = all.entry(node.metadata.name.clone()).or_default();
        facts.node = Some(node);
    };
    api.for_each(&nodes, add_node).await.context("cannot list the nodes")?;
    if matches!(scope, Scope::Labelled(Some(_))) {
        all.retain(|_, facts| facts.node.is_some());
    }

    let add_pod = |pod: Pod| {
        if pod.metadata.name.contains("scheduler") {
            scheduler_homes.insert(pod.metadata.namespace.clone());
        }
        if let Some(facts) = all.get_mut(&pod.spec.node_name) {
            facts.pods.push(PodFacts::new(&pod, facts.object.as_ref()));
        }
    };
    match api.for_each(&pods, add_pod).await {
        Err(error) if error.is_forbidden() => return Ok(Some(Survey { nodes: all, ..Survey::default() })),
        listed => listed.context("cannot list the pods")?,
    };
    let mut has_agents = false;
    let add_agent = |pod: Pod| {
        has_agents = true;
        all.entry(pod.spec.node_name.clone()).and_modify(|facts| facts.agents.push(pod));
    };
    api.for_each(&agents, add_agent).await.context("cannot list the agent's pods")?;
    Ok(Some(Survey { nodes: all, knows_pods: true, has_agents, ..Survey::default() }))
}

/// Takes the later reading of each node that looked stale, and gathers clues about those that still do.
async fn look_again(api: &Api, survey: &mut Survey, mut later: Survey, local: Option<&Snapshot>) {
    let mut still_stale = Vec::new();
    for (name, facts) in survey.nodes.iter_mut().filter(|(_, facts)| facts.is_stale()) {
        if let Some(now) = later.nodes.remove(name) {
            *facts = NodeFacts { is_changing: now.fingerprint() != facts.fingerprint(), ..now };
        }
        if facts.is_stale() && still_stale.len() < MOST_NODES_INVESTIGATED {
            still_stale.push((name, facts));
        }
    }
    if still_stale.is_empty() {
        return;
    }
    let mut departed = stopped_pods(api).await;
    let investigations = still_stale.into_iter().map(|(name, facts)| {
        let departed = departed.remove(name).unwrap_or_default();
        async move {
            let snapshot = match local {
                Some(snapshot) => Some(snapshot.clone()),
                None => async { AgentLink::find(api, name).await?.snapshot().await }.await.ok(),
            };
            let options =
                nrt::Options { fingerprint: facts.object.as_ref().map(Nrt::fingerprint_method), ..Default::default() };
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

/// Unknown if no ConfigMap that we may read sets the plugin up, or if several disagree.
async fn scheduler_cache(api: &Api, namespaces: &BTreeSet<String>) -> SchedulerCache {
    #[derive(Deserialize)]
    struct ConfigMap {
        #[serde(default)]
        data: BTreeMap<String, String>,
    }
    let mut found = Vec::new();
    for namespace in namespaces {
        let add =
            |map: ConfigMap| found.extend(map.data.values().filter_map(|text| SchedulerCache::configured_in(text)));
        let _ = api.for_each(&format!("/api/v1/namespaces/{}/configmaps", escape(namespace)), add).await;
    }
    found.dedup();
    if let [only] = found[..] { only } else { SchedulerCache::Unknown }
}
