//! The ways in which a pod's passage through the managers can go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::units::{CpuSet, ResourceList};
use crate::decide::admission::cpu::CpuFailure;
use crate::decide::admission::hints::Affinity;
use crate::decide::admission::kubelet::Stock;
use crate::decide::admission::search::OverBudget;
use crate::decide::admission::{Reason, Unknown};
use crate::model::managers::{Block, HeldDevices};
use crate::model::zone::Mask;

/// What a container gets of one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::decide::admission) struct Grant {
    pub amount: u64,
    pub zones: Mask,
    pub cpus: Option<CpuSet>,
    /// If not, it gets some of the `zones`.
    pub is_exact: bool,
}

pub(super) type Grants = BTreeMap<String, Grant>;

/// What one container gets, over all outcomes.
#[derive(Clone, Debug)]
pub(in crate::decide::admission) struct Served {
    pub grants: Grants,
    pub is_preferred: bool,
}

#[derive(Clone, Debug)]
pub(in crate::decide::admission) enum Problem {
    /// The topology policy accepts no merge of the hints.
    Unaligned,
    Devices(String),
    Cpus(CpuFailure),
    PartOfByte(String),
    Memory(Affinity),
}

/// Why a step has no result.
pub(super) enum Halt {
    Refused(Problem),
    Unknown(Unknown),
}

impl From<Problem> for Halt {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

impl From<OverBudget> for Halt {
    fn from(_: OverBudget) -> Self {
        Self::Unknown(Unknown::OverBudget)
    }
}

/// Where a pod was stopped, and what was left at that point.
#[derive(Clone, Debug)]
pub(in crate::decide::admission) struct Failure {
    /// `None` if the pod was judged as a whole.
    pub container: Option<String>,
    pub request: ResourceList,
    pub problem: Problem,
    pub stock: Stock,
}

/// One way in which the containers so far may have been served.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::decide::admission) struct Path {
    pub stock: Stock,
    /// What all containers share, or `None` if each gets its own.
    pub(super) pod_affinity: Option<Affinity>,
    /// Kept only at [`Depth::Leftovers`].
    pub taken: Taken,
}

/// What a pod holds until it ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::decide::admission) struct Taken {
    pub cpus: CpuSet,
    pub memory: Vec<Block>,
    pub devices: Vec<HeldDevices>,
}

/// Every way in which the admission can end. There are several only if the choice of devices is open.
#[derive(Debug)]
pub(in crate::decide::admission) struct Outcomes {
    pub admitted: BTreeSet<Path>,
    pub refused: Vec<Failure>,
    /// For each container in turn.
    pub served: Vec<Served>,
}

impl Outcomes {
    pub(super) fn ends_like(&self, other: &Self) -> bool {
        self.refused.iter().map(Failure::reasons).eq(other.refused.iter().map(Failure::reasons))
            && self.admitted.iter().map(|path| &path.stock).eq(other.admitted.iter().map(|path| &path.stock))
            && (self.admitted.is_empty()
                || self.served.iter().map(|each| &each.grants).eq(other.served.iter().map(|each| &each.grants)))
    }
}

impl Failure {
    /// The reasons that the kubelet may give, the likeliest first. `GetPodAdmitResult` in cm/admission/errors.go.
    pub fn reasons(&self) -> &'static [Reason] {
        // If all of a plugin's devices are unhealthy, nothing shows whether they have a topology.
        let is_unseen = |name| self.stock.devices.get(name).is_some_and(|devices| devices.known.is_empty());
        match &self.problem {
            Problem::Unaligned if self.request.keys().any(is_unseen) => {
                const { &[Reason::TopologyAffinity, Reason::Unexpected] }
            }
            Problem::Unaligned => const { &[Reason::TopologyAffinity] },
            Problem::Cpus(CpuFailure::PartOfCore | CpuFailure::TooFewWholeCores { .. }) => {
                const { &[Reason::SmtAlignment] }
            }
            Problem::Cpus(CpuFailure::TooFew | CpuFailure::Miscounted)
            | Problem::Devices(_)
            | Problem::PartOfByte(_)
            | Problem::Memory(_) => const { &[Reason::Unexpected] },
        }
    }
}

impl Stock {
    /// What a pod's init containers hold is no longer for anyone to reuse.
    pub fn once_admitted(mut self, uid: &Arc<str>) -> Self {
        self.cpus.reusable = CpuSet::default();
        self.devices.values_mut().for_each(|devices| devices.reusable.clear());
        self.memory.iter_mut().for_each(|memory| memory.once_admitted(uid));
        self
    }
}

impl Taken {
    pub(super) fn add_devices(&mut self, resource: &str, counts: impl Iterator<Item = (Option<Mask>, u64)>) {
        for (zones, count) in counts {
            match self.devices.iter_mut().find(|held| held.resource == resource && held.zones == zones) {
                Some(held) => held.count += count,
                None => self.devices.push(HeldDevices { resource: resource.into(), zones, count, unhealthy: 0 }),
            }
        }
        self.devices.sort_unstable();
    }
}

/// Makes `grants` cover one more outcome.
pub(super) fn widen(grants: &mut Grants, outcome: Grants) {
    if grants.is_empty() {
        *grants = outcome;
        return;
    }
    for (name, other) in outcome {
        let grant = grants.entry(name).or_insert_with(|| other.clone());
        grant.is_exact &= other.is_exact && other.zones == grant.zones;
        grant.zones = grant.zones | other.zones;
        grant.cpus = grant.cpus.take().filter(|cpus| other.cpus.as_ref() == Some(cpus));
    }
}
