//! The kubelet's checks that know nothing of zones.

use super::node::{NodeState, Stock};
use super::{Refusal, Stop, cause};
use crate::base::text;
use crate::base::units::{CPU, MEMORY, Quantity, ResourceList, is_extended, is_memory};
use crate::model::candidate::Candidate;
use crate::model::cluster::{Node, PodSpec, Qos, Taint};

const PODS: &str = "pods";
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
/// The kubelet names the first of these that is short. Other resources follow in no set order.
const CHECKED_FIRST: [&str; 4] = [PODS, CPU, MEMORY, EPHEMERAL_STORAGE];

/// The node as a whole. Where a figure is not known, a bound stands for it that never refuses wrongly.
#[derive(Clone, Debug, Default)]
pub(super) struct Room {
    pub allocatable: ResourceList,
    pub requested: ResourceList,
}

impl Room {
    pub fn add(&mut self, pod: &PodSpec) {
        for (name, amount) in charge(pod) {
            *self.requested.entry(name).or_default() += amount;
        }
    }
}

/// CPU counts in thousandths, and all else in whole units.
fn charge(pod: &PodSpec) -> ResourceList {
    let rounded = |(name, amount): (String, Quantity)| {
        let amount = if name == CPU { Quantity::from_millis(amount.millis()) } else { Quantity::whole(amount.value()) };
        (name, amount)
    };
    pod.requests().into_iter().map(rounded).chain([(PODS.into(), Quantity::whole(1))]).collect()
}

pub(super) fn check_pressure(node: &NodeState, pod: &Candidate) -> Result<(), Refusal> {
    let conditions = node.object.iter().flat_map(|node| &node.status.conditions);
    let is_pressure = |name: &&str| matches!(*name, "MemoryPressure" | "DiskPressure" | "PIDPressure");
    let pressures: Vec<_> =
        conditions.filter(|each| each.status == "True").map(|each| each.r#type.as_str()).filter(is_pressure).collect();
    let bears_memory_pressure =
        pod.spec.qos() != Qos::BestEffort || pod.constraints.tolerates(&no_schedule("memory-pressure"));
    if pressures.is_empty() || pod.is_critical() || (pressures == ["MemoryPressure"] && bears_memory_pressure) {
        return Ok(());
    }
    Err(Refusal::new("Evicted", format!("the node is under {}", text::join(pressures, " and "))))
}

/// `stock` is what the managers have left once they have served this pod.
pub(super) fn check_node(node: &NodeState, room: &Room, stock: &Stock, pod: &Candidate) -> Result<(), Stop> {
    if let Some(os) = pod.constraints.os.as_ref().filter(|os| os.name != "linux") {
        return Err(Stop::Refused(Refusal::new(
            "PodOSNotSupported",
            format!("it is for {}, and the node runs Linux", os.name),
        )));
    }
    match (shortage(node, room, stock, &pod.spec), node.object.as_ref().and_then(|node| mismatch(node, pod))) {
        (Some(shortage), None) if pod.is_critical() => Err(Stop::Unknown(format!(
            "it is a critical pod, for which the kubelet tries to evict others: {}",
            shortage.cause
        ))),
        (Some(refusal), _) if !pod.is_critical() => Err(Stop::Refused(refusal)),
        (_, mismatch) => mismatch.map_or(Ok(()), |refusal| Err(Stop::Refused(refusal))),
    }
}

fn shortage(node: &NodeState, room: &Room, stock: &Stock, pod: &PodSpec) -> Option<Refusal> {
    let requests = charge(pod);
    let got_devices = requests.iter().any(|(name, count)| !count.is_zero() && stock.devices.contains_key(name));
    let allocatable = |name: &str| {
        let is_known_absent =
            !is_extended(name) && (node.object.is_some() || (is_memory(name) && room.allocatable.contains_key(MEMORY)));
        // The kubelet never counts fewer devices than it has handed out.
        let handed_out = stock.devices.get(name).filter(|_| got_devices).map(|devices| Quantity::whole(devices.held));
        room.allocatable.get(name).copied().or(is_known_absent.then_some(Quantity::ZERO)).max(handed_out)
    };
    let mut short = Vec::new();
    for (name, request) in requests.iter().filter(|(_, request)| !request.is_zero()) {
        let requested = room.requested.get(name).copied().unwrap_or_default();
        if let Some(allocatable) = allocatable(name).filter(|allocatable| requested + *request > *allocatable) {
            let order = CHECKED_FIRST.iter().position(|first| first == name).unwrap_or(CHECKED_FIRST.len());
            short.push((order, name, *request, requested, allocatable));
        }
    }
    let &(order, name, request, requested, allocatable) = short.iter().min()?;
    let cause = if name == PODS {
        format!("the node already has its limit of {} pods", allocatable.value())
    } else {
        let [requested, allocatable] = [requested, allocatable].map(|amount| cause::figure(name, amount));
        format!(
            "needs {}; the node has {allocatable} allocatable, and other pods request {requested}",
            cause::quantity(name, request)
        )
    };
    let other_reasons =
        short.iter().filter(|other| other.0 == order && other.1 != name).map(|other| format!("OutOf{}", other.1));
    Some(Refusal { reason: format!("OutOf{name}"), other_reasons: other_reasons.collect(), cause })
}

fn mismatch(node: &Node, pod: &Candidate) -> Option<Refusal> {
    if let Some(cause) = pod.constraints.mismatch(node) {
        return Some(Refusal::new("NodeAffinity", cause));
    }
    if !pod.spec.node_name.is_empty() && pod.spec.node_name != node.metadata.name {
        return Some(Refusal::new("NodeName", format!("it is bound to the node {}", pod.spec.node_name)));
    }
    Some(Refusal::new("TaintToleration", untolerated(node, pod, "NoExecute")?))
}

/// Why the scheduler would pass over this node, though its kubelet does not mind.
pub(crate) fn why_unschedulable(node: &NodeState, pod: &Candidate) -> Option<String> {
    let object = node.object.as_ref().filter(|_| pod.spec.node_name.is_empty())?;
    if object.spec.unschedulable && !pod.constraints.tolerates(&no_schedule("unschedulable")) {
        return Some("the node is cordoned".into());
    }
    untolerated(object, pod, "NoSchedule").or_else(|| Some(format!("the node has no {}", absent_resource(node, pod)?)))
}

/// An extended resource that the pod asks for and the node lacks. The kubelet ignores such a request.
pub(super) fn absent_resource(node: &NodeState, pod: &Candidate) -> Option<String> {
    let is_absent = |name: &String| !node.room.allocatable.contains_key(name) && !node.stock.devices.contains_key(name);
    pod.spec
        .requests()
        .into_iter()
        .find(|(name, count)| is_extended(name) && !count.is_zero() && is_absent(name))
        .map(|(name, _)| name)
}

fn untolerated(node: &Node, pod: &Candidate, effect: &str) -> Option<String> {
    let taint = node.spec.taints.iter().find(|taint| taint.effect == effect && !pod.constraints.tolerates(taint))?;
    Some(format!("the pod does not tolerate the taint {}:{effect}", taint.key))
}

fn no_schedule(condition: &str) -> Taint {
    Taint { key: format!("node.kubernetes.io/{condition}"), value: String::new(), effect: "NoSchedule".into() }
}
