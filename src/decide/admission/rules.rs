//! The kubelet's checks that know nothing of zones. Go files are in pkg/, and the same in 1.32 to 1.36.

use super::cause::{Cause, Shortage};
use super::kubelet::{Kubelet, Stock};
use super::{Reason, Refusal, Stop, Unknown, dra, support};
use crate::base::text;
use crate::base::units::{CPU, MEMORY, Quantity, ResourceList, is_extended, is_memory};
use crate::model::candidate::Candidate;
use crate::model::cluster::{Node, Qos, Taint};
use crate::model::rules::{Gate, Rules};

pub(crate) const PODS: &str = "pods";
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
/// The kubelet names the first of these that is short. Other resources follow in no set order.
const CHECKED_FIRST: [&str; 4] = [PODS, CPU, MEMORY, EPHEMERAL_STORAGE];

/// The node as a whole. Where a figure is not known, a bound stands for it that never refuses wrongly.
#[derive(Clone, Debug, Default)]
pub(super) struct NodeTotals {
    pub allocatable: ResourceList,
    pub requested: ResourceList,
    /// If not, `requested` has only the pods that were placed.
    pub knows_pods: bool,
    /// Whether one of the pods has a DRA claim.
    pub has_claims: bool,
    /// What the managers must have given to running pods. Kept only to check an object that has no UIDs.
    pub pinned: ResourceList,
}

impl NodeTotals {
    pub fn add(&mut self, charge: &ResourceList) {
        for (name, amount) in charge {
            *self.requested.entry(name.clone()).or_default() += *amount;
        }
    }

    pub fn subtract(&mut self, charge: &ResourceList) {
        for (name, amount) in charge {
            self.requested.entry(name.clone()).and_modify(|requested| *requested = requested.saturating_sub(*amount));
        }
    }
}

/// CPU counts in thousandths, and all else in whole units.
pub(crate) fn charge(requests: ResourceList) -> ResourceList {
    let rounded = |(name, amount): (String, Quantity)| {
        let amount = if name == CPU { Quantity::from_millis(amount.millis()) } else { Quantity::whole(amount.value()) };
        (name, amount)
    };
    requests.into_iter().map(rounded).chain([(PODS.into(), Quantity::whole(1))]).collect()
}

