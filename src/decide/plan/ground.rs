//! The cluster as a plan finds it.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::effort::Doubt;
use super::shape::{Reception, Shape};
use crate::decide::admission::{Budget, Kubelet, Verdict};
use crate::model::candidate::Candidate;
use crate::model::cluster::{Metadata, Node, Phase, Pod, PodStatus, Selector};
use crate::model::cluster_snapshot::{ClusterSnapshot, SavedPod, Stage};
use crate::model::nrt::Nrt;

/// Positions in [`Ground::sites`], [`Ground::shapes`] and the cluster's pods.
pub(super) type SiteId = usize;
pub(super) type ShapeId = usize;
pub(super) type PodId = usize;
type Slots = Rc<[(SiteId, u64)]>;

pub(crate) struct Ground<'a> {
    pub(super) cluster: &'a ClusterSnapshot,
    pub(super) sites: Vec<Site>,
    /// One for each of the cluster's templates, then one for each of `wanted`.
    pub(super) shapes: Vec<Shape>,
    pub(super) wanted: Vec<Wanted>,
    /// The pods that already wait for a node, and would take any room that a plan leaves open.
    pub(super) queued: BTreeSet<ShapeId>,
    /// By StatefulSet, how many of its pods are not ready.
    unready: HashMap<(&'a str, &'a str), usize>,
    scans: RefCell<HashMap<ShapeId, Scan>>,
    pub(super) slots: RefCell<HashMap<ShapeId, Slots>>,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no node {0}")]
pub(crate) struct NoSuchNode(String);

/// A workload that is not in the cluster yet.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub kind: String,
    /// `None` may be any.
    pub namespace: Option<String>,
    pub name: String,
    pub pod: Candidate,
    pub replicas: usize,
}

/// A node.
#[derive(Clone)]
pub(super) struct Site {
    pub node: Arc<Node>,
    pub object: Option<Arc<Nrt>>,
    pub kubelet: Kubelet,
    /// Why its managers cannot be foreseen. It is then judged only for pods that they would not touch.
    pub unknown: Option<String>,
    /// Whether the plan may put pods on it. The scheduler may in any case.
    pub is_selected: bool,
    pub pods: Vec<PodId>,
    /// Whether one of them has anti-affinity.
    pub repels_pods: bool,
}

/// How the first sites receive one shape, less those that pass it over.
#[derive(Default)]
struct Scan {
    looked_at: usize,
    admitting: usize,
    found: Vec<(SiteId, Reception)>,
}

impl<'a> Ground<'a> {
    /// `templates` are the cluster's. `guarded` names the schedulers that ask the extender.
    pub(crate) fn new(
        cluster: &'a ClusterSnapshot,
        templates: Vec<Candidate>,
        wanted: Vec<Wanted>,
        selector: &Selector,
        guarded: &[String],
    ) -> Self {
        let objects: HashMap<_, _> = cluster.objects.iter().map(|object| (&object.metadata.name, object)).collect();
        let site = |node: &Arc<Node>| {
            let site = Site::new(node, objects.get(&node.metadata.name).copied(), selector);
            Site { unknown: cluster.neglected.get(site.name()).cloned().or(site.unknown), ..site }
        };
        let pods = templates.into_iter().chain(wanted.iter().map(|workload| workload.pod.clone()));
        let allocatable = cluster.nodes.iter().flat_map(|node| &node.status.allocatable);
        let offered = allocatable.filter(|(_, amount)| !amount.is_zero()).map(|(name, _)| name).collect();
        let mut ground = Self {
            cluster,
            sites: cluster.nodes.iter().map(site).collect(),
            shapes: pods.map(|pod| Shape::new(pod, guarded, &offered)).collect(),
            wanted,
            queued: BTreeSet::new(),
            unready: HashMap::new(),
            scans: RefCell::default(),
            slots: RefCell::default(),
        };
        let ids: HashMap<_, _> = cluster.nodes.iter().enumerate().map(|(id, node)| (&node.metadata.name, id)).collect();
        for (id, pod) in cluster.pods.iter().enumerate() {
            if let Some(set) = pod.stateful_set().filter(|_| pod.stage != Stage::Running) {
                *ground.unready.entry(set).or_default() += 1;
            }
            match ids.get(&pod.node) {
                Some(site) => ground.lodge(id, *site),
                None => ground.queued.extend(pod.is_queued().then_some(pod.template)),
            }
        }
        for site in ground.sites.iter_mut().filter(|site| site.kubelet.counts_other_pods()) {
            site.unknown.get_or_insert("its object counts other pods than run there".into());
        }
        ground
    }

