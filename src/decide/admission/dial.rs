//! Turning a pod's requests down until it is admitted, each as little as possible.

use super::{Budget, Kubelet};
use crate::base::units::{CPU, Quantity, is_extended};
use crate::model::candidate::Candidate;
use crate::model::cluster::{Container, PodSpec};

/// A smaller request can fail where a larger one fits, so this many sizes are tried from the top before bisecting.
const PROBES: u64 = 64;

/// One request of one container.
pub(super) struct Dial {
    /// Its place among the init containers and then the app containers.
    pub container: usize,
    pub resource: String,
}

/// How far a dial turns down.
struct Range {
    dial: Dial,
    /// In thousandths.
    step: u64,
    highest: u64,
}

impl Dial {
    pub fn all(pod: &PodSpec) -> impl Iterator<Item = Self> {
        let containers = pod.all_containers().enumerate();
        containers.flat_map(|(container, each)| {
            each.resources.requests.keys().map(move |name| Self { container, resource: name.clone() })
        })
    }

    pub fn of<'a>(&self, pod: &'a PodSpec) -> &'a Container {
        pod.init_containers
            .get(self.container)
            .unwrap_or_else(|| &pod.containers[self.container - pod.init_containers.len()])
    }

    pub fn get(&self, pod: &PodSpec) -> Quantity {
        self.of(pod).resources.request(&self.resource)
    }

    /// A limit that equals the request follows it, which keeps the pod's QoS class.
    pub fn set(&self, pod: &Candidate, amount: Quantity) -> Candidate {
        let mut pod = pod.clone();
        if let Some(container) = pod.spec.init_containers.iter_mut().chain(&mut pod.spec.containers).nth(self.container)
        {
            let before = container.resources.requests.insert(self.resource.clone(), amount);
            if let Some(limit) =
                container.resources.limits.get_mut(&self.resource).filter(|limit| Some(**limit) == before)
            {
                *limit = amount;
            }
        }
        pod
    }
}

/// Smaller pods that are admitted: with each one request lowered that is enough alone, and with several lowered.
pub(super) fn cuts(kubelet: &Kubelet, pod: &Candidate) -> Vec<Candidate> {
    let budget = Budget::default();
    let fits = |pod: &Candidate| kubelet.screen(pod, &budget).is_admitted();
    let mut ranges: Vec<Range> = Dial::all(&pod.spec).filter_map(|dial| Range::of(kubelet, pod, dial)).collect();
    ranges.sort_by_key(|Range { dial, .. }| {
        (!is_extended(&dial.resource), dial.container < pod.spec.init_containers.len())
    });
    let alone = ranges.iter().map(|range| range.largest(pod, fits));
    let all = alone.chain(std::iter::once_with(|| together(&ranges, pod, fits)));
    // Once the budget is spent nothing fits, and the sizes found are no longer the largest.
    all.take_while(|_| budget.spend(0).is_ok()).flatten().collect()
}

/// Turns everything down, then each request in turn back up as far as it goes.
fn together(ranges: &[Range], asked: &Candidate, fits: impl Fn(&Candidate) -> bool + Copy) -> Option<Candidate> {
    let least = Some(ranges.iter().fold(asked.clone(), |pod, range| range.at(&pod, 1))).filter(fits)?;
    ranges.iter().try_fold(least, |pod, range| {
        Some(range.dial.set(&pod, range.dial.get(&asked.spec))).filter(fits).or_else(|| range.largest(&pod, fits))
    })
}

pub(super) fn cpus_per_step(kubelet: &Kubelet) -> u64 {
    let whole_cores = kubelet.setup.cpus.as_ref().filter(|layout| layout.whole_cores_outside.is_some());
    whole_cores.map_or(1, |layout| layout.threads_per_core() as u64)
}

/// The last number from `good`, which passes, and below `bad` that passes.
pub(super) fn bisect(mut good: u64, mut bad: u64, passes: impl Fn(u64) -> bool) -> u64 {
    while bad.saturating_sub(good) > 1 {
        let middle = good.midpoint(bad);
        *(if passes(middle) { &mut good } else { &mut bad }) = middle;
    }
    good
}

impl Range {
    fn of(kubelet: &Kubelet, pod: &Candidate, dial: Dial) -> Option<Self> {
        let resource = dial.resource.as_str();
        let step = match resource.strip_prefix("hugepages-") {
            Some(page) => page.parse().map_or(0, Quantity::millis),
            None if resource == CPU && pod.is_pinned(kubelet.rules()) && dial.of(&pod.spec).whole_cpus() > 0 => {
                cpus_per_step(kubelet) * 1000
            }
            None if resource == CPU => 1,
            None if is_extended(resource) => 1000,
            None => Quantity::whole(1 << 20).millis(),
        };
        let ceiling = kubelet.totals.allocatable.get(resource).map_or(u64::MAX, |allocatable| allocatable.millis());
        let highest = dial
            .get(&pod.spec)
            .millis()
            .saturating_sub(1)
            .min(ceiling)
            .checked_div(step)
            .filter(|highest| *highest > 0)?;
        Some(Self { dial, step, highest })
    }

    fn at(&self, pod: &Candidate, steps: u64) -> Candidate {
        self.dial.set(pod, Quantity::from_millis(steps * self.step))
    }

    fn largest(&self, pod: &Candidate, fits: impl Fn(&Candidate) -> bool) -> Option<Candidate> {
        let fits = |steps: u64| fits(&self.at(pod, steps));
        let stride = self.highest.div_ceil(PROBES);
        let probes = (0..PROBES).map_while(|probe| self.highest.checked_sub(probe * stride).filter(|steps| *steps > 1));
        let good = probes.chain([1]).find(|steps| fits(*steps))?;
        Some(self.at(pod, bisect(good, good.saturating_add(stride).min(self.highest + 1), fits)))
    }
}
