//! Whether workloads fit a node or a cluster, as `fit`'s JSON output has it.

mod together;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::base::input::is_default;
use crate::base::text;
use crate::decide::admission::{self, Change, Kubelet, Placement, Stop};
use crate::decide::doctor::Stale;
use crate::model::candidate::Candidate;
use crate::model::locality::Locality;

/// Not one of the kubelet's reasons: the scheduler would not send the pod to this node.
const UNSCHEDULABLE: &str = "Unschedulable";
/// Once this many replicas have a place, and all that are wanted, each further node is asked about one only.
const MOST_COUNTED: usize = 1000;

#[derive(Clone)]
pub(crate) enum Target {
    Node(Subject),
    /// By name. A node without an NRT object has no state.
    Cluster(BTreeMap<String, Option<Subject>>),
}

impl Target {
    pub(crate) fn kubelets(&self) -> Vec<&Kubelet> {
        match self {
            Self::Node(subject) => vec![&subject.kubelet],
            Self::Cluster(subjects) => subjects.values().flatten().map(|subject| &subject.kubelet).collect(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Subject {
    pub kubelet: Kubelet,
    pub doubt: Option<Doubt>,
    /// Known only on the node, or through its agent.
    pub locality: Option<Arc<Locality>>,
}

/// What the kubelet's model cannot see for itself.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Doubt {
    #[error("its object may be out of date: {0}")]
    Stale(Stale),
    /// It leaves a refusal standing.
    #[error("the Node or its pods could not be read, so the node as a whole may be full")]
    Totals,
}

/// One workload to judge.
pub(crate) struct Question<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub pod: &'a Candidate,
    /// The cluster's settings that were taken at their defaults to work out the pod.
    pub assumed: &'a [String],
    pub wanted: usize,
    /// What has become of an existing pod so far.
    pub status: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Verdict {
    /// `None` if it cannot be predicted.
    pub admitted: Option<bool>,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub other_reasons: BTreeSet<String>,
    pub cause: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Answer {
    #[serde(flatten)]
    pub verdict: Verdict,
    pub workloads: Vec<WorkloadAnswer>,
    /// The objects that seem to make pods, which could not be worked out.
    #[serde(skip_serializing_if = "is_default")]
    pub unjudged: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkloadAnswer {
    pub kind: String,
    pub name: String,
    /// What has become of an existing pod so far.
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<String>,
    #[serde(flatten)]
    pub past: Option<Past>,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// Set if it would fit, but for the workloads before it.
    #[serde(skip_serializing_if = "is_default")]
    pub left_out: Option<String>,
    pub wanted: usize,
    pub fit: usize,
    pub nodes: Vec<NodeAnswer>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeAnswer {
    pub name: String,
    /// Whether all wanted replicas fit here, and if not, what stops the next.
    #[serde(flatten)]
    pub verdict: Verdict,
    pub replicas: Vec<Replica>,
    pub would_fit: Vec<Change>,
    pub warnings: Vec<String>,
    pub unchecked: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Replica {
    pub containers: Vec<Placement>,
}

/// Marks a verdict on the node as it was when the kubelet rejected the pod.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Past {
    pub as_of: Timestamp,
    /// The verdict on a new copy.
    pub admitted_now: Option<bool>,
}

impl Verdict {
    fn admitted() -> Self {
        Self { admitted: Some(true), ..Self::default() }
    }

    fn unknown(why: String) -> Self {
        Self { cause: Some(why), ..Self::default() }
    }

    fn of(stop: Option<Stop>) -> Self {
        match stop {
            None => Self::admitted(),
            Some(Stop::Unknown(why)) => Self::unknown(why.to_string()),
            Some(Stop::Refused(refusal)) => Self {
                admitted: Some(false),
                reason: Some(refusal.reason.to_string()),
                other_reasons: refusal.other_reasons.iter().map(ToString::to_string).collect(),
                cause: Some(refusal.cause.to_string()),
            },
        }
    }
}

impl Answer {
    /// All must be admitted, together.
    pub fn new(questions: &[Question], target: &Target) -> Self {
        let workloads = together::answers(questions, target);
        let first =
            |admitted| workloads.iter().map(|workload| &workload.verdict).find(|verdict| verdict.admitted == admitted);
        let verdict = first(Some(false)).or(first(None)).cloned().unwrap_or_else(Verdict::admitted);
        Self { verdict, workloads, unjudged: Vec::new() }
    }

    /// With anything left unjudged there is no yes.
    pub fn besides(self, unjudged: Vec<String>) -> Self {
        let doubt = unjudged.first().filter(|_| self.verdict.admitted == Some(true));
        Self { verdict: doubt.cloned().map_or(self.verdict, Verdict::unknown), unjudged, ..self }
    }
}

impl WorkloadAnswer {
    fn new(&Question { kind, name, pod, assumed, wanted, ref status }: &Question, target: &Target) -> Self {
        let (mut nodes, verdict) = match target {
            Target::Node(node) => {
                let answer = NodeAnswer::in_detail(node, pod, wanted);
                let verdict = answer.verdict.clone();
                (vec![answer], verdict)
            }
            Target::Cluster(states) => {
                let mut counted = 0;
                let row = |(name, state): (&String, &Option<Subject>)| {
                    let asked = if counted < wanted.max(MOST_COUNTED) { wanted } else { 1 };
                    let mut row = NodeAnswer::as_row(name, state.as_ref(), pod, asked);
                    if row.verdict.admitted == Some(true) && asked < wanted {
                        row.verdict = Verdict::unknown("no more were tried here, as enough fit elsewhere".into());
                    }
                    counted += row.replicas.len();
                    row
                };
                let rows: Vec<_> = states.iter().map(row).collect();
                let verdict = cluster_verdict(&rows, states, wanted);
                (rows, verdict)
            }
        };
        nodes.iter_mut().for_each(|node| node.unchecked.extend_from_slice(assumed));
        let fit = replicas_on(&nodes).min(wanted);
        Self {
            kind: kind.into(),
            name: name.into(),
            status: status.clone(),
            past: None,
            verdict,
            left_out: None,
            wanted,
            fit,
            nodes,
        }
    }
}

fn replicas_on(nodes: &[NodeAnswer]) -> usize {
    nodes.iter().map(|node| node.replicas.len()).sum()
}

/// Nodes that no exporter runs on, as control planes often are, do not put a refusal in doubt.
fn cluster_verdict(rows: &[NodeAnswer], states: &BTreeMap<String, Option<Subject>>, wanted: usize) -> Verdict {
    if replicas_on(rows) >= wanted {
        return Verdict::admitted();
    }
    let judged = rows.iter().zip(states.values()).filter(|(_, state)| state.is_some()).map(|(row, _)| row);
    let weight =
        |row: &&NodeAnswer| (row.verdict.admitted.is_some(), row.verdict.reason.as_deref() == Some(UNSCHEDULABLE));
    let Some(telling) = judged.min_by_key(weight) else { return Verdict::default() };
    let cause = telling.verdict.cause.as_ref().map(|cause| format!("on {}, {cause}", telling.name));
    Verdict { cause, ..telling.verdict.clone() }
}

/// The kubelet goes by its own books, in which the host and the pods that it does not pin use nothing.
fn not_really_free(locality: &Locality, pod: &Candidate, replicas: &[Vec<Placement>]) -> Vec<String> {
    let is_lasting = |placed: &&Placement| pod.spec.lasting_containers().any(|container| container.name == placed.name);
    let mut needs = BTreeMap::<_, u64>::new();
    for (resource, share) in replicas.iter().flatten().filter(is_lasting).flat_map(|placed| &placed.resources) {
        let need = needs.entry((resource, &share.zones)).or_default();
        *need = need.saturating_add(share.amount);
    }
    let short = needs.into_iter().filter_map(|((resource, zones), need)| {
        let mut each = zones.iter().map(|zone| locality.really_free(resource, *zone));
        let free = each.try_fold(0u64, |sum, free| Some(sum.saturating_add(free?))).filter(|_| !zones.is_empty())?;
        (free < need).then(|| {
            let (zones, [need, free]) = (text::join(zones, ","), [need, free].map(text::bytes));
            format!("only {free} of {resource} is really free on NUMA {zones}, where it gets {need}; the kubelet does not count what the host and unpinned pods use")
        })
    });
    short.collect()
}

impl NodeAnswer {
    fn new(Subject { kubelet, doubt, locality }: &Subject, pod: &Candidate, wanted: usize) -> Self {
        let forecast = admission::forecast(kubelet, pod, wanted);
        if let Some(doubt) = doubt.filter(|doubt| matches!(doubt, Doubt::Stale(_)) || !forecast.admitted.is_empty()) {
            return Self::bare(kubelet.name(), Verdict::unknown(doubt.to_string()));
        }
        let mut warnings = admission::warnings(kubelet, pod, forecast.admitted.first().map_or(&[], Vec::as_slice));
        warnings.extend(locality.iter().flat_map(|locality| not_really_free(locality, pod, &forecast.admitted)));
        Self {
            name: kubelet.name().into(),
            verdict: Verdict::of(forecast.stop),
            warnings,
            unchecked: admission::unchecked(kubelet, pod),
            replicas: forecast.admitted.into_iter().map(|containers| Replica { containers }).collect(),
            would_fit: Vec::new(),
        }
    }

    fn bare(name: &str, verdict: Verdict) -> Self {
        Self { name: name.into(), verdict, ..Self::default() }
    }

    fn in_detail(node: &Subject, pod: &Candidate, wanted: usize) -> Self {
        let mut answer = Self::new(node, pod, wanted);
        if answer.replicas.is_empty() && answer.verdict.admitted == Some(false) {
            answer.would_fit = admission::advise(&node.kubelet, pod);
        }
        let unschedulable = admission::why_unschedulable(&node.kubelet, pod);
        answer.warnings.extend(unschedulable.map(|why| format!("the scheduler would not send it here: {why}")));
        answer
    }

    fn as_row(name: &str, node: Option<&Subject>, pod: &Candidate, wanted: usize) -> Self {
        let verdict = match node.map(|node| (node, admission::why_unschedulable(&node.kubelet, pod))) {
            Some((node, None)) => return Self::new(node, pod, wanted),
            Some((_, cause)) => {
                Verdict { admitted: Some(false), reason: Some(UNSCHEDULABLE.into()), cause, ..Verdict::default() }
            }
            None => Verdict::unknown("the node has no NRT object".into()),
        };
        Self::bare(name, verdict)
    }
}
