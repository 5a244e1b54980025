//! What the API server says of each node, and whether that leaves its object current.
//!
//! An object is written only when it changes, so its age says nothing. The evidence is its
//! fingerprint, and the state of the agent and the kubelet behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::rejected::Rejected;
use super::{Clues, PodFacts};
use crate::model::cluster::{Node, Pod};
use crate::model::nrt::{Nrt, names};

#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub nodes: BTreeMap<String, NodeFacts>,
    pub knows_nodes: bool,
    pub knows_pods: bool,
    /// Whether any node has one of our agent's pods.
    pub has_agents: bool,
    /// The namespaces in which a scheduler seems to run.
    pub scheduler_homes: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub(crate) struct NodeFacts {
    pub node: Option<Arc<Node>>,
    pub object: Option<Arc<Nrt>>,
    pub pods: Vec<PodFacts>,
    pub agents: Vec<Pod>,
    pub rejected: Rejected,
    pub clues: Option<Clues>,
    /// The fingerprint changed while we looked.
    pub is_changing: bool,
}

/// Why an object cannot be taken for the present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Stale {
    #[error("there is an object, and no such Node")]
    NoNode,
    #[error("the object belongs to an earlier Node of this name")]
    EarlierNode,
    #[error("the Node is not ready")]
    NodeNotReady,
    #[error("numawatch wrote the object, and no agent runs there now")]
    AgentGone,
    #[error("the agent is not ready, so the object is not kept true")]
    AgentNotReady,
    #[error("the object stands for other pods than the node has")]
    OtherPods,
}

impl Survey {
    pub(crate) fn add(&mut self, pod: &Pod, is_agent: bool) {
        self.has_agents |= is_agent;
        if pod.metadata.name.contains("scheduler") {
            self.scheduler_homes.insert(pod.metadata.namespace.clone());
        }
        if let Some(facts) = self.nodes.get_mut(&pod.spec.node_name) {
            facts.pods.push(PodFacts::new(pod, facts.object.as_deref()));
            facts.rejected.add(pod);
            facts.agents.extend(is_agent.then(|| pod.clone()));
        }
    }

    /// Each reason that holds, the most lasting first.
    pub(crate) fn staleness(&self, facts: &NodeFacts) -> Vec<Stale> {
        let mut reasons = self.neglect(facts);
        reasons.extend((self.knows_pods && facts.has_other_pods()).then_some(Stale::OtherPods));
        reasons
    }

    /// Those that mean that nobody keeps the object true. Of the pods, it needs only the agents'.
    pub(crate) fn neglect(&self, facts: &NodeFacts) -> Vec<Stale> {
        let Some(object) = &facts.object else { return Vec::new() };
        let node = facts.node.as_deref();
        let is_another = |node: &Node| {
            object.metadata.owner_references.iter().any(|owner| owner.kind == "Node" && owner.uid != node.metadata.uid)
        };
        let is_down =
            |node: &Node| node.status.conditions.iter().any(|each| each.r#type == "Ready" && each.status != "True");
        let reasons = [
            (Stale::NoNode, self.knows_nodes && node.is_none()),
            (Stale::EarlierNode, node.is_some_and(is_another)),
            (Stale::NodeNotReady, node.is_some_and(is_down)),
            (Stale::AgentGone, self.has_agents && self.lacks_agent(facts)),
            (Stale::AgentNotReady, !facts.agents.is_empty() && !facts.agents.iter().any(Pod::is_ready)),
        ];
        reasons.into_iter().filter_map(|(reason, holds)| holds.then_some(reason)).collect()
    }

    /// Whether what makes the object stale may be a write, or a readiness probe, on its way.
    pub(crate) fn may_settle(&self, facts: &NodeFacts) -> bool {
        matches!(self.staleness(facts).first(), Some(Stale::AgentNotReady | Stale::OtherPods))
    }

    /// Whether numawatch wrote the object, and no pod with the agent's labels is on its node.
    pub(crate) fn lacks_agent(&self, facts: &NodeFacts) -> bool {
        self.knows_pods && facts.agents.is_empty() && facts.object.as_deref().is_some_and(is_ours)
    }

    /// What leaves open whether the objects that do not look stale are current.
    pub(crate) fn caveat(&self) -> Option<&'static str> {
        if !self.knows_pods {
            return Some("pods may not be listed, so the objects were not checked for being current");
        }
        (!self.has_agents && self.nodes.values().any(|facts| self.lacks_agent(facts))).then_some(
            "no agent's pod was found, so the objects go stale with the next change, unless the agent runs some other way",
        )
    }
}

impl NodeFacts {
    pub(crate) fn fingerprint(&self) -> Option<&str> {
        self.object.as_ref()?.fingerprint()
    }
}

/// Other exporters give no kernel IDs.
pub(crate) fn is_ours(object: &Nrt) -> bool {
    object.zones.iter().any(|zone| zone.attribute(names::ZONE_KERNEL_ID).is_some())
}
