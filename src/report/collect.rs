//! Lists each kind once, and puts the report together.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::controllers::Controller;
use super::images::images;
use super::inventory::{Kind, Section, builtin, gateway, identity, karpenter, kind};
use super::nodes::{Allocation, NodeSummary};
use super::owners::Owners;
use super::pod::Pod;
use super::projection::{Record, scrub};
use super::source::{Listing, Progress, Source};
use super::workload::Workload;
use super::zones::Topology;
use super::{GatewayApi, NamespaceCounts, Report, Sections};
use crate::model::cluster::Phase;
use crate::model::nrt::Nrt;
use crate::sources::cluster::Api;

const POD: Kind = kind("v1", "Pod");
/// Reported even when they have no pods.
const CONTROLLERS: [Kind; 6] = [
    kind("apps/v1", "ReplicaSet"),
    kind("apps/v1", "Deployment"),
    kind("apps/v1", "StatefulSet"),
    kind("apps/v1", "DaemonSet"),
    kind("batch/v1", "Job"),
    kind("batch/v1", "CronJob"),
];
/// Never listed, whatever it owns and whatever we may read.
const SECRET: Kind = kind("v1", "Secret");
const ONLY_COUNTED: [(&str, Kind); 3] = [
    ("ResourceQuotaCount", kind("v1", "ResourceQuota")),
    ("LimitRangeCount", kind("v1", "LimitRange")),
    ("NetworkPolicyCount", kind("networking.k8s.io/v1", "NetworkPolicy")),
];
const TOPOLOGY: Kind = kind(Nrt::API_VERSION, Nrt::KIND);

pub(crate) struct Options<'a> {
    /// Leaves out other namespaces' objects. Their pods still count towards the nodes.
    pub namespace: Option<&'a str>,
    pub with_zones: bool,
}

/// Objects by namespace.
type Tally = BTreeMap<String, usize>;

#[derive(Default)]
struct Pods {
    owners: Owners,
    by_node: BTreeMap<String, Allocation>,
    tally: Tally,
}

pub(crate) async fn collect(api: &Api, options: &Options<'_>, progress: &Progress) -> anyhow::Result<Report> {
    let source = &mut Source::discover(api, progress).await?;
    // Pods come first: what a pod names is older than the pod, so the later lists hold it.
    let mut pods = source.require(POD, |pods: &mut Pods, pod| pods.add(pod, options.namespace)).await?;
    let namespaces = namespaces(source, options.namespace).await?;
    let nodes = nodes(source, pods.by_node, options.with_zones).await?;

    source.namespace = options.namespace;
    add_owners(source, &mut pods.owners).await?;
    let families = pods.owners.families(|top| CONTROLLERS.iter().any(|kind| kind.name == top.kind));
    let (controllers, images) = (families.iter().map(Controller::new).collect(), images(&families, &pods.owners));
    drop(pods.owners);

    let built_in = [builtin::INGRESSES, builtin::SERVICES, builtin::VOLUME_CLAIMS];
    let inventory = sections(source, &built_in).await?.unwrap_or_default();
    Ok(Report {
        server_version: server_version(api).await?,
        creation_time: Timestamp::now(),
        source_name: api.server(),
        source_type: "Cluster",
        nodes,
        namespace_counts: namespace_counts(source, namespaces.keys(), pods.tally, &inventory).await?,
        namespaces: namespaces.into_values().collect(),
        controllers,
        images,
        inventory,
        karpenter: karpenter(source).await?,
        gateway_api: gateway_api(source).await?,
        unlisted: std::mem::take(&mut source.unlisted),
    })
}

impl Pods {
    fn add(&mut self, pod: Pod, only_namespace: Option<&str>) {
        if !matches!(pod.status.phase, Phase::Succeeded | Phase::Failed) {
            self.by_node.entry(pod.spec.node_name.clone()).or_default().charge(&pod);
        }
        if only_namespace.is_none_or(|namespace| namespace == pod.metadata.namespace) {
            count(&mut self.tally, &pod.metadata.namespace);
            self.owners.insert(Workload::from_pod(pod));
        }
    }
}

fn count(tally: &mut Tally, namespace: &str) {
    *tally.entry(namespace.to_owned()).or_default() += 1;
}

fn metadata<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"][key].as_str().unwrap_or_default()
}

async fn server_version(api: &Api) -> anyhow::Result<String> {
    #[derive(Deserialize)]
    struct Version {
        major: String,
        minor: String,
    }
    let version: Version = api.get_patiently("/version").await.context("cannot read the API server's version")?;
    Ok(format!("{}.{}", version.major, version.minor))
}

async fn namespaces(source: &mut Source<'_>, only: Option<&str>) -> anyhow::Result<BTreeMap<String, Value>> {
    let keep = |all: &mut BTreeMap<String, Value>, mut namespace: Value| {
        scrub(&mut namespace);
        all.insert(metadata(&namespace, "name").to_owned(), namespace);
    };
    let mut all = source.require(kind("v1", "Namespace"), keep).await?;
    if let Some(only) = only {
        all.retain(|name, _| name == only);
        ensure!(!all.is_empty(), "--namespace: there is no namespace {only:?}; `kubectl get namespaces` lists them");
    }
    Ok(all)
}

