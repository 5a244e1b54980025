//! What init containers may hold when no checkpoint shows it. It is withheld from every zone where it could lie, so
//! the figures never promise more than the kubelet would grant.

use super::Holder;
use crate::base::units::{CPU, Quantity};
use crate::model::cluster::{Container, Phase, Pod};
use crate::model::kubelet::{Manager, TopologyPolicy};
use crate::model::rules::Rules;
use crate::model::snapshot::Snapshot;
use crate::model::zone::Mask;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unlisted {
    pub resource: String,
    /// It is in some of these.
    pub zones: Mask,
    pub at_most: u64,
}

/// The most that a pod's plain init containers can hold beyond what `List` shows, if a manager hands out the resource.
pub(crate) fn at_most(pod: &Pod, rules: &Rules) -> Vec<(String, u64)> {
    let spec = &pod.spec;
    let is_pinned = rules.pins(pod.qos(), spec);
    let plain = || spec.init_containers.iter().filter(|container| !container.is_sidecar());
    let sum = |amounts: &mut dyn Iterator<Item = u64>| amounts.fold(0, u64::saturating_add);
    let peak =
        if plain().next().is_some() { spec.peak(|container| &container.resources.limits) } else { Default::default() };
    let bound = |(name, peak): (String, Quantity)| {
        let limit = |container: &Container| container.resources.limit(&name).value();
        let bound = match Manager::of(&name) {
            // Later containers take the init containers' devices first, but have no liking for their CPUs.
            Manager::Devices => peak.value().saturating_sub(sum(&mut spec.lasting_containers().map(limit))),
            Manager::Cpu if is_pinned => sum(&mut plain().map(Container::whole_cpus)),
            Manager::Memory if is_pinned && pod.status.phase == Phase::Pending => sum(&mut plain().map(limit)),
            Manager::Cpu | Manager::Memory => 0,
        };
        (bound > 0).then_some((name, bound))
    };
    peak.into_iter().filter_map(bound).collect()
}

pub(super) fn of(snapshot: &Snapshot, holder: &Holder) -> Vec<Unlisted> {
    let Some(pod) = holder.object.as_ref().filter(|_| snapshot.lacks_a_checkpoint()) else {
        return Vec::new();
    };
    let is_hidden =
        |(name, _): &(String, u64)| snapshot.lacks_checkpoint(Manager::of(name)) && snapshot.hands_out(name);
    let unlisted = |(resource, at_most): (String, u64)| {
        let zones = tied_zones(snapshot, holder, pod, &resource).unwrap_or(Mask::first(snapshot.machine.nodes.len()));
        Unlisted { resource, zones, at_most }
    };
    at_most(pod, &snapshot.rules()).into_iter().filter(is_hidden).map(unlisted).collect()
}

/// Under `single-numa-node`, an app container with CPUs of its own is in the zone of its init containers' CPUs.
fn tied_zones(snapshot: &Snapshot, holder: &Holder, pod: &Pod, resource: &str) -> Option<Mask> {
    let is_tied = resource == CPU
        && snapshot.rules().policy == Some(TopologyPolicy::SingleNumaNode)
        && pod.spec.containers.iter().any(|container| container.whole_cpus() > 0);
    let nodes: Vec<_> = holder.total().cpus.iter().filter_map(|cpu| snapshot.machine.node_of_cpu(cpu)).collect();
    (is_tied && !nodes.is_empty()).then(|| snapshot.machine.mask(&nodes))
}
