//! Steps carried out against a scheduler that takes any pod to any node that it may, whenever it likes.

use std::collections::BTreeMap;

use super::*;
use crate::decide::admission::{Budget, why_unschedulable};

const RUNS: u64 = 4;

struct Waiting {
    owner: String,
    pod: Candidate,
    token: Option<String>,
}

struct Stage<'a> {
    town: &'a Town,
    rng: fastrand::Rng,
    kubelets: Vec<Kubelet>,
    /// The value of each closed node's taint. A cordon has one that no pod tolerates.
    taints: BTreeMap<String, String>,
    waiting: Vec<Waiting>,
    evicted: Vec<String>,
    /// Owners and nodes.
    landed: Vec<(String, String)>,
}

impl Stage<'_> {
    fn play(&mut self, step: &Step, wanted: &[Wanted], awaited: &mut Vec<(String, String)>) {
        match step {
            Step::Add { closed: false, .. } => {}
            Step::Add { nodes, .. } | Step::Cordon { nodes } | Step::Close { nodes } => {
                self.taints.extend(nodes.iter().map(|node| (node.clone(), "shut".into())))
            }
            Step::Open { nodes } => nodes.iter().for_each(|node| assert!(self.taints.remove(node).is_some())),
            Step::Evict { pod } => self.evict(&pod.name),
            Step::Apply => {
                let pods = wanted.iter().flat_map(|workload| vec![workload; workload.replicas]);
                self.waiting.extend(pods.map(|new| Waiting {
                    owner: new.name.clone(),
                    pod: new.pod.clone(),
                    token: None,
                }));
            }
            Step::Drain { nodes, .. } => {
                let is_there = |pod: &&Value| nodes.iter().any(|node| pod["spec"]["nodeName"] == *node);
                let mut pods = Vec::from_iter(self.town.pods.iter().filter(is_there).map(name_of));
                pods.retain(|pod| !self.evicted.iter().any(|gone| gone == pod));
                self.rng.shuffle(&mut pods);
                pods.into_iter().for_each(|pod| self.evict(pod));
            }
            Step::Pass { owner, node, token } => {
                self.taints.insert(node.clone(), token.clone());
                self.waiting.iter_mut().find(|pod| pod.owner == owner.name).expect("it has gone astray").token =
                    Some(token.clone());
            }
            Step::Wait { owners, node } => {
                while self.schedule_one() {}
                let name = &owners[0].name;
                let Some(node) = node else {
                    return assert!(
                        self.waiting.iter().all(|pod| owners.iter().all(|owner| owner.name != pod.owner)),
                        "one still waits"
                    );
                };
                awaited.push((name.clone(), node.clone()));
                let count =
                    |list: &[(String, String)]| list.iter().filter(|each| Some(*each) == awaited.last()).count();
                assert!(count(&self.landed) >= count(awaited), "{name} is not on {node}");
            }
        }
        self.dawdle();
    }

    /// The replacement exists before the pod has gone.
    fn evict(&mut self, name: &str) {
        let pod = self.town.pods.iter().find(|pod| name_of(pod) == name).unwrap();
        self.waiting.push(Waiting { owner: name.into(), pod: candidate(pod), token: None });
        self.dawdle();
        let kubelet = self.kubelets.iter_mut().find(|kubelet| pod["spec"]["nodeName"] == kubelet.name()).unwrap();
        kubelet.remove_pod(&parsed(pod.clone())).unwrap();
        self.evicted.push(name.into());
    }

    fn dawdle(&mut self) {
        while self.rng.u8(..3) > 0 && self.schedule_one() {}
    }

    fn schedule_one(&mut self) -> bool {
        let may_go = |(Waiting { pod, token, .. }, kubelet): (&Waiting, &Kubelet)| {
            let by_totals =
                || kubelet.suits(pod) && pod.spec.requests().iter().all(|(name, asked)| *asked <= kubelet.spare(name));
            let by_the_extender =
                || why_unschedulable(kubelet, pod).is_none() && kubelet.judge(pod, &Budget::default()).is_admitted();
            self.taints.get(kubelet.name()).is_none_or(|value| Some(value) == token.as_ref())
                && if pod.constraints.scheduler() == "numawatch" { by_the_extender() } else { by_totals() }
        };
        let pairs = (0..self.waiting.len()).flat_map(|pod| (0..self.kubelets.len()).map(move |node| (pod, node)));
        let pairs = Vec::from_iter(pairs.filter(|(pod, node)| may_go((&self.waiting[*pod], &self.kubelets[*node]))));
        let Some((pod, node)) = self.rng.choice(pairs) else { return false };
        let (Waiting { owner, pod, .. }, kubelet) = (self.waiting.remove(pod), &mut self.kubelets[node]);
        assert!(kubelet.place("new", &pod, &Budget::default()).is_admitted(), "{} refuses {owner}", kubelet.name());
        kubelet.start("new");
        self.landed.push((owner, kubelet.name().into()));
        true
    }
}