    fn lodge(&mut self, id: PodId, site: SiteId) {
        let (pod, stage) = (self.whole_pod(id), self.pod(id).stage);
        self.sites[site].repels_pods |= self.shape_of(id).pod.constraints.repels_pods();
        let site = &mut self.sites[site];
        site.kubelet.add_pods([&pod]);
        site.pods.push(id);
        let is_in_flux = match stage {
            Stage::Starting | Stage::Unready | Stage::Running => false,
            Stage::Leaving => site.kubelet.counts(pod.kubelet_uid()),
            Stage::Arriving => {
                !site.kubelet.counts(pod.kubelet_uid()) && site.kubelet.is_sensitive(&pod.spec, pod.qos())
            }
        };
        if is_in_flux {
            site.unknown.get_or_insert("a pinned pod is arriving or leaving".into());
        }
    }

    pub(super) fn keep_first(&mut self, sites: usize) {
        self.sites.truncate(sites);
        (self.scans, self.slots) = Default::default();
    }

    pub(super) fn pod(&self, id: PodId) -> &'a SavedPod {
        &self.cluster.pods[id]
    }

    pub(super) fn shape_of(&self, id: PodId) -> &Shape {
        &self.shapes[self.pod(id).template]
    }

    /// As much of it as admission reads.
    pub(super) fn whole_pod(&self, id: PodId) -> Pod {
        let (saved, template) = (self.pod(id), &self.shape_of(id).pod);
        Pod {
            metadata: Metadata {
                namespace: saved.name.namespace.clone(),
                name: saved.name.name.clone(),
                uid: saved.uid.clone(),
                deletion_timestamp: (saved.stage == Stage::Leaving).then_some(self.cluster.taken_at),
                ..Metadata::default()
            },
            spec: template.spec.clone(),
            status: PodStatus {
                phase: if saved.stage == Stage::Arriving { Phase::Pending } else { Phase::Running },
                qos_class: template.traits.stored_class,
                ..saved.sizes.as_deref().cloned().unwrap_or_default()
            },
        }
    }

    /// One entry for each new pod.
    pub(super) fn arrivals(&self) -> Vec<ShapeId> {
        let shapes = (self.cluster.templates.len()..).zip(&self.wanted);
        shapes.flat_map(|(shape, workload)| std::iter::repeat_n(shape, workload.replicas)).collect()
    }

    pub(super) fn workload_of(&self, shape: ShapeId) -> Option<&Wanted> {
        self.wanted.get(shape.checked_sub(self.cluster.templates.len())?)
    }

    pub(super) fn site_named(&self, name: &str) -> Result<SiteId, NoSuchNode> {
        let found = self.sites.iter().position(|site| site.name() == name);
        found.ok_or_else(|| NoSuchNode(name.into()))
    }

    pub(super) fn names<'s>(&self, sites: impl IntoIterator<Item = &'s SiteId>) -> Vec<String> {
        sites.into_iter().map(|site| self.sites[*site].name().to_owned()).collect()
    }

    /// Those that its eviction counts against: `Create` and `canIgnorePDB` in `pkg/registry/core/pod/storage/eviction.go`.
    pub(super) fn budgets_of(&self, pod: PodId) -> &[usize] {
        match (self.pod(pod).stage, &self.pod(pod).budgets[..]) {
            (Stage::Arriving | Stage::Starting | Stage::Leaving, _) => &[],
            (Stage::Unready, [only]) if self.cluster.budgets[*only].lets_unready_go => &[],
            (_, budgets) => budgets,
        }
    }

    /// Why the API server would not evict the pod.
    pub(super) fn blocking_budget(&self, pod: PodId) -> Option<String> {
        match *self.budgets_of(pod) {
            [] => None,
            [only] => Some(&self.cluster.budgets[only])
                .filter(|budget| budget.allowed == 0)
                .map(|budget| format!("the disruption budget {} allows no eviction", budget.name)),
            _ => Some("it has more than one disruption budget, so it cannot be evicted".into()),
        }
    }

    /// By default a StatefulSet makes no pod while an earlier one is not ready, and its pods do not show its policy.
    ///
    /// `processReplica` in `pkg/controller/statefulset/stateful_set_control.go`.
    pub(super) fn may_wait_for_a_sibling(&self, pod: PodId) -> bool {
        let pod = self.pod(pod);
        pod.stateful_set().is_some_and(|set @ (namespace, name)| {
            let adds_to_it = |new: &Wanted| {
                new.kind == "StatefulSet"
                    && new.name == name
                    && new.namespace.as_ref().is_none_or(|its| its == namespace)
            };
            self.unready.get(&set).is_some_and(|count| *count > usize::from(pod.stage != Stage::Running))
                || self.wanted.iter().any(adds_to_it)
        })
    }

    pub(super) fn reception(&self, site: SiteId, kubelet: &Kubelet, shape: ShapeId) -> Reception {
        self.shapes[shape].reception(kubelet, self.sites[site].unknown.is_none())
    }

    /// How the untouched sites receive a shape. It may stop once `enough` selected ones admit it.
    pub(super) fn scan(&self, shape: ShapeId, enough: usize) -> Ref<'_, [(SiteId, Reception)]> {
        let mut scans = self.scans.borrow_mut();
        let scan = scans.entry(shape).or_default();
        while let Some(site) = self.sites.get(scan.looked_at).filter(|_| scan.admitting < enough) {
            let reception = self.reception(scan.looked_at, &site.kubelet, shape);
            scan.found.extend((reception != Reception::PassedOver).then_some((scan.looked_at, reception)));
            scan.admitting += usize::from(reception.is_admitted() && site.is_selected);
            scan.looked_at += 1;
        }
        drop(scans);
        Ref::map(self.scans.borrow(), |scans| &scans[&shape].found[..])
    }

    /// For a reception that is [`Reception::Unsure`].
    pub(super) fn doubt(&self, site: SiteId, kubelet: &Kubelet, shape: ShapeId) -> Doubt {
        let site = &self.sites[site];
        let why = match kubelet.screen(&self.shapes[shape].pod, &Budget::default()) {
            Verdict::Unknown(why) if site.unknown.is_none() => why.brief(),
            _ => site.unknown.as_deref().unwrap_or("the pod's devices may come through DRA").into(),
        };
        Doubt::Unjudged { node: site.name().into(), why }
    }
}

impl Site {
    fn new(node: &Arc<Node>, object: Option<&Arc<Nrt>>, selector: &Selector) -> Self {
        let published = |object: &Nrt| Kubelet::published(object, Some(node.clone()));
        let (mut kubelet, unknown) = match object.map(|object| published(object)) {
            Some(exact) if exact.is_exact() => {
                let is_starting = exact.starting().next().is_some();
                (exact, is_starting.then_some("a pod's init containers still hold memory"))
            }
            Some(_) => (published(&Nrt::default()), Some("its object lacks the state that numawatch's agent adds")),
            None => (published(&Nrt::default()), Some("it has no NodeResourceTopology object")),
        };
        kubelet.add_pods([]);
        let is_selected = selector.picks(&node.metadata.labels);
        let unknown = unknown.map(Into::into);
        Self {
            node: node.clone(),
            object: object.cloned(),
            kubelet,
            unknown,
            is_selected,
            pods: Vec::new(),
            repels_pods: false,
        }
    }

    pub fn name(&self) -> &str {
        &self.node.metadata.name
    }
}
