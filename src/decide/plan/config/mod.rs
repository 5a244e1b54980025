//! What another KubeletConfiguration would do to today's pods.

mod in_place;
mod reborn;
mod returning;

use std::collections::BTreeMap;

use serde::Serialize;

use super::answer::{ZoneChange, all_of};
use super::effort::Effort;
use super::ground::{Ground, PodId, Site};
use crate::model::cluster_snapshot::Stage;
use crate::model::kubelet::{KubeletConfig, PodLimit, PodName};

/// To try the orders in which pods may return: for all nodes together, and the least that one gets.
const STEPS_FOR_ALL: u64 = 300_000;
const LEAST_STEPS: u64 = 100;

#[derive(Debug, Serialize)]
pub(crate) struct ConfigAnswer {
    /// Whether all are. `None` if that cannot be told.
    pub admitted: Option<bool>,
    pub nodes: Vec<NodeChange>,
    pub pods: Vec<PodFate>,
    /// Of the nodes on which something changes.
    pub zones: Vec<ZoneChange>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeChange {
    pub name: String,
    pub changes: Vec<String>,
    /// Why nothing else here is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unjudged: Option<String>,
    /// Why the kubelet would not start on this file at all.
    pub refuses_file: Vec<String>,
    /// It may refuse the file for one of these, too.
    pub unchecked_gates: Vec<String>,
    /// The files that must be removed first, each with the reasons.
    pub refuses_checkpoints: BTreeMap<&'static str, Vec<String>>,
    pub must_drain: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_drain: Option<String>,
    /// Whether some order of return to the empty node changes a verdict. `None` if there were too many to try.
    pub depends_on_order: Option<bool>,
}

#[derive(Debug, Serialize)]
pub(crate) struct PodFate {
    #[serde(flatten)]
    pub pod: PodName,
    pub node: String,
    /// After a restart where that will do, and else on returning to the drained node, oldest first.
    pub admitted: Option<bool>,
    pub reason: Option<String>,
    pub cause: Option<String>,
}

pub(crate) fn config(ground: &Ground, config: &KubeletConfig, pod_limit: PodLimit, effort: &Effort) -> ConfigAnswer {
    // A node that no agent runs on is often a control plane, with a configuration of its own.
    let sites = Vec::from_iter(ground.sites.iter().filter(|site| site.is_selected && site.object.is_some()));
    let steps = (STEPS_FOR_ALL / sites.len().max(1) as u64).max(LEAST_STEPS);
    let mut answer = ConfigAnswer { admitted: None, nodes: Vec::new(), pods: Vec::new(), zones: Vec::new() };
    sites.into_iter().for_each(|site| answer.add(ground, site, config, pod_limit, &effort.at_most(steps)));
    let of_nodes = answer.nodes.iter().map(|node| node.unjudged.is_none().then_some(node.refuses_file.is_empty()));
    answer.admitted = all_of(answer.pods.iter().map(|pod| pod.admitted).chain(of_nodes));
    answer
}

impl ConfigAnswer {
    fn add(&mut self, ground: &Ground, site: &Site, config: &KubeletConfig, pod_limit: PodLimit, effort: &Effort) {
        let mut pods = site.pods.clone();
        pods.retain(|pod| ground.pod(*pod).stage != Stage::Leaving);
        // What stays through a drain is there before any other pod.
        pods.sort_by_key(|pod| (!ground.pod(*pod).is_of_its_node(), ground.pod(*pod).created));
        let alike = |admitted, cause: Option<&str>| {
            let fate =
                |pod: &PodId| PodFate { admitted, cause: cause.map(Into::into), ..PodFate::admitted(ground, *pod) };
            Vec::from_iter(pods.iter().map(fate))
        };
        let mut node = NodeChange { name: site.name().into(), ..NodeChange::default() };
        let fates = match site
            .unknown
            .as_deref()
            .map_or_else(|| reborn::restarted(site, config, pod_limit, &mut node), Err)
        {
            Err(why) => {
                node.unjudged = Some(why.into());
                alike(None, Some(why))
            }
            Ok(_) if !node.refuses_file.is_empty() => alike(Some(false), Some("the kubelet would not start")),
            Ok(restarted) => {
                node.why_drain = match node.refuses_checkpoints.keys().next() {
                    Some(file) => Some(format!("{file} must be removed")),
                    None => in_place::risk(ground, site, &restarted, &pods),
                };
                node.must_drain = node.why_drain.is_some();
                let restarted = restarted.kubelet;
                let empty = restarted.emptied(restarted.rules().clone());
                let (fates, refilled) = returning::oldest_first(ground, empty.clone(), &pods);
                let is_order_free = returning::is_order_free(ground, &empty, &pods, &fates, effort);
                let misses_some = !node.must_drain && fates.iter().any(|fate| fate.admitted == Some(false));
                node.depends_on_order = if misses_some { Some(true) } else { is_order_free.map(|is_free| !is_free) };
                let zones =
                    ZoneChange::all(site.name(), &site.kubelet, if node.must_drain { &refilled } else { &restarted });
                self.zones.extend(zones.into_iter().filter(|_| !node.changes.is_empty()));
                if node.must_drain { fates } else { alike(Some(true), None) }
            }
        };
        self.pods.extend(fates);
        self.nodes.push(node);
    }
}

impl PodFate {
    fn admitted(ground: &Ground, pod: PodId) -> Self {
        let pod = ground.pod(pod);
        Self { pod: pod.name.clone(), node: pod.node.clone(), admitted: Some(true), reason: None, cause: None }
    }
}
