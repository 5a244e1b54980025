//! Whether each node has an object that is current, and that the scheduler can use.

use std::collections::BTreeMap;

use super::manager::Manager;
use super::{
    Finding, NodeFacts, SchedulerCache, Stale, Survey, TIGHTEN_POLICY, policy_finding, supply, uncounted_claims,
};
use crate::base::units::{CPU, MEMORY};
use crate::model::kubelet::TopologyPolicy;
use crate::model::nrt::{Nrt, names};

/// In a fix these stand for the node concerned and its agent's pod, so that the findings of many nodes are equal.
const NODE: &str = "NODE";
const AGENT: &str = "AGENT";

/// Findings that differ only in their node are joined, so that a fault of 5,000 nodes is said once.
pub(crate) fn diagnose(survey: &Survey, scheduler: SchedulerCache) -> Vec<Finding> {
    let mut nodes_by_finding: BTreeMap<Finding, Vec<String>> = BTreeMap::new();
    for (name, facts) in &survey.nodes {
        let lost = facts.node.iter().flat_map(|node| supply::lost_devices(node));
        for finding in facts.findings(survey, scheduler).into_iter().chain(lost).chain(facts.rejected.findings(name)) {
            nodes_by_finding.entry(finding).or_default().push(name.clone());
        }
    }
    let joined = |(finding, nodes): (Finding, Vec<String>)| {
        let fix = finding.fix.map(|fix| spelled_out(fix, &nodes, survey));
        Finding { nodes, fix, ..finding }
    };
    nodes_by_finding.into_iter().map(joined).collect()
}

/// A fix whose command can be pasted, for the first of its nodes.
fn spelled_out(fix: String, nodes: &[String], survey: &Survey) -> String {
    let [first, others @ ..] = nodes else { return fix };
    let agent = survey.nodes[first].agents.first().map(|pod| &pod.metadata);
    let agent = agent.map(|pod| format!("-n {} {}", pod.namespace, pod.name)).unwrap_or_default();
    let spelled = fix.replace(NODE, first).replace(AGENT, &agent);
    if spelled == fix || others.is_empty() { spelled } else { spelled + ". Do the same for the other nodes" }
}

impl NodeFacts {
    pub(super) fn read_log(&self) -> String {
        if self.agents.is_empty() {
            "Read the log of this node's exporter, and restart it if it is stuck".to_owned()
        } else {
            format!("Read `kubectl logs {AGENT}`")
        }
    }

    fn findings(&self, survey: &Survey, scheduler: SchedulerCache) -> Vec<Finding> {
        let object = match (&self.node, &self.object) {
            (Some(_), Some(object)) => object,
            (Some(node), None) if node.status.node_info.operating_system == "windows" => return Vec::new(),
            (Some(_), None) => return vec![self.missing(survey, scheduler)],
            (None, _) => {
                let fix = "Run `kubectl delete noderesourcetopology NODE`";
                return vec![Finding::problem("orphaned", Stale::NoNode.to_string(), fix)];
            }
        };
        let mut findings = usability(object, scheduler);
        findings.extend(managers_that_are_off(object));
        findings.extend(self.upkeep(survey));
        findings.extend(uncounted_claims(self.pods.iter().filter(|pod| pod.has_claims).map(|pod| &pod.name)));
        if let Some(published) = object.fingerprint().filter(|_| survey.knows_pods) {
            findings.extend(self.freshness(published, scheduler));
        }
        findings
    }

    fn missing(&self, survey: &Survey, scheduler: SchedulerCache) -> Finding {
        let fix = match self.agents.first() {
            Some(_) => self.read_log(),
            None if survey.has_agents => "No agent runs there. Check the DaemonSet's node selector and tolerations; \
                 if that is meant, leave the node out with --selector"
                .to_owned(),
            None if !scheduler.may_be_on() => "Install the numawatch agent".to_owned(),
            None => {
                "Install the numawatch agent, then restart the scheduler, whose cache loads no new object".to_owned()
            }
        };
        Finding::problem("missing", "there is no NodeResourceTopology object, so nothing knows this node's zones", fix)
    }

