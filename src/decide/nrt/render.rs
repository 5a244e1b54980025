//! Turns a snapshot into the object to publish.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use super::{PodPattern, fingerprint, placement};
use crate::base::text;
use crate::base::units::{NodeId, Quantity, is_memory};
use crate::decide::ledger::{self, Holder, Ledger};
use crate::model::cluster::Metadata;
use crate::model::kubelet::{PodName, TopologyPolicy};
use crate::model::nrt::{Attribute, Cost, Counts, FingerprintMethod, MAX_ZONES, Nrt, Resource, Zone, names};
use crate::model::snapshot::Snapshot;
use crate::model::zone::ZoneName;

/// What the operator chose about the object.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// Only this namespace's pods use anything up. The fingerprint still covers all.
    pub namespace: Option<String>,
    pub exclusions: Vec<Exclusion>,
    /// These pods use nothing up, and are in neither the fingerprint nor the placement.
    pub hidden_pods: Vec<PodPattern>,
    /// `None` publishes no fingerprint and no placement.
    pub fingerprint: Option<FingerprintMethod>,
    /// Whether the fingerprint comes with each container's zone.
    pub placement: bool,
    /// Whether the object carries the managers' state. That counts every pod, whatever else is chosen here.
    pub managers: bool,
    /// Leave memory and hugepages out while the memory manager is off.
    pub omit_unmanaged_memory: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespace: None,
            exclusions: Vec::new(),
            hidden_pods: Vec::new(),
            fingerprint: Some(FingerprintMethod::default()),
            placement: true,
            managers: true,
            omit_unmanaged_memory: false,
        }
    }
}

impl Options {
    /// Whether the pod uses anything up.
    pub(crate) fn counts(&self, pod: &PodName) -> bool {
        self.shows(pod) && self.namespace.as_ref().is_none_or(|namespace| pod.namespace == *namespace)
    }

    fn shows(&self, pod: &PodName) -> bool {
        !self.hidden_pods.iter().any(|pattern| pattern.matches(pod))
    }
}

/// A resource to leave out, written `[NODE=]RESOURCE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Exclusion {
    /// `*` is every node.
    pub node: String,
    pub resource: String,
}

impl FromStr for Exclusion {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').unwrap_or(("*", text)) {
            ("", _) | (_, "") => Err("expected RESOURCE or NODE=RESOURCE"),
            (node, resource) => Ok(Self { node: node.trim().to_owned(), resource: resource.trim().to_owned() }),
        }
    }
}

/// The object, and what it was made from.
#[derive(Clone, Debug)]
pub(crate) struct Rendered {
    pub object: Nrt,
    /// The pods in the fingerprint.
    pub fingerprinted: Vec<PodName>,
}

/// `ledger` is the snapshot's whole ledger.
pub(crate) fn render(snapshot: &Snapshot, ledger: &Ledger, options: &Options) -> Rendered {
    let counts_all = ledger.holders.iter().all(|holder| options.counts(holder.pod()));
    let narrowed = (!counts_all).then(|| Ledger::counting(snapshot, |pod| options.counts(pod)));
    let accounts = &narrowed.as_ref().unwrap_or(ledger).zones;
    let accounts = &accounts[..accounts.len().min(MAX_ZONES)];
    let ranks: BTreeMap<NodeId, usize> = accounts.iter().enumerate().map(|(rank, zone)| (zone.id, rank)).collect();
    let mut object = Nrt {
        api_version: Nrt::API_VERSION.into(),
        kind: Nrt::KIND.into(),
        metadata: Metadata { name: snapshot.node_name.clone(), ..Metadata::default() },
        zones: accounts.iter().map(|account| zone(snapshot, account, &ranks, options)).collect(),
        ..Nrt::default()
    };

    let mut fingerprinted = Vec::new();
    if let Some(method) = options.fingerprint {
        let published: BTreeSet<&str> =
            object.zones.iter().flat_map(|zone| &zone.resources).map(|each| each.name.as_str()).collect();
        let shown = ledger.holders.iter().filter(|holder| options.shows(holder.pod()));
        let taken = shown.clone().filter(|holder| method.takes(holder, &|name| published.contains(name)));
        fingerprinted = taken.map(|holder| holder.pod().clone()).collect();
        let value = fingerprint::of(&fingerprinted);
        object.attributes =
            vec![Attribute::new(names::FINGERPRINT, &value), Attribute::new(names::FINGERPRINT_METHOD, method.name())];
        object.metadata.annotations.insert(names::FINGERPRINT_ANNOTATION.into(), value);
        if options.placement
            && snapshot
                .kubelet_config
                .as_ref()
                .is_some_and(|config| config.topology_manager_policy == Some(TopologyPolicy::SingleNumaNode))
        {
            add_placement(&mut object, snapshot, shown, &ranks);
        }
    }
    object.attributes.extend(kubelet_attributes(snapshot));
    if options.managers {
        let mut state = ledger.manager_state(snapshot);
        // Only the Node tells this, and the attributes are the same with an API server and without.
        let version = state.rules.version.take();
        object.metadata.annotations.extend(version.map(|version| (names::KUBELET_VERSION.into(), version.to_string())));
        object.attributes.push(Attribute::new(names::MANAGERS, state.encode()));
    }
    Rendered { object, fingerprinted }
}

