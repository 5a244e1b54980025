//! What admission answers. All of it is data, worded only when it is shown.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::cause::Cause;
use super::search::OverBudget;
use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId};
use crate::model::managers::{Gap, StateError};

#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    /// With what each container gets, in the order in which the kubelet admits them.
    Admitted(Vec<Placement>),
    Refused(Refusal),
    Unknown(Unknown),
}

/// A verdict other than yes.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    Refused(Refusal),
    Unknown(Unknown),
}

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub reason: Reason,
    /// What the kubelet may say instead, where that is up to chance.
    pub other_reasons: BTreeSet<Reason>,
    pub cause: Cause,
}

/// A refused pod's `status.reason`. It prints as the kubelet writes it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    Evicted,
    TopologyAffinity,
    SmtAlignment,
    Unexpected,
    OsLabel,
    PodOsNotSupported,
    SupplementalGroups,
    SidecarForbidden,
    OutOf(String),
    NodeAffinity,
    NodeName,
    TaintToleration,
    AppArmor,
    PodLevelResources,
    FeatureUnsupported,
    NodeShutdown,
}

/// Why the kubelet's verdict cannot be told.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Unknown {
    #[error("the kubelet is still starting; try again in a few seconds")]
    Starting,
    #[error("the kubelet's topology policy and scope are not known")]
    NoPolicy,
    #[error("the {manager}'s option {option} is on, and numawatch does not model it")]
    Option { manager: &'static str, option: String },
    #[error("the kubelet's feature gate {0} is on, and numawatch does not model it")]
    Gate(&'static str),
    #[error("{0} go by the kubelet's version, which only its Node tells")]
    Version(String),
    #[error("prefer-align-cpus-by-uncorecache is on, and the IDs of the L3 caches are not known")]
    NoCacheIds,
    #[error("distribute-cpus-across-numa would hang the kubelet, dealing whole cores from zones that have too few")]
    Hang,
    #[error("DRA may serve {0}, while the kubelet still remembers a device plugin for it")]
    DraBesidePlugin(String),
    #[error("prefer-closest-numa-nodes misreads distances when the NUMA node IDs have gaps")]
    IdGaps,
    #[error("prefer-closest-numa-nodes is on, and the distances between zones are not known")]
    NoDistances,
    #[error("it asks for a hugepage size that some zone does not support, which crashes the kubelet's memory manager")]
    PageSize,
    #[error("it depends on which devices the kubelet picks; at worst, {0}")]
    DeviceChoice(Cause),
    #[error("it is not known which devices the kubelet has picked for the pod that would leave")]
    DevicesHeld,
    #[error("it depends on the zones of the unhealthy {0}, which the kubelet does not report")]
    UnhealthyDevices(String),
    #[error("it is a critical pod, for which the kubelet tries to evict others: {0}")]
    Critical(Cause),
    #[error("there are too many ways to place the pod, or too many replicas, to work through")]
    OverBudget,
    #[error(transparent)]
    Lacks(Gap),
    #[error("it depends on full-pcpus-only and the layout of cores, which the node's object does not show")]
    WholeCores,
    #[error("the managers' state in the node's object {0}")]
    State(StateError),
    #[error("the node's object has an amount of {0} that cannot be read")]
    Amount(String),
    #[error("the node's object is out of date: it counts other pods than run there")]
    Stale,
    #[error("it depends on the Node and on what its other pods request, which could not be read")]
    Pods,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Placement {
    pub name: String,
    /// Those of all its resources.
    pub zones: BTreeSet<NodeId>,
    pub resources: BTreeMap<String, Share>,
    /// Whether the topology manager calls its zones preferred: as few as its requests could ever take.
    #[serde(skip)]
    pub aligned: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Share {
    pub amount: u64,
    pub zones: BTreeSet<NodeId>,
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: Option<CpuSet>,
    /// If not, the container gets some of the `zones`.
    pub certain: bool,
}

impl Verdict {
    pub(crate) fn is_admitted(&self) -> bool {
        matches!(self, Self::Admitted(_))
    }

    pub(crate) fn into_result(self) -> Result<Vec<Placement>, Stop> {
        match self {
            Self::Admitted(placements) => Ok(placements),
            Self::Refused(refusal) => Err(Stop::Refused(refusal)),
            Self::Unknown(unknown) => Err(Stop::Unknown(unknown)),
        }
    }
}

impl From<Stop> for Verdict {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Refused(refusal) => Self::Refused(refusal),
            Stop::Unknown(unknown) => Self::Unknown(unknown),
        }
    }
}

impl Refusal {
    pub(super) fn new(reason: Reason, cause: Cause) -> Self {
        Self { reason, other_reasons: BTreeSet::new(), cause }
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Unknown> for Stop {
    fn from(unknown: Unknown) -> Self {
        Self::Unknown(unknown)
    }
}

impl From<OverBudget> for Unknown {
    fn from(_: OverBudget) -> Self {
        Self::OverBudget
    }
}

impl Unknown {
    /// With no figure of the node, so that it is the same from one moment and one node to the next.
    pub(crate) fn brief(&self) -> String {
        match self {
            Self::DeviceChoice(_) => "it depends on which devices the kubelet picks".into(),
            Self::Critical(_) => "it depends on which pods the kubelet evicts for it".into(),
            Self::State(StateError::Damaged(_)) => "the managers' state in the node's object is damaged".into(),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Evicted => "Evicted",
            Self::TopologyAffinity => "TopologyAffinityError",
            Self::SmtAlignment => "SMTAlignmentError",
            Self::Unexpected => "UnexpectedAdmissionError",
            Self::OsLabel => "PodOSSelectorNodeLabelDoesNotMatch",
            Self::PodOsNotSupported => "PodOSNotSupported",
            Self::SupplementalGroups => "SupplementalGroupsPolicyNotSupported",
            Self::SidecarForbidden => "InitContainerRestartPolicyForbidden",
            Self::OutOf(resource) => return write!(f, "OutOf{resource}"),
            Self::NodeAffinity => "NodeAffinity",
            Self::NodeName => "NodeName",
            Self::TaintToleration => "TaintToleration",
            Self::AppArmor => "AppArmor",
            Self::PodLevelResources => "PodLevelResourcesNotSupported",
            Self::FeatureUnsupported => "PodFeatureUnsupported",
            Self::NodeShutdown => "NodeShutdown",
        })
    }
}
