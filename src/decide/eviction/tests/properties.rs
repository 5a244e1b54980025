//! What holds for every node. Each claim is checked against the generated figures, not against the plan's own.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use serde_json::json;

use crate::base::units::MEMORY;
use crate::decide::eviction::reclaimed::{OPT_OUT, QOS_LEVEL};
use crate::decide::eviction::refusals::{Answer, Intent, Refusals};
use crate::decide::eviction::testing::{Lender, MI, reclaimed, settings};
use crate::decide::eviction::{Planner, Terms};
use crate::decide::pressure::{Met, Scope};
use crate::model::cluster::Phase;
use crate::testing::{nothing, pod_object, seeded};

#[derive(Clone, Debug)]
struct Job {
    millicores: u64,
    requested: u64,
    used: [u64; 2],
    priority: i32,
    /// 0 to 5 each protect it in one way.
    kind: u8,
}

#[derive(Clone, Debug)]
struct Scene {
    pinned: [u64; 2],
    jobs: Vec<Job>,
}

impl Job {
    fn is_protected(&self) -> bool {
        self.kind <= 5
    }
}

fn scenes() -> impl Strategy<Value = Scene> {
    let amount = || prop_oneof![Just(0), 1..100u64, 100..2500u64, 100..2500u64];
    let job = (amount(), 1..2000u64, [amount(), amount()], -1..2, 0..30u8);
    let job = job.prop_map(|(millicores, requested, used, priority, kind)| Job {
        millicores,
        requested,
        used,
        priority,
        kind,
    });
    ([1..8192u64, 1..8192u64], prop::collection::vec(job, 0..10)).prop_map(|(pinned, jobs)| Scene { pinned, jobs })
}

impl Scene {
    fn without(&self, gone: &[usize]) -> Lender {
        let mut node = Lender::new().pinning(0, self.pinned[0]).pinning(1, self.pinned[1]);
        for (index, job) in self.jobs.iter().enumerate().filter(|(index, _)| !gone.contains(index)) {
            let mut pod = reclaimed(&index.to_string(), job.millicores, job.requested);
            pod.spec.priority = Some(job.priority);
            let annotation = |key: &str, value: &str| [(key.into(), value.into())].into();
            match job.kind {
                0 => pod.metadata.annotations = annotation(QOS_LEVEL, "shared_cores"),
                1 => pod.metadata.annotations = annotation(OPT_OUT, "true"),
                2 => pod.metadata.annotations = annotation("kubernetes.io/config.mirror", "x"),
                3 => pod.metadata.owner_references[0].kind = "DaemonSet".into(),
                4 => pod.metadata.owner_references.clear(),
                5 => pod.spec.priority = Some(2_000_001_000),
                _ => {}
            }
            node = node.with(pod, job.used);
        }
        node
    }

    fn victims(&self) -> Vec<usize> {
        self.without(&[]).victims("").iter().map(|name| name.parse().unwrap()).collect()
    }

    fn breaches_without(&self, gone: &[usize]) -> BTreeSet<Scope> {
        let loads = self.without(gone).plan("").loads.into_iter();
        loads.filter(|load| load.met() == Met::Hard).map(|load| load.scope).collect()
    }
}

/// A pod on its way out.
#[derive(Clone, Debug)]
struct Leaver {
    was_borrower: bool,
    is_pinned: bool,
    used: [u64; 2],
    millicores: u64,
    /// Being deleted, ended, deleted by force and still listed, or only a cgroup.
    stage: u8,
}

fn leavers() -> impl Strategy<Value = Vec<Leaver>> {
    let leaver = (any::<[bool; 2]>(), [0..3000u64, 0..3000u64], 0..8000u64, 0..4u8);
    let leaver = leaver.prop_map(|([was_borrower, is_pinned], used, millicores, stage)| Leaver {
        was_borrower,
        is_pinned,
        used,
        millicores,
        stage,
    });
    prop::collection::vec(leaver, 1..4)
}

impl Leaver {
    fn join(&self, node: Lender, name: &str) -> Lender {
        let pod = if self.was_borrower { reclaimed(name, 500, 500) } else { pod_object(name, json!({})) };
        let held = if self.is_pinned { nothing().with_memory(MEMORY, 500 * MI, &[1]) } else { nothing() };
        let mut node = node.holding(pod, held, self.used).busy(Some(name), self.millicores);
        match self.stage {
            0 => node.pod(name).metadata.deletion_timestamp = Some(Default::default()),
            1 => node.pod(name).status.phase = Phase::Failed,
            _ => drop(node.snapshot.pods.as_mut().unwrap().pop()),
        }
        node.snapshot.listed.pop_if(|_| self.stage == 3);
        node
    }
}

