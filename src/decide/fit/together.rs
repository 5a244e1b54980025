//! The workloads of one input compete for room. Each is judged once those before it have taken theirs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Question, Subject, Target, WorkloadAnswer};
use crate::base::text;
use crate::base::units::CPU;
use crate::decide::admission::{self, Budget, Kubelet};
use crate::decide::fleet::{Fit, Scoring};
use crate::model::candidate::Candidate;

pub(super) fn answers(questions: &[Question], target: &Target) -> Vec<WorkloadAnswer> {
    let (mut filled, mut answers) = (target.clone(), Vec::<WorkloadAnswer>::new());
    for question in questions {
        let mut answer = WorkloadAnswer::new(question, &filled);
        let rivals = Vec::from_iter(answers.iter().filter(|earlier| earlier.fit > 0));
        if answer.verdict.admitted == Some(false)
            && !rivals.is_empty()
            && WorkloadAnswer::new(question, target).verdict.admitted == Some(true)
        {
            let rivals = text::some_of(rivals.iter().map(|rival| format!("{} {}", rival.kind, rival.name)));
            let why = format!("{} {} is left out: it fits alone, but not after {rivals}", answer.kind, answer.name);
            answer.verdict.cause = Some(text::join([&why].into_iter().chain(&answer.verdict.cause), "; "));
            answer.left_out = Some(why);
        }
        if answers.len() + 1 < questions.len() {
            filled.settle(question.pod, answer.fit);
        }
        answers.push(answer);
    }
    answers
}

impl Target {
    /// Puts each replica on the node that the extender would score highest. A DaemonSet goes to every node.
    fn settle(&mut self, pod: &Candidate, replicas: usize) {
        let is_usable =
            |node: &&mut Subject| node.doubt.is_none() && admission::why_unschedulable(&node.kubelet, pod).is_none();
        let mut nodes: Vec<&mut Subject> = match self {
            Self::Node(node) => vec![node],
            Self::Cluster(nodes) => nodes.values_mut().flatten().filter(is_usable).collect(),
        };
        if pod.constraints.is_daemon {
            return nodes.iter_mut().for_each(|node| land(&mut node.kubelet, pod));
        }
        let ranked = |at: usize, kubelet: &Kubelet| {
            let containers = kubelet.screen(pod, &Budget::default()).into_result().ok()?;
            Some((Fit::of(kubelet, &pod.spec, &containers).rank(Scoring::default()), kubelet.spare(CPU), Reverse(at)))
        };
        let mut takers: BinaryHeap<_> =
            nodes.iter().enumerate().filter_map(|(at, node)| ranked(at, &node.kubelet)).collect();
        for _ in 0..replicas {
            let Some((.., Reverse(at))) = takers.pop() else { return };
            land(&mut nodes[at].kubelet, pod);
            takers.extend(ranked(at, &nodes[at].kubelet));
        }
    }
}

fn land(kubelet: &mut Kubelet, pod: &Candidate) {
    const UID: &str = "rival";
    kubelet.place(UID, pod, &Budget::default());
    kubelet.start(UID);
}
