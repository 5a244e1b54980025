//! What `doctor` concludes from what it read. Nothing here does I/O.

mod alignment;
pub(crate) mod cluster;
pub(crate) mod config;
pub(crate) mod extender;
mod freshness;
mod manager;
pub(crate) mod node;
pub(crate) mod pod;
mod pod_set;
mod rejected;
pub(crate) mod restart;
mod scheduler;
mod supply;
mod survey;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use serde::Serialize;

pub(crate) use pod_set::{Clues, PodFacts};
pub(crate) use scheduler::{InformerMode, SchedulerCache};
pub(crate) use survey::{NodeFacts, Stale, Survey, is_ours};

use crate::base::text::some_of;
use crate::model::kubelet::TopologyPolicy;

const NOT_CHECKED: &str = "not checked: ";
const TIGHTEN_POLICY: &str =
    "Set topologyManagerPolicy: single-numa-node in the kubelet's configuration, and restart it";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Ok,
    /// It works, with a limit that the operator should know of; or it could not be checked.
    Warning,
    Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Finding {
    pub status: Status,
    pub check: &'static str,
    /// The nodes that it is about, among the cluster's.
    pub nodes: Vec<String>,
    pub message: String,
    /// What to do. Only a check that passed has none.
    pub fix: Option<String>,
}

impl Finding {
    pub(crate) fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { status: Status::Ok, check, nodes: Vec::new(), message: message.into(), fix: None }
    }

    pub(crate) fn warning(check: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Warning, fix: Some(fix.into()), ..Self::ok(check, message) }
    }

    pub(crate) fn problem(check: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Problem, ..Self::warning(check, message, fix) }
    }

    /// What could not be read is never passed as sound.
    pub(crate) fn not_checked(check: &'static str, what: impl Display, fix: impl Into<String>) -> Self {
        Self::warning(check, format!("{NOT_CHECKED}{what}"), fix)
    }

    fn is_not_checked(&self) -> bool {
        self.message.starts_with(NOT_CHECKED)
    }
}

fn uncounted_claims(pods: impl IntoIterator<Item: Display>) -> Option<Finding> {
    let pods = Some(some_of(pods)).filter(|names| !names.is_empty())?;
    Some(Finding::warning(
        "dra",
        format!(
            "DRA claims are not counted in any zone, since the topology manager ignores them; these pods have some: {pods}"
        ),
        "Where a device must share a zone with its pod's CPUs, offer it through a device plugin",
    ))
}

fn policy_finding(policy: TopologyPolicy, zone_count: usize) -> Option<Finding> {
    (zone_count > 1 && matches!(policy, TopologyPolicy::None | TopologyPolicy::BestEffort)).then(|| {
        let message =
            format!("the topology policy is {}, so the kubelet splits pods over zones without a word", policy.name());
        Finding::warning("policy", message, TIGHTEN_POLICY)
    })
}