async fn nodes(
    source: &mut Source<'_>,
    mut allocations: BTreeMap<String, Allocation>,
    with_zones: bool,
) -> anyhow::Result<Vec<NodeSummary>> {
    let summarize = |nodes: &mut BTreeMap<String, NodeSummary>, node: Value| {
        let name = metadata(&node, "name").to_owned();
        let allocated = allocations.remove(&name).unwrap_or_default();
        nodes.insert(name, NodeSummary::new(node, allocated));
    };
    let mut nodes = source.require(kind("v1", "Node"), summarize).await?;
    if with_zones {
        let keep = |all: &mut BTreeMap<String, Topology>, object: Nrt| {
            all.extend(object.unreadable().is_none().then(|| (object.metadata.name.clone(), Topology::new(&object))));
        };
        let mut topologies = source.list(TOPOLOGY, keep).await?.known().unwrap_or_default();
        nodes.iter_mut().for_each(|(name, node)| node.topology = topologies.remove(name));
    }
    Ok(nodes.into_values().collect())
}

/// Lists the built-in controllers, then each kind at which a chain breaks off, until none is new.
async fn add_owners(source: &mut Source<'_>, owners: &mut Owners) -> anyhow::Result<()> {
    let key = |kind: Kind<'_>| (kind.group().to_owned(), kind.name.to_owned());
    for kind in CONTROLLERS {
        add_kind(source, kind, owners).await?;
    }
    let mut tried: BTreeSet<_> = CONTROLLERS.into_iter().chain([POD, SECRET]).map(key).collect();
    loop {
        let mut missing = owners.missing_kinds();
        missing.retain(|(api_version, name)| tried.insert(key(kind(api_version, name))));
        if missing.is_empty() {
            return Ok(());
        }
        for (api_version, name) in &missing {
            if let Some(served) = source.served_version(kind(api_version, name)).await {
                add_kind(source, kind(&served, name), owners).await?;
            }
        }
    }
}

async fn add_kind(source: &mut Source<'_>, kind: Kind<'_>, owners: &mut Owners) -> anyhow::Result<()> {
    let keep = |found: &mut Owners, object: Value| found.insert(Workload::from_object(kind.name, &object));
    owners.absorb(source.list(kind, keep).await?.known().unwrap_or_default());
    Ok(())
}

async fn namespace_counts(
    source: &mut Source<'_>,
    names: impl Iterator<Item = &String>,
    pods: Tally,
    inventory: &Sections,
) -> anyhow::Result<Vec<NamespaceCounts>> {
    let mut tallies = vec![("PodCount", pods)];
    for (key, section) in [("ServiceCount", builtin::SERVICES), ("IngressCount", builtin::INGRESSES)] {
        let Some(records) = inventory.get(section.key) else { continue };
        let mut tally = Tally::new();
        records.iter().for_each(|record| count(&mut tally, identity(record).0));
        tallies.push((key, tally));
    }
    for (key, kind) in ONLY_COUNTED {
        let listing = source.list(kind, |tally, object: Value| count(tally, metadata(&object, "namespace"))).await?;
        tallies.extend(listing.known().map(|tally| (key, tally)));
    }
    let counts = |name| tallies.iter().map(|(key, tally)| (*key, tally.get(name).copied().unwrap_or(0))).collect();
    Ok(names.map(|name| NamespaceCounts { name: name.clone(), counts: counts(name) }).collect())
}

async fn karpenter(source: &mut Source<'_>) -> anyhow::Result<Option<Sections>> {
    let Some(mut all) = sections(source, &karpenter::CORE).await? else { return Ok(None) };
    let classes = records(source, &karpenter::AWS_CLASSES).await?;
    all.extend(classes.known().map(|records| (karpenter::AWS_CLASSES.key, records)));
    Ok(Some(all))
}

async fn gateway_api(source: &mut Source<'_>) -> anyhow::Result<Option<GatewayApi>> {
    let Some(standard) = sections(source, &gateway::STANDARD).await? else { return Ok(None) };
    Ok(Some(GatewayApi { standard, kgateway: sections(source, &gateway::KGATEWAY).await? }))
}

/// `None` if the server has none of these kinds.
async fn sections(source: &mut Source<'_>, wanted: &[Section]) -> anyhow::Result<Option<Sections>> {
    let mut all = Sections::new();
    let mut is_installed = false;
    for section in wanted {
        let listing = records(source, section).await?;
        is_installed |= !matches!(listing, Listing::Absent);
        all.extend(listing.known().map(|records| (section.key, records)));
    }
    Ok(is_installed.then_some(all))
}

async fn records(source: &mut Source<'_>, section: &Section) -> anyhow::Result<Listing<Vec<Record>>> {
    let mut listing = source.list(section.kind, |all: &mut Vec<_>, object| all.push(section.record(object))).await?;
    if let Listing::Listed(all) = &mut listing {
        all.sort_by(|a, b| identity(a).cmp(&identity(b)));
    }
    Ok(listing)
}
