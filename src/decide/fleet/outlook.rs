//! What a node holds in store for a pod, and which nodes that leaves.

use super::score::Fit;
use crate::decide::admission::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outlook {
    /// No agent is meant to run there, so we have no say.
    Unwatched,
    /// None of its managers acts on the pod.
    Untouched,
    Admitted(Fit),
    /// The kubelet's verdict cannot be told.
    Open,
    Barred(Obstacle),
    /// Barred until the pods that are leaving have gone.
    Clearing(Obstacle),
}

/// The words reach the pod's status. A change in them wakes the pod, so they hold no figure and no name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("no NUMA alignment for the pod (TopologyAffinityError)")]
    Unaligned,
    #[error("no whole cores for the pod (SMTAlignmentError)")]
    SplitCores,
    #[error("too few CPUs, memory or devices left to pin (UnexpectedAdmissionError)")]
    Exhausted,
    #[error("the room is kept for a pod that preempted others")]
    Promised,
    #[error("the agent has published no NodeResourceTopology")]
    Unpublished,
    #[error("the NodeResourceTopology is stale")]
    Stale,
    #[error("the kubelet's verdict cannot be told")]
    Uncertain,
}

impl From<&Reason> for Obstacle {
    fn from(reason: &Reason) -> Self {
        match reason {
            Reason::TopologyAffinity => Self::Unaligned,
            Reason::SmtAlignment => Self::SplitCores,
            _ => Self::Exhausted,
        }
    }
}

impl Outlook {
    pub(crate) fn obstacle(self) -> Option<Obstacle> {
        match self {
            Self::Barred(obstacle) | Self::Clearing(obstacle) => Some(obstacle),
            _ => None,
        }
    }

    pub(super) fn is_certain(self) -> bool {
        matches!(self, Self::Untouched | Self::Admitted(_))
    }

    /// An open verdict is a last resort: it bars its node if another is certain.
    pub(super) fn prefer_certain(outlooks: &mut [Self]) {
        if outlooks.iter().any(|outlook| outlook.is_certain()) {
            outlooks
                .iter_mut()
                .filter(|each| **each == Self::Open)
                .for_each(|open| *open = Self::Barred(Obstacle::Uncertain));
        }
    }
}
