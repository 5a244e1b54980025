//! What holds for every node. Each claim is checked against the generated figures, not against the plan's own.

use std::collections::BTreeSet;

use proptest::prelude::*;

use crate::decide::eviction::reclaimed::{OPT_OUT, QOS_LEVEL};
use crate::decide::eviction::testing::{Lender, reclaimed};
use crate::decide::pressure::{Met, Scope};
use crate::testing::seeded;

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

proptest! {
    #![proptest_config(seeded())]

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