fn zone(snapshot: &Snapshot, account: &ledger::Zone, ranks: &BTreeMap<NodeId, usize>, options: &Options) -> Zone {
    let zone_name = |rank: &usize| ZoneName(*rank).to_string();
    let is_left_out = |name: &str| {
        options.omit_unmanaged_memory && is_memory(name) && !snapshot.pins_memory()
            || options
                .exclusions
                .iter()
                .any(|each| each.resource == name && (each.node == "*" || each.node == snapshot.node_name))
    };
    let resource = |(name, counts): (&str, Counts)| Resource {
        name: name.to_owned(),
        capacity: Quantity::whole(counts.capacity),
        allocatable: Quantity::whole(counts.allocatable),
        available: Quantity::whole(counts.available),
    };
    let cost =
        |(to, distance): (&NodeId, &u32)| Some(Cost { name: zone_name(ranks.get(to)?), value: (*distance).into() });
    Zone {
        name: zone_name(&ranks[&account.id]),
        r#type: "Node".into(),
        attributes: vec![Attribute::new(names::ZONE_KERNEL_ID, account.id)],
        costs: snapshot.machine.nodes[&account.id].distances.iter().filter_map(cost).collect(),
        resources: account.counts().filter(|(name, _)| !is_left_out(name)).map(resource).collect(),
        ..Zone::default()
    }
}

/// Adds nothing if some container is not on exactly one published zone.
fn add_placement<'a>(
    object: &mut Nrt,
    snapshot: &Snapshot,
    holders: impl Iterator<Item = &'a Holder>,
    ranks: &BTreeMap<NodeId, usize>,
) -> Option<()> {
    let mut containers = Vec::new();
    for holder in holders.filter(|holder| holder.standing != ledger::Standing::Admitting) {
        for holding in holder.containers.iter().filter(|holding| !holding.is_init) {
            match placement::deciding_nodes(&holding.resources, &snapshot.machine).as_deref() {
                None => {}
                Some([node]) => containers.push((holder.pod(), holding.container.as_str(), *ranks.get(node)?)),
                Some(_) => return None,
            }
        }
    }
    let placement = placement::encode(ranks.len(), containers)?;
    object.attributes.push(Attribute::new(names::PLACEMENT, placement.metadata));
    for (rank, vector) in placement.vectors {
        object.zones[rank].attributes.push(Attribute::new(names::ZONE_PLACEMENT, vector));
    }
    Some(())
}

/// What is unknown is left out, never guessed.
fn kubelet_attributes(snapshot: &Snapshot) -> Vec<Attribute> {
    let mut attributes = Vec::new();
    if let Some(config) = &snapshot.kubelet_config {
        attributes.extend(config.topology_manager_scope.map(|scope| Attribute::new(names::SCOPE, scope.name())));
        attributes.extend(config.topology_manager_policy.map(|policy| Attribute::new(names::POLICY, policy.name())));
        attributes.push(Attribute::new(names::MAX_NUMA_NODES, config.max_numa_nodes()));
        let options = [
            (names::POLICY_OPTIONS, &config.topology_manager_policy_options),
            (names::CPU_POLICY_OPTIONS, &config.cpu_manager_policy_options),
        ];
        for (name, options) in options.into_iter().filter(|(_, options)| !options.is_empty()) {
            attributes.push(Attribute::new(
                name,
                text::join(options.iter().map(|(key, value)| format!("{key}={value}")), ","),
            ));
        }
    }
    attributes.push(Attribute::new(names::CPU_POLICY, if snapshot.pins_cpus() { "static" } else { "none" }));
    attributes.push(Attribute::new(names::MEMORY_POLICY, if snapshot.pins_memory() { "Static" } else { "None" }));
    attributes
}
