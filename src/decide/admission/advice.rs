//! The change to a refused pod that costs its owner least. Only what the model admits is advised.
//!
//! From cheap to dear: asking for more, or moving an init container or sidecar to the shared CPUs; giving up CPUs or
//! memory; giving up devices.

use serde::Serialize;

use super::dial::{self, Dial};
use super::hints::Hints;
use super::managers::{Managers, hints_for};
use super::search::Search;
use super::{Budget, Kubelet};
use crate::base::units::{CPU, MEMORY, Quantity, is_extended};
use crate::model::candidate::Candidate;
use crate::model::cluster::PodSpec;
use crate::model::kubelet::{Scope, TopologyPolicy};

const MI: u64 = 1 << 20;
const GI: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Change {
    pub container: String,
    pub resource: String,
    /// As one would write it in the manifest.
    pub request: String,
}

/// The shares of their requests that containers give up, dearest first. Lower is better.
#[derive(Default, PartialEq, PartialOrd)]
struct Cost {
    devices: f64,
    cpus_and_memory: f64,
    sidecars_cpus: f64,
    init_cpus: f64,
    changes: usize,
}

/// Requests to change so that the pod is admitted. Empty if none help.
pub(crate) fn advise(kubelet: &Kubelet, pod: &Candidate) -> Vec<Change> {
    let fits = |pod: &Candidate| kubelet.screen(pod, &Budget::default()).is_admitted();
    let mut starts = vec![pod.clone()];
    for sidecars_too in [false, true] {
        starts.extend(unpinned(kubelet, pod, sidecars_too));
    }
    starts.extend(starts.clone().iter().flat_map(|start| widened(kubelet, start)));
    starts.dedup_by(|a, b| a.spec == b.spec);
    let mut found: Vec<Candidate> = starts.iter().filter(|start| fits(start)).cloned().collect();
    if found.is_empty() {
        found.extend(starts.iter().flat_map(|start| dial::cuts(kubelet, start)));
    }
    let trimmed = found
        .into_iter()
        .map(|changed| without_needless(pod, changed, fits))
        .map(|changed| (cost(pod, &changed), changed));
    let Some((_, best)) = trimmed.reduce(|best, next| if next.0 < best.0 { next } else { best }) else {
        return Vec::new();
    };
    let change = |(dial, amount): (Dial, Quantity)| Change {
        container: dial.of(&pod.spec).name.clone(),
        request: if dial.resource == CPU || is_extended(&dial.resource) { amount.to_string() } else { amount.binary() },
        resource: dial.resource,
    };
    differences(pod, &best).map(change).collect()
}

/// Each of the pod's requests that `changed` sets otherwise, with its new amount.
fn differences<'a>(pod: &'a Candidate, changed: &'a Candidate) -> impl Iterator<Item = (Dial, Quantity)> + 'a {
    let amounts = Dial::all(&pod.spec).map(|dial| (dial.get(&changed.spec), dial));
    amounts.filter(|(amount, dial)| *amount != dial.get(&pod.spec)).map(|(amount, dial)| (dial, amount))
}

fn without_needless(pod: &Candidate, changed: Candidate, fits: impl Fn(&Candidate) -> bool) -> Candidate {
    differences(pod, &changed).fold(changed.clone(), |kept, (dial, _)| {
        Some(dial.set(&kept, dial.get(&pod.spec))).filter(&fits).unwrap_or(kept)
    })
}

fn cost(pod: &Candidate, changed: &Candidate) -> Cost {
    let mut cost = Cost::default();
    for (dial, amount) in differences(pod, changed) {
        let lost = (1.0 - amount.millis() as f64 / dial.get(&pod.spec).millis() as f64).max(0.0);
        let is_init = dial.container < pod.spec.init_containers.len();
        *match dial.resource.as_str() {
            CPU if is_init && !dial.of(&pod.spec).is_sidecar() => &mut cost.init_cpus,
            CPU if is_init && !amount.is_whole() => &mut cost.sidecars_cpus,
            name if is_extended(name) => &mut cost.devices,
            _ => &mut cost.cpus_and_memory,
        } += lost;
        cost.changes += 1;
    }
    cost
}

/// A thousandth less takes a container off the CPU manager's books, so its CPUs neither count nor tie the app to a zone.
fn unpinned(kubelet: &Kubelet, pod: &Candidate, sidecars_too: bool) -> Option<Candidate> {
    let share = Managers::share_of(kubelet, &pod.spec, pod.class(kubelet.rules()));
    let is_chosen = |dial: &Dial| {
        dial.resource == CPU
            && dial.container < share.init_containers.len()
            && (sidecars_too || !dial.of(&share).is_sidecar())
    };
    let dials: Vec<Dial> = Dial::all(&share).filter(is_chosen).collect();
    let lowered = |pod: Candidate, dial: &Dial| dial.set(&pod, Quantity::from_millis(dial.get(&share).millis() - 1));
    (!dials.is_empty()).then(|| dials.iter().fold(pod.clone(), lowered))
}

/// `restricted` wants every resource to need the same number of zones. These raise CPUs and memory until they need as
/// many as the widest resource, or the widest device; memory in whole Gi, or failing that in Mi.
fn widened(kubelet: &Kubelet, pod: &Candidate) -> Vec<Candidate> {
    if kubelet.setup.policy != TopologyPolicy::Restricted {
        return Vec::new();
    }
    let apps = pod.spec.init_containers.len();
    let is_pod_scope = kubelet.setup.scope == Scope::Pod;
    let containers = if is_pod_scope { apps..apps + 1 } else { 0..apps + pod.spec.containers.len() };
    let hints = |spec: &PodSpec, container: usize| -> Vec<Hints> {
        let share = Managers::share_of(kubelet, spec, pod.class(kubelet.rules()));
        let own = share.all_containers().nth(container).map(|each| each.resources.requests.clone());
        let request = if is_pod_scope { share.peak(|each| &each.resources.requests) } else { own.unwrap_or_default() };
        hints_for(kubelet, &request, kubelet.stock(), Search { distances: None, budget: &Budget::default() })
            .unwrap_or_default()
    };
    let widen = |(by_devices, memory_step): (bool, u64)| {
        let mut wider = pod.clone();
        for container in containers.clone() {
            let lists = hints(&pod.spec, container);
            let aim =
                lists.iter().filter(|list| !by_devices || is_extended(&list.resources[0])).map(|list| list.width).max();
            for (resource, step) in [(CPU, dial::cpus_per_step(kubelet)), (MEMORY, memory_step)] {
                let dial = Dial { container, resource: resource.into() };
                let width = |pod: &Candidate| {
                    hints(&pod.spec, container)
                        .iter()
                        .find(|list| list.resources.contains(&dial.resource))
                        .map(|list| list.width)
                };
                if width(&wider).is_some() && width(&wider) < aim {
                    let most =
                        kubelet.supply(resource).fold(0, |sum, (_, _, allocatable)| allocatable.saturating_add(sum))
                            / step;
                    let with = |steps: u64| dial.set(&wider, Quantity::whole(steps.saturating_mul(step)));
                    let narrow =
                        dial::bisect(dial.get(&pod.spec).value() / step, most, |steps| width(&with(steps)) < aim);
                    wider = with(narrow + 1);
                }
            }
        }
        wider
    };
    [(false, GI), (true, GI), (false, MI)].map(widen).into_iter().filter(|wider| wider.spec != pod.spec).collect()
}