/// `Admit` in kubelet/eviction/eviction_manager.go
pub(super) fn check_pressure(kubelet: &Kubelet, pod: &Candidate) -> Result<(), Refusal> {
    let conditions = kubelet.node.iter().flat_map(|node| &node.status.conditions);
    let is_pressure = |name: &&str| matches!(*name, "MemoryPressure" | "DiskPressure" | "PIDPressure");
    let pressures: Vec<_> =
        conditions.filter(|each| each.status == "True").map(|each| each.r#type.as_str()).filter(is_pressure).collect();
    let bears_memory_pressure = pod.class(kubelet.rules()) != Qos::BestEffort
        || pod.constraints.tolerates(&no_schedule("memory-pressure"), kubelet.rules());
    if pressures.is_empty() || pod.is_critical() || (pressures == ["MemoryPressure"] && bears_memory_pressure) {
        return Ok(());
    }
    Err(Refusal::new(Reason::Evicted, Cause::mismatch(format!("the node is under {}", text::join(pressures, " and ")))))
}

/// `stock` is what the managers have left once they have served this pod.
pub(super) fn check_node(kubelet: &Kubelet, stock: &Stock, pod: &Candidate) -> Result<(), Stop> {
    support::check_before_fit(kubelet, pod)?;
    check_fit(kubelet, stock, pod)?;
    Ok(support::check_after_fit(kubelet, pod)?)
}

/// `generalFilter` in kubelet/lifecycle/predicate.go, then `HandleAdmissionFailure` in kubelet/preemption/preemption.go
fn check_fit(kubelet: &Kubelet, stock: &Stock, pod: &Candidate) -> Result<(), Stop> {
    let rules = kubelet.rules();
    let has_claims = kubelet.totals.has_claims || !pod.spec.resource_claims.is_empty();
    match (shortage(kubelet, stock, pod), kubelet.node.as_ref().and_then(|node| mismatch(node, pod, rules))) {
        (Some(shortage), None) if pod.is_critical() => Err(Unknown::Critical(shortage.cause).into()),
        (Some(refusal), _) if !pod.is_critical() => Err(refusal.into()),
        // From 1.36, claims may add to what their pods request.
        _ if has_claims && rules.is_on(Gate::DRA_NODE_ALLOCATABLE) => {
            Err(Unknown::Gate(Gate::DRA_NODE_ALLOCATABLE.name).into())
        }
        (_, mismatch) => mismatch.map_or(Ok(()), |refusal| Err(refusal.into())),
    }
}

/// `fitsRequest` in scheduler/framework/plugins/noderesources/fit.go
fn shortage(kubelet: &Kubelet, stock: &Stock, pod: &Candidate) -> Option<Refusal> {
    let (mut requests, totals) = (charge(pod.requests(kubelet.rules())), &kubelet.totals);
    requests.retain(|name, _| !dra::serves(kubelet, pod, name));
    let got_devices = requests.iter().any(|(name, count)| !count.is_zero() && stock.devices.contains_key(name));
    let allocatable = |name: &str| {
        let is_known_absent = !is_extended(name)
            && (kubelet.node.is_some() || (is_memory(name) && totals.allocatable.contains_key(MEMORY)));
        // The kubelet never counts fewer devices than it has handed out: `sanitizeNodeAllocatable`.
        let handed_out = stock.devices.get(name).filter(|_| got_devices).map(|devices| Quantity::whole(devices.held));
        totals.allocatable.get(name).copied().or(is_known_absent.then_some(Quantity::ZERO)).max(handed_out)
    };
    let mut short = Vec::new();
    for (resource, asked) in requests.into_iter().filter(|(_, asked)| !asked.is_zero()) {
        let requested = kubelet.requested(&resource);
        if let Some(allocatable) = allocatable(&resource).filter(|allocatable| requested + asked > *allocatable) {
            short.push(Shortage { resource, asked, requested, allocatable });
        }
    }
    let order = |short: &Shortage| {
        CHECKED_FIRST.iter().position(|first| *first == short.resource).unwrap_or(CHECKED_FIRST.len())
    };
    short.sort_by_key(order);
    let first = order(short.first()?);
    let mut reasons = short.iter().filter(|each| order(each) == first).map(|each| Reason::OutOf(each.resource.clone()));
    Some(Refusal { reason: reasons.next()?, other_reasons: reasons.collect(), cause: Cause::totals(short) })
}

/// `AdmissionCheck` in scheduler/eventhandlers.go, then the taints that `generalFilter` adds
pub(super) fn mismatch(node: &Node, pod: &Candidate, rules: &Rules) -> Option<Refusal> {
    let (reason, what) = if let Some(what) = pod.constraints.mismatch(node) {
        (Reason::NodeAffinity, what)
    } else if !pod.spec.node_name.is_empty() && pod.spec.node_name != node.metadata.name {
        (Reason::NodeName, format!("it is bound to the node {}", pod.spec.node_name))
    } else {
        (Reason::TaintToleration, untolerated(node, pod, "NoExecute", rules)?)
    };
    Some(Refusal::new(reason, Cause::mismatch(what)))
}

/// Why the scheduler would pass over this node, though its kubelet does not mind.
pub(crate) fn why_unschedulable(kubelet: &Kubelet, pod: &Candidate) -> Option<String> {
    let object = kubelet.node.as_ref().filter(|_| pod.spec.node_name.is_empty())?;
    if object.spec.unschedulable && !pod.constraints.tolerates(&no_schedule("unschedulable"), kubelet.rules()) {
        return Some("the node is cordoned".into());
    }
    untolerated(object, pod, "NoSchedule", kubelet.rules())
        .or_else(|| Some(format!("the node has no {}", absent_resource(kubelet, pod)?)))
}

/// An extended resource that the pod asks for and the node lacks. The kubelet ignores such a request:
/// `removeMissingExtendedResources` in kubelet/lifecycle/predicate.go.
pub(super) fn absent_resource(kubelet: &Kubelet, pod: &Candidate) -> Option<String> {
    let is_absent =
        |name: &String| !kubelet.totals.allocatable.contains_key(name) && !kubelet.stock().devices.contains_key(name);
    pod.spec
        .requests()
        .into_iter()
        .find(|(name, count)| {
            is_extended(name) && !count.is_zero() && is_absent(name) && !dra::serves(kubelet, pod, name)
        })
        .map(|(name, _)| name)
}

fn untolerated(node: &Node, pod: &Candidate, effect: &str, rules: &Rules) -> Option<String> {
    let taint =
        node.spec.taints.iter().find(|taint| taint.effect == effect && !pod.constraints.tolerates(taint, rules))?;
    Some(format!("the pod does not tolerate the taint {}:{effect}", taint.key))
}

fn no_schedule(condition: &str) -> Taint {
    Taint { key: format!("node.kubernetes.io/{condition}"), value: String::new(), effect: "NoSchedule".into() }
}
