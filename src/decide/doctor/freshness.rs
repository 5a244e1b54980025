//! Whether an object's fingerprint stands for the node's pods, and whether the scheduler would agree.

use std::collections::BTreeMap;

use super::pod_set;
use super::{Finding, InformerMode, NodeFacts, PodFacts, SchedulerCache};
use crate::base::text::{self, some_of};
use crate::decide::nrt::PodSet;
use crate::model::cluster::Phase;

/// The first minor version whose kubelet leaves finished pods out of `List`.
const HIDES_FINISHED_PODS: u32 = 34;

impl NodeFacts {
    /// Whether the fingerprint stands for other pods than the API server has.
    pub(crate) fn has_other_pods(&self) -> bool {
        let Some(published) = self.fingerprint() else { return false };
        pod_set::recover(published, &self.pods, None).is_none_or(|covered| self.difference(&covered).is_some())
    }

    pub(super) fn freshness(&self, published: &str, scheduler: SchedulerCache) -> Vec<Finding> {
        let covered = pod_set::recover(published, &self.pods, self.clues.as_ref());
        let difference = match &covered {
            Some(covered) => self.difference(covered),
            None => Some(self.unexplained()),
        };
        match (difference, covered) {
            (Some(_), _) if self.is_changing => {
                let message = "pods come and go too fast for the fingerprint to be checked";
                vec![Finding::warning("fingerprint", message, "Run `numawatch doctor cluster --node NODE` again")]
            }
            (Some(difference), _) => {
                let stall = if scheduler.may_be_on() {
                    ". Until they agree, the scheduler's cache ignores the object"
                } else {
                    ""
                };
                let message = format!("the fingerprint differs from the API server's pods: {difference}");
                vec![Finding::problem("stale", message, self.read_log() + stall)]
            }
            (None, Some(covered)) if scheduler.may_be_on() => {
                self.waiting(&covered).into_iter().chain(self.informer_mismatch(&covered, scheduler)).collect()
            }
            (None, _) => Vec::new(),
        }
    }

    /// Names the pods that `covered` lacks, or has and should not. A pending pod may be in it or not.
    fn difference(&self, covered: &PodSet<'_>) -> Option<String> {
        let known: BTreeMap<_, _> = self.pods.iter().map(|pod| (&pod.name, pod)).collect();
        let surplus = covered.iter().filter_map(|name| match known.get(name) {
            None => Some(format!("{name} (gone)")),
            Some(pod) if !pod.is_counted => Some(format!("{name} (not exclusive to the scheduler)")),
            Some(pod) if pod.is_finished() && self.hides_finished_pods() == Some(true) => {
                Some(format!("{name} (finished)"))
            }
            Some(_) => None,
        });
        let lacking = self.running().filter(|pod| !covered.contains(&pod.name)).map(|pod| &pod.name);
        let parts = [("it lacks", some_of(lacking)), ("it counts", some_of(surplus))];
        let parts = parts.iter().filter(|(_, pods)| !pods.is_empty()).map(|(verb, pods)| format!("{verb} {pods}"));
        Some(text::join(parts, "; ")).filter(|text| !text.is_empty())
    }

    fn unexplained(&self) -> String {
        let expected = some_of(self.running().map(|pod| &pod.name));
        let expected = if expected.is_empty() { "no pod".to_owned() } else { expected };
        format!("it should stand for {expected}, and which pods it does stand for could not be worked out")
    }

    fn running(&self) -> impl Iterator<Item = &PodFacts> {
        self.pods.iter().filter(|pod| pod.is_counted && pod.phase == Phase::Running)
    }

    /// The kubelet counts a pod from its admission, and the scheduler only once it runs.
    fn waiting(&self, covered: &PodSet<'_>) -> Option<Finding> {
        let pending = self.pods.iter().filter(|pod| pod.phase == Phase::Pending && covered.contains(&pod.name));
        let pending = Some(some_of(pending.map(|pod| &pod.name))).filter(|pods| !pods.is_empty())?;
        let message = format!("the scheduler's cache cannot resync until these pods run: {pending}");
        Some(Finding::warning("pending", message, "If they stay pending, `kubectl describe pod` says why"))
    }

    fn informer_mismatch(&self, covered: &PodSet<'_>, scheduler: SchedulerCache) -> Option<Finding> {
        let finished: Vec<_> =
            self.pods.iter().filter(|pod| pod.is_counted && pod.is_finished()).map(|pod| &pod.name).collect();
        let are_hidden = match finished.as_slice() {
            [] => self.hides_finished_pods()?,
            pods => !pods.iter().any(|pod| covered.contains(pod)),
        };
        let (needed, wrong, kubelet) = match are_hidden {
            true => (InformerMode::Shared, InformerMode::Dedicated, "leaves finished pods out"),
            false => (InformerMode::Dedicated, InformerMode::Shared, "counts finished pods"),
        };
        let clash = format!("the kubelet {kubelet}, unlike a scheduler with informerMode: {wrong:?}");
        let fix =
            format!("Set `cache.informerMode: {needed:?}` in the scheduler's NodeResourceTopologyMatch arguments");
        let pods = some_of(&finished);
        match (scheduler, finished.is_empty()) {
            (SchedulerCache::On(mode), false) if mode == wrong => Some(Finding::problem(
                "informer-mode",
                format!("{clash}; its cache cannot resync because of {pods}"),
                fix,
            )),
            (SchedulerCache::On(mode), true) if mode == wrong => Some(Finding::warning(
                "informer-mode",
                format!("{clash}; its cache will stall once a pod finishes"),
                fix,
            )),
            (SchedulerCache::Unknown, false) => Some(Finding::warning(
                "informer-mode",
                format!("{clash}, whose cache could not resync because of {pods}"),
                fix + ". If it is so already, say so with --informer-mode",
            )),
            _ => None,
        }
    }

    fn hides_finished_pods(&self) -> Option<bool> {
        let version = &self.node.as_ref()?.status.node_info.kubelet_version;
        Some(version.strip_prefix("v1.")?.split('.').next()?.parse::<u32>().ok()? >= HIDES_FINISHED_PODS)
    }
}
