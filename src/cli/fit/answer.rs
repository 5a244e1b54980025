//! What `fit` has to say, as its JSON output has it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::base::input::is_default;
use crate::decide::admission::{self, Change, Kubelet, Placement, Stop};
use crate::model::candidate::Candidate;
use crate::sources::manifest::Workload;

/// Not one of the kubelet's reasons: the scheduler would not send the pod to this node.
const UNSCHEDULABLE: &str = "Unschedulable";

pub(super) enum Target {
    Node(Kubelet),
    /// By name. A node without an NRT object has no state.
    Cluster(BTreeMap<String, Option<Kubelet>>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Verdict {
    /// `None` if it cannot be predicted.
    pub admitted: Option<bool>,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub other_reasons: BTreeSet<String>,
    pub cause: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Answer {
    #[serde(flatten)]
    pub verdict: Verdict,
    pub workloads: Vec<WorkloadAnswer>,
}

#[derive(Serialize)]
pub(super) struct WorkloadAnswer {
    pub kind: String,
    pub name: String,
    /// What has become of an existing pod so far.
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<String>,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub wanted: usize,
    pub fit: usize,
    pub nodes: Vec<NodeAnswer>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NodeAnswer {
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
pub(super) struct Replica {
    pub containers: Vec<Placement>,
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
    /// Each workload is judged by itself, on the present state. All must be admitted.
    pub fn new(workloads: &[Workload], status: Option<String>, target: &Target, wanted: usize) -> Self {
        let workloads: Vec<_> =
            workloads.iter().map(|workload| WorkloadAnswer::new(workload, status.clone(), target, wanted)).collect();
        let first =
            |admitted| workloads.iter().map(|workload| &workload.verdict).find(|verdict| verdict.admitted == admitted);
        let verdict = first(Some(false)).or(first(None)).cloned().unwrap_or_else(Verdict::admitted);
        Self { verdict, workloads }
    }
}

impl WorkloadAnswer {
    fn new(workload: &Workload, status: Option<String>, target: &Target, wanted: usize) -> Self {
        let pod = &workload.pod;
        let (nodes, verdict) = match target {
            Target::Node(node) => {
                let answer = NodeAnswer::in_detail(node, pod, wanted);
                let verdict = answer.verdict.clone();
                (vec![answer], verdict)
            }
            Target::Cluster(states) => {
                let row =
                    |(name, state): (&String, &Option<Kubelet>)| NodeAnswer::as_row(name, state.as_ref(), pod, wanted);
                let rows: Vec<_> = states.iter().map(row).collect();
                let verdict = cluster_verdict(&rows, states, wanted);
                (rows, verdict)
            }
        };
        let fit = replicas_on(&nodes).min(wanted);
        Self { kind: workload.kind.clone(), name: workload.name.clone(), status, verdict, wanted, fit, nodes }
    }
}

fn replicas_on(nodes: &[NodeAnswer]) -> usize {
    nodes.iter().map(|node| node.replicas.len()).sum()
}

/// Nodes that no exporter runs on, as control planes often are, do not put a refusal in doubt.
fn cluster_verdict(rows: &[NodeAnswer], states: &BTreeMap<String, Option<Kubelet>>, wanted: usize) -> Verdict {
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

impl NodeAnswer {
    fn new(node: &Kubelet, pod: &Candidate, wanted: usize) -> Self {
        let forecast = admission::forecast(node, pod, wanted);
        Self {
            name: node.name().into(),
            verdict: Verdict::of(forecast.stop),
            warnings: admission::warnings(node, pod, forecast.admitted.first().map_or(&[], Vec::as_slice)),
            unchecked: admission::unchecked(node, pod),
            replicas: forecast.admitted.into_iter().map(|containers| Replica { containers }).collect(),
            would_fit: Vec::new(),
        }
    }

    fn in_detail(node: &Kubelet, pod: &Candidate, wanted: usize) -> Self {
        let mut answer = Self::new(node, pod, wanted);
        if answer.replicas.is_empty() && answer.verdict.admitted == Some(false) {
            answer.would_fit = admission::advise(node, pod);
        }
        answer.warnings.extend(
            admission::why_unschedulable(node, pod).map(|why| format!("the scheduler would not send it here: {why}")),
        );
        answer
    }

    fn as_row(name: &str, node: Option<&Kubelet>, pod: &Candidate, wanted: usize) -> Self {
        let verdict = match node.map(|node| (node, admission::why_unschedulable(node, pod))) {
            Some((node, None)) => return Self::new(node, pod, wanted),
            Some((_, cause)) => {
                Verdict { admitted: Some(false), reason: Some(UNSCHEDULABLE.into()), cause, ..Verdict::default() }
            }
            None => Verdict::unknown("the node has no NRT object".into()),
        };
        Self { name: name.into(), verdict, ..Self::default() }
    }
}