/// The town's pods that have no node compete. Their names start with "queued".
pub(super) fn rehearse(town: &Town, wanted: &[Wanted], plan: &Plan) {
    for seed in 0..RUNS {
        let queued = town.pods.iter().filter(|pod| pod["spec"]["nodeName"].is_null());
        let mut stage = Stage {
            town,
            rng: fastrand::Rng::with_seed(seed),
            kubelets: town.kubelets(),
            taints: BTreeMap::new(),
            waiting: queued
                .map(|pod| Waiting { owner: name_of(pod).into(), pod: candidate(pod), token: None })
                .collect(),
            evicted: Vec::new(),
            landed: Vec::new(),
        };
        let mut awaited = Vec::new();
        plan.steps.iter().for_each(|step| stage.play(step, wanted, &mut awaited));
        let is_promised =
            |name: &String| !name.starts_with("queued") || plan.placed.iter().any(|each| each.owner.name == *name);
        assert!(!stage.waiting.iter().any(|pod| is_promised(&pod.owner)), "a pod still waits");
        assert!(
            stage.taints.keys().all(|node| matches!(&plan.steps[0], Step::Cordon { nodes } if nodes.contains(node)))
        );
        assert_eq!(stage.evicted.len(), plan.moves.len());
        let moved = plan.moves.iter().map(|each| (&each.pod.name, &each.to, 1, each.may_go_elsewhere));
        let placed = plan.placed.iter().map(|each| (&each.owner.name, &each.to, each.replicas, each.may_go_elsewhere));
        for (owner, to, replicas, _) in moved.chain(placed).filter(|(.., may_go_elsewhere)| !may_go_elsewhere) {
            let there = stage.landed.iter().filter(|landed| (&landed.0, &landed.1) == (owner, to)).count();
            assert!(there >= replicas, "{owner} is not on {to}");
        }
    }
}

#[test]
fn every_plan_ends_as_promised_whatever_the_scheduler_does() {
    let mut kinds = BTreeMap::<&str, usize>::new();
    for seed in seeds(40) {
        let (town, wanted) = Town::random(seed, 7);
        let purchase = town.purchase(&wanted, "n0");
        let grown = town.clone().grown(&purchase);
        let lacks_room = |pod: &Value| {
            !town.kubelets().iter().any(|kubelet| kubelet.judge(&candidate(pod), &Budget::default()).is_admitted())
        };
        let queued = [pod("queued0", 3 + seed % 2), pod("queued1", 4)].into_iter().filter(lacks_room);
        let crowded = queued.fold(town.clone(), Town::queueing);
        let for_all = crowded.purchase(&wanted, "n0");
        *kinds.entry("pending").or_default() += usize::from(for_all.pending > 0 && for_all.plan.found);
        let crowded = crowded.grown(&for_all);
        for (town, plan) in
            [(&town, town.room(&wanted)), (&town, town.drain("n0")), (&grown, purchase.plan), (&crowded, for_all.plan)]
        {
            if plan.found {
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| rehearse(town, &wanted, &plan)));
                assert!(outcome.is_ok(), "seed {seed}: {plan:#?}");
                let has = |is: fn(&Step) -> bool| usize::from(plan.steps.iter().any(is));
                *kinds.entry("pass").or_default() += has(|step| matches!(step, Step::Pass { .. }));
                *kinds.entry("evict").or_default() += has(|step| matches!(step, Step::Evict { .. }));
                *kinds.entry("free").or_default() += usize::from(plan.moves.iter().any(|each| each.may_go_elsewhere));
            }
        }
    }
    assert!(kinds.values().all(|count| *count >= 3), "{kinds:?}");
}
