//! The search against one that knows no shortcut: any pod may leave, and any that waits may land on any node, in any order.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::*;
use crate::decide::admission::{Budget, why_unschedulable};

/// Pods are numbered, the town's first. A set of them is a bit for each.
type Pods = u32;

/// One node after some history.
struct Position {
    kubelet: Kubelet,
    left: Pods,
    landed: Pods,
    /// By pod and whether it lands: the position that follows, if that can happen.
    next: HashMap<(usize, bool), Option<usize>>,
}

struct Game {
    residents: Vec<(Pod, usize)>,
    copies: Vec<Candidate>,
    /// The first are those of the nodes at the start.
    positions: Vec<Position>,
    /// Only a position that prints the same in every detail is taken for the same.
    by_print: HashMap<String, usize>,
    nodes: usize,
}

impl Game {
    fn new(town: &Town, wanted: &[Wanted]) -> Self {
        let node_of =
            |pod: &Value| town.nodes.iter().position(|node| name_of(&node.node) == pod["spec"]["nodeName"]).unwrap();
        let new = wanted.iter().flat_map(|workload| vec![workload.pod.clone(); workload.replicas]);
        let start = |kubelet| Position { kubelet, left: 0, landed: 0, next: HashMap::new() };
        Self {
            residents: town.pods.iter().map(|pod| (parsed(pod.clone()), node_of(pod))).collect(),
            copies: town.pods.iter().map(candidate).chain(new).collect(),
            positions: town.kubelets().into_iter().map(start).collect(),
            by_print: HashMap::new(),
            nodes: town.nodes.len(),
        }
    }

    /// Whether these pods can all leave, and they and the new ones land, on nodes other than `shut`.
    fn can_be_won(&mut self, moving: &[usize], shut: Option<usize>) -> bool {
        let (mut stack, mut seen) = (vec![Vec::from_iter(0..self.nodes)], HashSet::new());
        while let Some(state) = stack.pop() {
            let parts = state.iter().map(|at| &self.positions[*at]);
            let (left, landed) = parts.fold((0, 0), |(left, landed), part| (left | part.left, landed | part.landed));
            let pods = moving.iter().copied().chain(self.residents.len()..self.copies.len());
            let unplaced = Vec::from_iter(pods.filter(|pod| landed >> pod & 1 == 0));
            if unplaced.is_empty() {
                return true;
            }
            for pod in unplaced {
                let home = self.residents.get(pod).filter(|_| left >> pod & 1 == 0).map(|(_, node)| *node);
                for node in (0..self.nodes).filter(|node| home.map_or(Some(*node) != shut, |home| home == *node)) {
                    let Some(next) = self.after(state[node], pod, home.is_none()) else { continue };
                    let mut state = state.clone();
                    state[node] = next;
                    stack.extend(seen.insert(state.clone()).then_some(state));
                }
            }
        }
        false
    }

    fn after(&mut self, at: usize, pod: usize, lands: bool) -> Option<usize> {
        let Position { kubelet, left, landed, next } = &self.positions[at];
        if let Some(known) = next.get(&(pod, lands)) {
            return *known;
        }
        let (mut kubelet, copy) = (kubelet.clone(), &self.copies[pod]);
        let (left, landed) = if lands { (*left, landed | 1 << pod) } else { (left | 1 << pod, *landed) };
        let went_well = match lands {
            true => {
                why_unschedulable(&kubelet, copy).is_none()
                    && kubelet.place("new", copy, &Budget::default()).is_admitted()
            }
            false => kubelet.remove_pod(&self.residents[pod].0).is_ok(),
        };
        kubelet.start("new");
        let next = went_well.then(|| {
            *self.by_print.entry(format!("{kubelet:?} {left} {landed}")).or_insert_with(|| {
                self.positions.push(Position { kubelet, left, landed, next: HashMap::new() });
                self.positions.len() - 1
            })
        });
        self.positions[at].next.insert((pod, lands), next);
        next
    }
}