/// A status, its message, and whether it has `Retry-After`.
type Failure = (u16, &'static str, bool);

const OVER_BUDGET: &str = "Cannot evict pod as it would violate the pod's disruption budget.";
const REFUSALS: [Failure; 4] = [
    (429, OVER_BUDGET, false),
    (500, "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.", false),
    (429, r#"admission webhook "drain.example.com" denied the request: migrating"#, false),
    (403, r#"pods "a" is forbidden: User "agent" cannot create resource "pods/eviction""#, false),
];
const FAULTS: [Failure; 9] = [
    (429, OVER_BUDGET, true),
    (504, r#"Timeout: couldn't update PodDisruptionBudget "a" due to conflicts"#, true),
    (409, r#"Operation cannot be fulfilled on poddisruptionbudgets.policy "a": the object has been modified"#, false),
    (403, r#"poddisruptionbudget.policy "a" is forbidden: DisruptedPods map too big"#, false),
    (403, r#"pods "a" is forbidden: not yet ready to handle request"#, false),
    (429, "Too many requests, please try again later.", true),
    (500, r#"Internal error occurred: failed calling webhook "drain.example.com""#, false),
    (503, "Service Unavailable", false),
    (401, "Unauthorized", false),
];

/// Runs of faults and of true answers. A starting server's lone 403 reads like a refusal, so it comes only once running.
fn mishaps() -> impl Strategy<Value = Vec<Option<Failure>>> {
    let run = (prop::sample::select(&FAULTS[..]), 1..4usize).prop_map(|(fault, count)| vec![Some(fault); count]);
    let starting = [vec![Some(REFUSALS[3])], vec![None; 30]].concat();
    prop::collection::vec(prop_oneof![run, Just(vec![None]), Just(starting)], 0..8).prop_map(|runs| runs.concat())
}

impl Scene {
    /// The first pod to go, in rounds like the agent's. Job `n` is refused for good if `refused[n]` names a refusal.
    fn first_evicted(&self, refused: &[usize], mishaps: Vec<Option<Failure>>) -> Option<String> {
        let (mut lending, policy) = (self.without(&[]).lending(""), settings("").policy);
        let (supply, planner) = (lending.supply(&lending.figures(&policy), &policy), Planner::new(Terms::of(&policy)));
        let (mut refusals, mut mishaps, now) = (Refusals::default(), mishaps.into_iter(), Instant::now());
        loop {
            refusals.spare(&mut lending.borrowers, now);
            let victims = planner.plan(&supply, &lending.borrowers, |_| true).unwrap().victims;
            let asks = victims.iter().map(|victim| (victim, Intent::Ask));
            let is_evicted = asks.chain([(victims.first()?, Intent::Evict)]).all(|(victim, intent)| {
                let pod = &victim.borrower.pod.metadata;
                let failure =
                    mishaps.next().flatten().or(REFUSALS.get(refused[pod.name.parse::<usize>().unwrap()]).copied());
                let answer =
                    failure.map_or(Answer::Allowed, |(status, text, later)| Answer::of_failure(status, text, later));
                refusals.hear(&pod.uid, intent, answer, now, Duration::from_secs(60));
                answer == Answer::Allowed
            });
            if is_evicted {
                return Some(victims[0].borrower.pod.metadata.name.clone());
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn pods_on_their_way_out_change_no_ones_fate(scene in scenes(), leavers in leavers()) {
        let join = |node, (index, leaver): (usize, &Leaver)| leaver.join(node, &format!("leaver-{index}"));
        let crowded = leavers.iter().enumerate().fold(scene.without(&[]), join);
        prop_assert_eq!(crowded.victims(""), scene.without(&[]).victims(""));
    }

    #[test]
    fn a_refusal_spares_its_pod_and_a_passing_fault_changes_no_ones_fate(
        scene in scenes(),
        refused in prop::collection::vec(0..16usize, 10),
        mishaps in mishaps(),
    ) {
        let mut opted_out = scene.clone();
        for (job, _) in opted_out.jobs.iter_mut().zip(&refused).filter(|(job, at)| !job.is_protected() && **at < REFUSALS.len()) {
            job.kind = 1;
        }
        let calm = scene.first_evicted(&refused, Vec::new());
        prop_assert!(calm.iter().all(|name| !opted_out.jobs[name.parse::<usize>().unwrap()].is_protected()));
        prop_assert_eq!(calm.is_some(), !opted_out.victims().is_empty());
        prop_assert_eq!(scene.first_evicted(&refused, mishaps), calm);
    }

    #[test]
    fn a_protected_pod_never_goes(scene in scenes()) {
        prop_assert!(scene.victims().into_iter().all(|victim| !scene.jobs[victim].is_protected()));
    }

    #[test]
    fn a_pod_never_goes_for_a_zone_that_it_has_next_to_nothing_in(scene in scenes()) {
        for victim in scene.without(&[]).plan("").victims {
            let job = &scene.jobs[victim.borrower.pod.metadata.name.parse::<usize>()?];
            if let Some(zone) = victim.load.scope.zone {
                prop_assert!(job.used[zone.parse::<usize>()?] >= 64);
            }
        }
    }

    #[test]
    fn the_victims_end_the_pressure_and_none_of_them_could_stay(scene in scenes()) {
        let (victims, stuck) = (scene.victims(), scene.without(&[]).plan("").stuck);
        prop_assert!(scene.breaches_without(&victims).is_subset(&stuck));
        for spared in &victims {
            let others: Vec<usize> = victims.iter().copied().filter(|victim| victim != spared).collect();
            prop_assert!(!scene.breaches_without(&others).is_subset(&stuck), "{spared} could stay");
        }
    }

    #[test]
    fn among_equals_no_smaller_set_ends_a_zones_pressure(sizes in prop::collection::vec(64..1000u64, 0..7)) {
        let job = |size: &u64| Job { millicores: 0, requested: 1, used: [0, *size], priority: 0, kind: u8::MAX };
        let scene = Scene { pinned: [1, 6144], jobs: sizes.iter().map(job).collect() };
        let staying = |gone: &u32| (0..).zip(&sizes).filter(|(bit, _)| gone >> bit & 1 == 0).map(|(_, size)| size).sum::<u64>();
        let least = (0..1u32 << sizes.len()).filter(|gone| staying(gone) <= 1966).map(u32::count_ones).min();
        prop_assert_eq!(Some(scene.victims().len() as u32), least);
    }
}