    /// Whether anything keeps the object true.
    fn upkeep(&self, survey: &Survey) -> Vec<Finding> {
        let finding = |stale: Stale| match stale {
            Stale::EarlierNode | Stale::AgentNotReady => {
                Some(Finding::problem("stale", stale.to_string(), self.read_log()))
            }
            Stale::NodeNotReady => Some(Finding::warning(
                "node",
                format!("{stale}, so its object may be out of date"),
                "Run `kubectl describe node NODE`",
            )),
            Stale::AgentGone => Some(Finding::problem(
                "stale",
                stale.to_string(),
                "Check the DaemonSet's node selector and tolerations, or run `kubectl delete noderesourcetopology NODE`",
            )),
            // These have findings of their own.
            Stale::NoNode | Stale::OtherPods => None,
        };
        let unlabelled = (!survey.has_agents && survey.lacks_agent(self)).then(|| {
            Finding::warning(
                "agent",
                "numawatch wrote the object, and no pod with the agent's labels was found",
                "If the agent runs some other way, all is well. If it was removed, delete its objects too",
            )
        });
        survey.staleness(self).into_iter().filter_map(finding).chain(unlabelled).collect()
    }
}

/// Other exporters do not say which managers are on, but offer nothing of one that is off.
fn managers_that_are_off(object: &Nrt) -> impl Iterator<Item = Finding> {
    let managers = [(Manager::CPU, names::CPU_POLICY, CPU), (Manager::MEMORY, names::MEMORY_POLICY, MEMORY)];
    managers.into_iter().filter_map(|(manager, attribute, resource)| {
        let is_offered =
            || object.numa_zones().any(|zone| zone.counts(resource).is_some_and(|each| each.allocatable > 0));
        let is_on = object.attribute(attribute).map_or_else(is_offered, |policy| policy == manager.on);
        (!is_on).then(|| manager.finding(None, false))
    })
}

/// What the scheduler makes of the object as it stands.
fn usability(object: &Nrt, scheduler: SchedulerCache) -> Vec<Finding> {
    let (zones, has_plugin): (Vec<_>, _) = (object.numa_zones().collect(), scheduler != SchedulerCache::Absent);
    let mut findings = Vec::new();
    findings.extend(match object.policy() {
        Some(policy) if has_plugin && zones.len() > 1 && policy != TopologyPolicy::SingleNumaNode => {
            let message = format!(
                "the topology policy is {}, and the scheduler filters by zone only under single-numa-node",
                policy.name()
            );
            Some(Finding::warning("policy", message, TIGHTEN_POLICY))
        }
        Some(policy) => policy_finding(policy, zones.len()),
        None => Some(Finding::warning(
            "policy",
            "the object names no topology policy, so nothing can tell which pods fit here",
            "Let the exporter read the kubelet's configuration; `numawatch doctor node` on the node says what it lacks",
        )),
    });
    findings.extend(object.unreadable().map(|resource| {
        Finding::problem(
            "zones",
            format!("an amount of {resource} cannot be read"),
            "Read the log of this node's exporter",
        )
    }));
    let mut numbers = zones.iter().filter_map(|zone| zone.name.strip_prefix("node-")?.parse::<usize>().ok());
    if has_plugin && numbers.any(|number| number >= zones.len()) {
        let message = "the zones' names have gaps in their numbers, which crashes the scheduler's scoring";
        findings.push(Finding::problem("zones", message, "Publish with numawatch, which numbers zones by rank"));
    }
    let is_unlisted = |name: &&str| zones.iter().all(|zone| zone.counts(name).is_none());
    for name in [CPU, MEMORY]
        .into_iter()
        .filter(is_unlisted)
        .filter(|_| has_plugin && object.policy() == Some(TopologyPolicy::SingleNumaNode))
    {
        findings.push(Finding::warning(
            "zones",
            format!("no zone lists {name}, so NodeResourceTopologyMatch turns away every pod that requests it"),
            "Take it off the exporter's exclusions, or switch on the kubelet's manager for it",
        ));
    }
    if object.fingerprint().is_none() && scheduler != SchedulerCache::Off {
        let stall = if has_plugin { ", and the scheduler's cache never resyncs" } else { "" };
        findings.push(Finding::warning(
            "fingerprint",
            format!("the object has no fingerprint, so it cannot be checked{stall}"),
            "Switch the exporter's fingerprint on",
        ));
    }
    findings
}