/// The one budget of a random town covers these.
fn is_within_budget(town: &Town, pods: &[usize], at_once: bool) -> bool {
    let covered = pods.iter().filter(|pod| [0, 1, 3].contains(pod)).count() as u64;
    let needed = if at_once { covered } else { covered.min(1) };
    town.budgets.iter().all(|budget| needed <= budget["status"]["disruptionsAllowed"].as_u64().unwrap())
}

fn has_owner(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"] != json!([])
}

#[test]
fn no_plan_is_shorter_and_none_exists_where_that_is_proven() {
    let mut counts = BTreeMap::<_, u64>::new();
    for seed in seeds(60) {
        let (town, wanted) = Town::random(seed, 4);
        let movable = |pod: &usize| has_owner(&town.pods[*pod]) && town.pods[*pod]["spec"]["priority"] == 0;
        let subset = |bits: u32| Vec::from_iter((0..town.pods.len()).filter(|pod| bits >> pod & 1 == 1));
        let mut sets = Vec::from_iter((0..1 << town.pods.len()).map(subset));
        sets.retain(|set| set.iter().all(movable) && is_within_budget(&town, set, true));
        sets.sort_by_key(Vec::len);
        let (plan, mut game) = (town.room(&wanted), Game::new(&town, &wanted));
        let moved = |pod: &usize| plan.moves.iter().any(|each| each.pod.name == name_of(&town.pods[*pod]));
        assert!(!plan.found || sets.contains(&Vec::from_iter((0..town.pods.len()).filter(moved))), "seed {seed}");
        let fewest = sets.iter().find(|set| game.can_be_won(set, None)).map(Vec::len);
        assert_eq!(plan.found.then_some(plan.moves.len()), fewest, "seed {seed}: {plan:#?}");
        *counts.entry((plan.proven, fewest)).or_default() += 1;
    }
    println!("by proof and moves: {counts:?}");
    assert!([None, Some(0), Some(1), Some(2)].iter().all(|moves| counts.contains_key(&(true, *moves))), "{counts:?}");
    assert!(counts.iter().filter(|((proven, _), _)| !proven).map(|(_, count)| count).sum::<u64>() * 20 < seeds(60).end);
}

#[test]
fn a_drain_fails_only_where_no_placement_exists() {
    let mut counts = [0; 2];
    for seed in seeds(40) {
        let (town, _) = Town::random(seed, 7);
        let all = drain_any_one(&ground(&town.saved(), &[]), &unhurried());
        for (node, drained) in all.nodes.iter().enumerate() {
            let pods =
                Vec::from_iter((0..town.pods.len()).filter(|pod| town.pods[*pod]["spec"]["nodeName"] == drained.name));
            let is_possible = pods.iter().all(|pod| has_owner(&town.pods[*pod]))
                && is_within_budget(&town, &pods, false)
                && Game::new(&town, &[]).can_be_won(&pods, Some(node));
            assert_eq!([drained.plan.found, town.drain(&drained.name).found], [is_possible; 2], "seed {seed}");
            counts[usize::from(is_possible)] += 1;
        }
    }
    assert!(counts.iter().all(|count| *count > 10), "{counts:?}");
}

#[test]
fn fewer_nodes_will_not_do() {
    let mut answers = HashSet::new();
    for seed in seeds(30) {
        let (town, wanted) = Town::random(seed, 7);
        let with_more = |more: usize| {
            let town =
                (1..=more).fold(town.clone(), |town, number| town.and_one_like_the_first(&format!("extra{number}")));
            Game::new(&town, &wanted).can_be_won(&[], None)
        };
        let bought = town.purchase(&wanted, "n0").nodes;
        assert_eq!(bought, (0..=3).find(|more| with_more(*more)), "seed {seed}");
        answers.insert(bought);
    }
    assert!(answers.len() >= 3, "{answers:?}");
}
