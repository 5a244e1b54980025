//! Finds the best source that can be read, and notes each one that could not.

use std::fmt::Display;
use std::sync::Arc;

use anyhow::{Context, bail};

use crate::base::text;
use crate::cli::source::SourceArgs;
use crate::decide::explain::{Evidence, Measurement};
use crate::model::cgroups::Cgroups;
use crate::model::cluster::Pod;
use crate::sources::cluster::{Api, ApiError, paths, stats};
use crate::sources::host::cgroup::Depth;
use crate::sources::kubelet::{Configz, read_config};
use crate::sources::node::{self, Breadth, Local, Place, Use};

const EVERYTHING: Use = Use::Cgroups(Depth::Everything);

type Gathered = (Measurement, Evidence);

pub(super) async fn gather(source: &SourceArgs) -> anyhow::Result<Gathered> {
    let place = source.locate(Breadth::Node).await?;
    match &place {
        Place::Local(local) => on_this_node(local, &place, source).await,
        Place::Remote(remote) => {
            source.refuse_overrides()?;
            remote.must_exist().await?;
            through_cluster(&remote.api, &remote.name).await
        }
        _ => {
            let snapshot = source.read(&place, EVERYTHING).await?;
            let cgroups = snapshot.cgroups.clone();
            let cgroups =
                cgroups.context("--from: it has no cgroup figures; run `numawatch capture` on the node itself")?;
            Ok((Measurement::Cgroups(cgroups), Evidence::from_snapshot(&snapshot)))
        }
    }
}

/// The cgroups are enough for a bill. A node in trouble may well have no kubelet or API server to ask.
async fn on_this_node(local: &Local, place: &Place, source: &SourceArgs) -> anyhow::Result<Gathered> {
    let cgroups = local.host.roots.sample(Depth::Everything).await?;
    let mut evidence = match source.read(place, Use::Nothing).await {
        Ok(snapshot) => Evidence::from_snapshot(&snapshot),
        Err(error) => {
            let mut evidence = Evidence { node_name: local.host.name.clone(), ..Evidence::default() };
            evidence.gaps.push(format!("exclusive CPUs are unknown: {error:#}"));
            evidence.kubelet_config = read_config(&local.host.kubelet).ok().flatten().map(Arc::new);
            if let Some(api) = &local.api
                && let Err(error) = add_objects(api, &mut evidence).await
            {
                evidence.gaps.push(format!("{error:#}"));
            }
            evidence
        }
    };
    if evidence.pods.is_none() {
        evidence.gaps.push("pods' names, limits and priorities come from the API server; pass --kubeconfig".to_owned());
    }
    Ok((Measurement::Cgroups(Arc::new(cgroups)), evidence))
}

async fn through_cluster(api: &Api, name: &str) -> anyhow::Result<Gathered> {
    let mut evidence = Evidence { node_name: name.to_owned(), ..Evidence::default() };
    add_objects(api, &mut evidence).await?;
    let (cgroups, top) = tokio::join!(through_agent(api, &mut evidence), stats::node_metrics(api, name));
    evidence.top = top.as_ref().ok().cloned();
    let summary = match cgroups {
        Some(cgroups) => return Ok((Measurement::Cgroups(Arc::new(cgroups)), evidence)),
        None => stats::summary(api, name).await,
    };
    let top = top.map_err(|error| {
        if error.is_not_found() {
            return "the metrics API has no figures for this node (is metrics-server installed?)".to_owned();
        }
        refusal("the metrics API", "get on nodes.metrics.k8s.io", &error)
    });
    if summary.is_ok() {
        match Configz::fetch_by_proxy(api, name).await {
            Ok(config) => evidence.kubelet_config = Some(Arc::new(config)),
            Err(error) => evidence.gaps.push(format!("reservations are not itemised: {error:#}")),
        }
    }
    match summary {
        Ok(summary) if summary.node.memory.working_set().is_some() => {
            evidence.gaps.extend(top.err());
            return Ok((Measurement::Summary(Box::new(summary)), evidence));
        }
        Ok(_) => evidence.gaps.push("the kubelet's summary has no memory figure for the node".to_owned()),
        Err(error) => {
            evidence.gaps.push(refusal("the kubelet's summary and reservations", "get on nodes/proxy", &error))
        }
    }
    let node = match top {
        Ok(node) => Box::new(node),
        Err(gap) => bail!("nothing tells what node {name} uses: {}; {gap}", text::join(&evidence.gaps, "; ")),
    };
    let namespaces = evidence.pods.iter().flatten().map(|pod| pod.metadata.namespace.as_str()).collect();
    let (pods, refused) = stats::pod_metrics(api, namespaces).await;
    let gap =
        |(namespace, error)| refusal(format!("pods' metrics in {namespace}"), "list on pods.metrics.k8s.io", &error);
    evidence.gaps.extend(refused.into_iter().map(gap));
    Ok((Measurement::MetricsApi { node, pods }, evidence))
}

/// Fails only if there is no such node, or no cluster. Missing rights leave gaps.
async fn add_objects(api: &Api, evidence: &mut Evidence) -> anyhow::Result<()> {
    let name = &evidence.node_name;
    match api.get(&paths::node(name)).await {
        Ok(node) => evidence.node = Some(Arc::new(node)),
        Err(error) if error.is_forbidden() => {
            evidence.gaps.push(refusal("capacity and allocatable", "get on nodes", &error))
        }
        Err(error) => return Err(error).with_context(|| format!("cannot read the Node {name}")),
    }
    match api.list::<Arc<Pod>>(&paths::pods_on(name)).await {
        Ok(pods) => evidence.pods = Some(pods),
        Err(error) => evidence.gaps.push(refusal("pods' limits and priorities", "list on pods", &error)),
    }
    Ok(())
}

async fn through_agent(api: &Api, evidence: &mut Evidence) -> Option<Cgroups> {
    if evidence.is_windows() {
        evidence.gaps.push("Windows has no cgroups, so services, caches and zones cannot be told apart".to_owned());
        return None;
    }
    let read = async {
        let answers = node::ask(api, &evidence.node_name, EVERYTHING).await?;
        anyhow::Ok((answers.measured.context("the agent was not asked to measure")??, answers.snapshot))
    };
    match read.await {
        Ok((cgroups, Ok(snapshot))) => {
            let Evidence { pinned, kubelet_config, .. } = Evidence::from_snapshot(&snapshot);
            (evidence.pinned, evidence.kubelet_config) = (pinned, kubelet_config);
            Some(cgroups)
        }
        Ok((cgroups, Err(error))) => {
            evidence.gaps.push(format!("exclusive CPUs and reservations are unknown: {error:#}"));
            Some(cgroups)
        }
        Err(error) => {
            evidence.gaps.push(format!("services, caches and zones were not seen: {error:#}"));
            None
        }
    }
}

fn refusal(what: impl Display, right: &str, error: &ApiError) -> String {
    if error.is_forbidden() {
        format!("not allowed to read {what}, which takes {right}")
    } else {
        format!("cannot read {what}: {error}")
    }
}
