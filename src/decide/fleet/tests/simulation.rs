//! A scheduler, a kubelet that takes bound pods in any order, and an agent that lags, stepping at random.

use fastrand::Rng;

use super::*;

struct World {
    scene: Scene,
    rng: Rng,
    /// By how far they have come.
    awake: Vec<Pod>,
    asleep: Vec<Pod>,
    chosen: Vec<Pod>,
    bound: Vec<Pod>,
    running: Vec<Pod>,
    terminating: Vec<Pod>,
    admitted: usize,
}

fn any(rng: &mut Rng, pods: &mut Vec<Pod>) -> Option<Pod> {
    (!pods.is_empty()).then(|| pods.remove(rng.usize(..pods.len())))
}

impl World {
    fn create(&mut self, uid: &str) {
        let rng = &mut self.rng;
        let (inits, apps) = (usize::from(rng.u8(..3) == 0), rng.usize(1..3));
        let mut some = |kind: &str, count: usize| {
            Vec::from_iter((0..count).map(|n| container(&format!("{kind}-{n}"), rng.u32(1..6), 512 * rng.u32(1..10))))
        };
        let pod = pod_of(uid, json!({"initContainers": some("init", inits), "containers": some("app", apps)}));
        self.awake.push(pod);
    }

    fn schedule(&mut self) -> Option<()> {
        let pod = any(&mut self.rng, &mut self.awake)?;
        (if self.scene.obstacle(&pod).is_some() { &mut self.asleep } else { &mut self.chosen }).push(pod);
        Some(())
    }

    fn bind(&mut self) -> Option<()> {
        let pod = any(&mut self.rng, &mut self.chosen)?;
        match self.scene.bind(&pod) {
            Ok(clearance) => {
                assert_eq!(clearance, Clearance::Certain);
                self.bound.push(pod);
            }
            Err(Holdup::Behind) if self.rng.u8(..10) > 0 => self.chosen.push(pod),
            Err(_) => {
                self.scene.fleet.leave_queue(&pod.metadata.uid);
                self.awake.push(pod);
            }
        }
        Some(())
    }

    fn admit(&mut self) -> Option<()> {
        let pod = any(&mut self.rng, &mut self.bound)?;
        assert!(self.scene.admit(&pod), "the kubelet refused {}", pod.metadata.uid);
        self.admitted += 1;
        self.scene.fleet.set_pod(&bound(pod.clone()), false);
        self.running.push(pod);
        Some(())
    }

    fn start(&mut self) -> Option<()> {
        let uid = self.scene.kubelet.starting().next()?.clone();
        self.scene.kubelet.start(&uid);
        Some(())
    }

    /// A pod that leaves unannounced, between a bind and its admission, is a race that no scheduler can see.
    fn delete(&mut self) -> Option<()> {
        let pod = self.bound.is_empty().then(|| any(&mut self.rng, &mut self.running))??;
        self.scene.fleet.set_pod(&terminating(pod.clone()), false);
        self.terminating.push(pod);
        Some(())
    }

    fn stop(&mut self) -> Option<()> {
        let pod = any(&mut self.rng, &mut self.terminating)?;
        self.scene.kubelet.release(&pod.metadata.uid).unwrap();
        self.scene.fleet.remove_pod(&pod.metadata.uid);
        Some(())
    }

    fn wake(&mut self) -> Option<()> {
        let uid = self.scene.woken()?;
        self.awake.extend(self.asleep.extract_if(.., |pod| pod.metadata.uid == uid));
        Some(())
    }

    fn publish(&mut self) -> Option<()> {
        self.scene.publish();
        None
    }
}

#[test]
fn no_pod_is_refused_and_none_sleeps_that_would_be_admitted() {
    type Step = fn(&mut World) -> Option<()>;
    let steps: [Step; 7] =
        [World::schedule, World::bind, World::admit, World::start, World::stop, World::publish, World::wake];
    let (mut admitted, mut left_asleep) = (0, 0);
    for seed in 0..48 {
        let mut rng = Rng::with_seed(seed);
        let zones = Vec::from_iter((0..rng.usize(2..4)).map(|_| rng.u32(3..10)));
        let policies = [
            TopologyPolicy::SingleNumaNode,
            TopologyPolicy::Restricted,
            TopologyPolicy::BestEffort,
            TopologyPolicy::None,
        ];
        let scope = if rng.bool() { Scope::Pod } else { Scope::Container };
        let scene = Scene::new(kubelet_with(&zones, policies[seed as usize % 4], scope));
        let [awake, asleep, chosen, bound, running, terminating] = Default::default();
        let mut world = World { scene, rng, awake, asleep, chosen, bound, running, terminating, admitted: 0 };
        for number in 0..200 {
            match world.rng.usize(..steps.len() + 2) {
                0 => world.create(&format!("{seed}-{number}")),
                1 => drop(world.delete()),
                step => drop(steps[step - 2](&mut world)),
            }
        }
        while steps.iter().filter_map(|step| step(&mut world)).count() > 0 {}

        for pod in &world.asleep {
            assert!(!world.scene.admit(pod), "{} sleeps, though it would be admitted", pod.metadata.uid);
        }
        (admitted, left_asleep) = (admitted + world.admitted, left_asleep + world.asleep.len());
    }
    assert!(admitted > 120 && left_asleep > 120, "{admitted} admitted, {left_asleep} left asleep");
}
