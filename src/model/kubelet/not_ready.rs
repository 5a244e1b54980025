//! Why a kubelet's answers cannot be believed yet.

use super::PodName;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NotReady {
    #[error("the kubelet is still starting: it offers no {0} yet")]
    NothingOffered(String),
    #[error("the kubelet is still starting, or cannot reach the API server: it does not list the running pod {0}")]
    PodMissing(PodName),
    #[error("the kubelet may still be starting: it lists none of the pods that hold CPUs in its checkpoint")]
    HoldersMissing,
}
