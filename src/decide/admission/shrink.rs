//! The largest request that would fit in place of one that does not.

use serde::Serialize;

use super::Trial;
use super::node::NodeState;
use super::search::Budget;
use crate::base::units::{CPU, Quantity, is_extended};
use crate::model::candidate::Candidate;
use crate::model::cluster::Container;

/// A smaller request can fail where a larger one fits, so this many sizes are tried from the top before bisecting.
const PROBES: u64 = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Change {
    pub container: String,
    pub resource: String,
    /// As one would write it in the manifest.
    pub request: String,
}

/// One request that can be turned down, in steps.
struct Dial {
    container: usize,
    resource: String,
    /// In thousandths.
    step: u64,
    asked: Quantity,
    highest: u64,
}

/// Requests to lower so that the pod is admitted: one if that is enough, each as little as possible. Empty if none help.
pub(crate) fn largest_fit(node: &NodeState, pod: &Candidate) -> Vec<Change> {
    let budget = Budget::new();
    let trial = Trial::new(node, &budget);
    let fits = |pod: &Candidate| trial.fits(pod);
    let dials = dials(node, pod);
    let alone = dials.iter().filter_map(|dial| Some((dial, dial.largest(pod, fits)?)));
    let share_kept = |(dial, steps): &(&Dial, u64)| dial.amount(*steps).millis() as f64 / dial.asked.millis() as f64;
    let settings = match alone.min_by(|a, b| share_kept(b).total_cmp(&share_kept(a))) {
        Some(setting) => vec![setting],
        None => together(&dials, pod, fits).unwrap_or_default(),
    };
    // Once the budget is spent nothing fits, and the sizes found are no longer the largest.
    let settings = settings.into_iter().filter(|_| budget.spend(0).is_ok());
    settings.filter_map(|(dial, steps)| dial.change(pod, steps)).collect()
}

/// Turns everything down, then each request back up as far as it goes.
fn together<'a>(
    dials: &'a [Dial],
    pod: &Candidate,
    fits: impl Fn(&Candidate) -> bool + Copy,
) -> Option<Vec<(&'a Dial, u64)>> {
    let mut pod = dials.iter().fold(pod.clone(), |pod, dial| dial.set(&pod, dial.amount(1)));
    fits(&pod).then_some(())?;
    let mut settings = Vec::new();
    for dial in dials {
        let restored = dial.set(&pod, dial.asked);
        if fits(&restored) {
            pod = restored;
        } else {
            let steps = dial.largest(&pod, fits)?;
            pod = dial.set(&pod, dial.amount(steps));
            settings.push((dial, steps));
        }
    }
    Some(settings)
}

fn dials(node: &NodeState, pod: &Candidate) -> Vec<Dial> {
    let whole_cores = node.cpus.as_ref().filter(|layout| layout.whole_cores_outside.is_some());
    let cpus_per_step = whole_cores.map_or(1, |layout| layout.threads_per_core() as u64);
    let step = |container: &Container, resource: &str| match resource.strip_prefix("hugepages-") {
        Some(page) => page.parse().map_or(0, Quantity::millis),
        None if resource == CPU && pod.spec.can_be_pinned() && container.whole_cpus() > 0 => cpus_per_step * 1000,
        None if resource == CPU => 1,
        None if is_extended(resource) => 1000,
        None => Quantity::whole(1 << 20).millis(),
    };
    let mut dials = Vec::new();
    for (index, container) in pod.spec.all_containers().enumerate() {
        for (resource, asked) in &container.resources.requests {
            let step = step(container, resource);
            let ceiling = node.room.allocatable.get(resource).map_or(u64::MAX, |allocatable| allocatable.millis());
            if let Some(highest) =
                asked.millis().saturating_sub(1).min(ceiling).checked_div(step).filter(|highest| *highest > 0)
            {
                dials.push(Dial { container: index, resource: resource.clone(), step, asked: *asked, highest });
            }
        }
    }
    dials
}

impl Dial {
    fn amount(&self, steps: u64) -> Quantity {
        Quantity::from_millis(steps * self.step)
    }

    /// A limit that equals the request follows it, which keeps the pod's QoS class.
    fn set(&self, pod: &Candidate, amount: Quantity) -> Candidate {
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

    fn largest(&self, pod: &Candidate, fits: impl Fn(&Candidate) -> bool) -> Option<u64> {
        let fits = |steps: u64| fits(&self.set(pod, self.amount(steps)));
        let stride = self.highest.div_ceil(PROBES);
        let probes = (0..PROBES).map_while(|probe| self.highest.checked_sub(probe * stride).filter(|steps| *steps > 1));
        let mut good = probes.chain([1]).find(|steps| fits(*steps))?;
        let mut bad = good.saturating_add(stride).min(self.highest + 1);
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            *(if fits(middle) { &mut good } else { &mut bad }) = middle;
        }
        Some(good)
    }

    fn change(&self, pod: &Candidate, steps: u64) -> Option<Change> {
        let amount = self.amount(steps);
        let request =
            if self.resource == CPU || is_extended(&self.resource) { amount.to_string() } else { amount.binary() };
        Some(Change {
            container: pod.spec.all_containers().nth(self.container)?.name.clone(),
            resource: self.resource.clone(),
            request,
        })
    }
}
