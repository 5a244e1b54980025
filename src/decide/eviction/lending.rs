//! One look at a node through a lender's eyes: what can be lent, and who has borrowed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pacing::Fate;
use super::reclaimed::{self, Borrower, is_reclaimed};
use super::supply::{self, Figures, Offer, Role, Tenant};
use super::usage::{Footprint, LEAST_MEMORY, total};
use super::{Lent, Policy};
use crate::base::units::NodeId;
use crate::decide::ledger::{Holder, Ledger};
use crate::decide::pressure::{self, Supply};
use crate::model::cgroups::{Cgroups, PodGroup};
use crate::model::cluster::{Phase, Pod};
use crate::model::snapshot::Snapshot;

/// The DaemonSets of Katalyst and Koordinator, which evict the same pods.
const RIVALS: [&str; 2] = ["katalyst-agent", "koordlet"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Lending {
    pub zones: BTreeSet<NodeId>,
    /// The zones in which a staying owner's memory is pinned. Elsewhere the kernel just spills into the next zone.
    pub guarded: BTreeSet<NodeId>,
    /// As they will be once the pods that are on their way out have gone. Borrowers are judged by these.
    pub offers: BTreeMap<(NodeId, Lent), Offer>,
    /// Less what owners that are being deleted still hold. Only this is offered to new borrowers.
    pub lendable: Figures,
    /// Those that are finished or on their way out are among them, and are left out when judging.
    pub borrowers: Vec<Borrower>,
    /// The UIDs of the pods whose cgroups hold memory. That can outlast the object, as after a forced delete.
    holding: BTreeSet<String>,
    pub rival: Option<Rival>,
}

/// The DaemonSet of another evictor on this node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} evicts on this node")]
pub(crate) struct Rival(pub String);

/// An input is missing, so nothing can be judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum MissingInput {
    #[error("the node's pods are unknown; that takes a cluster (--kubeconfig), and the right to list pods")]
    Pods,
    #[error("real use is unknown; point --cgroup-root at the host's /sys/fs/cgroup")]
    Cgroups,
    #[error("no pod has a cgroup; check --cgroup-root, and that the kubelet's cgroupsPerQOS is on")]
    PodCgroups,
}

impl Lending {
    pub(crate) fn of(snapshot: &Snapshot, cgroups: Option<&Cgroups>, policy: &Policy) -> Result<Self, MissingInput> {
        let pods = snapshot.pods.as_ref().ok_or(MissingInput::Pods)?;
        let cgroups = cgroups.ok_or(MissingInput::Cgroups)?;
        let all_pods = cgroups.all_pods.as_ref().ok_or(MissingInput::PodCgroups)?;
        let mut groups: BTreeMap<_, _> = all_pods.pods.iter().map(|(uid, group)| (&**uid, group)).collect();
        let ledger = Ledger::of(snapshot);
        let holds_memory =
            |group: &PodGroup| Footprint::of(&ledger, None, Some(group)).used(Lent::Memory) >= LEAST_MEMORY;
        let holding = groups.iter().filter(|(_, group)| holds_memory(group)).map(|(uid, _)| uid.to_string()).collect();
        let mut holders: BTreeMap<_, _> =
            ledger.live_holders().filter_map(|holder| Some((holder.uid()?, holder))).collect();

        let (mut tenants, mut borrowers) = (Vec::new(), Vec::new());
        for pod in pods {
            let footprint = Footprint::of(&ledger, holders.remove(pod.kubelet_uid()), groups.remove(pod.kubelet_uid()));
            let role = role(pod, policy);
            if role == Role::Borrower {
                borrowers.push(Borrower::new(pod.clone(), &footprint, policy));
            }
            let is_borrowing = role == Role::Borrower && pod.status.phase == Phase::Running;
            let requested = if is_borrowing { reclaimed::request(pod, policy, Lent::Memory) } else { 0 };
            tenants.push(Tenant { footprint, role, requested });
        }
        let unmirrored = || ledger.live_holders().filter(|holder| is_unmirrored(holder, &snapshot.node_name));
        for (uid, group) in groups {
            let is_static = is_hash(uid) && unmirrored().any(|holder| holder.uid().is_none_or(|own| own == uid));
            let role = if is_static { Role::Owner } else { Role::Gone };
            tenants.push(Tenant {
                footprint: Footprint::of(&ledger, holders.remove(uid), Some(group)),
                role,
                requested: 0,
            });
        }

        let holders_in = |roles: &'static [Role]| {
            let is_one =
                |holder: &&Holder| holder.object.as_ref().is_some_and(|pod| roles.contains(&role(pod, policy)));
            ledger.live_holders().filter(is_one).chain(unmirrored()).collect::<Vec<_>>()
        };
        let offers = |owners| {
            let counted: BTreeSet<_> = holders_in(owners).into_iter().map(Holder::pod).collect();
            let zones = Ledger::counting(snapshot, |pod| counted.contains(pod)).zones;
            supply::offers(snapshot, &zones, cgroups, &tenants, owners)
        };
        let pinned_zones = |holder| Footprint::of(&ledger, Some(holder), None).pinned_memory.into_keys();
        Ok(Self {
            zones: ledger.zones.iter().map(|zone| zone.id).collect(),
            guarded: holders_in(&[Role::Owner]).into_iter().flat_map(pinned_zones).collect(),
            offers: offers(&[Role::Owner]),
            lendable: figures(&offers(&[Role::Owner, Role::LeavingOwner]), policy),
            borrowers,
            holding,
            rival: rival(pods),
        })
    }

    /// What has become of a borrower.
    pub(crate) fn fate(&self, uid: &str) -> Fate {
        let mut pods = self.borrowers.iter().map(|borrower| &borrower.pod);
        match pods.find(|pod| pod.metadata.uid == uid && !pod.is_finished()) {
            Some(pod) if pod.is_being_deleted() => Fate::Leaving,
            Some(_) => Fate::Untouched,
            None if self.holding.contains(uid) => Fate::Leaving,
            None => Fate::Gone,
        }
    }

    pub(crate) fn figures(&self, policy: &Policy) -> Figures {
        figures(&self.offers, policy)
    }

    /// The sum over the zones, if it is known for every one.
    pub(crate) fn node_total(&self, figures: &Figures, lent: Lent) -> Option<u64> {
        let each: Option<Vec<u64>> = self.zones.iter().map(|zone| figures.get(&(*zone, lent)).copied()).collect();
        each.filter(|each| !each.is_empty()).map(total)
    }

    /// What is to be judged. CPU is judged per node only, since a reclaimed pod floats over every zone's shared CPUs.
    pub(crate) fn supply(&self, figures: &Figures, policy: &Policy) -> Supply {
        let amount = |lent, figure: Option<u64>| Some((policy.resource(lent).to_owned(), figure? as f64));
        let zone = |id: &NodeId| pressure::Zone {
            kind: pressure::NUMA.into(),
            id: id.to_string(),
            allocatable: amount(Lent::Memory, figures.get(&(*id, Lent::Memory)).copied()).into_iter().collect(),
        };
        Supply {
            node: Lent::BOTH.into_iter().filter_map(|lent| amount(lent, self.node_total(figures, lent))).collect(),
            zones: self.guarded.iter().map(zone).collect(),
        }
    }
}

fn figures(offers: &BTreeMap<(NodeId, Lent), Offer>, policy: &Policy) -> Figures {
    offers.iter().map(|(key, offer)| (*key, offer.supply(policy.share))).collect()
}

fn role(pod: &Pod, policy: &Policy) -> Role {
    match pod {
        _ if is_reclaimed(pod, policy) => Role::Borrower,
        _ if pod.is_finished() => Role::Gone,
        // Deleting a static pod's mirror does not stop the pod.
        _ if pod.is_being_deleted() && !pod.is_mirror() => Role::LeavingOwner,
        _ => Role::Owner,
    }
}

/// A static pod is the only kind that stays without an object. The kubelet ends its name with the node's.
fn is_unmirrored(holder: &Holder, node_name: &str) -> bool {
    let is_named_so = holder.pod().name.strip_suffix(node_name).is_some_and(|own| own.ends_with('-'));
    holder.object.is_none() && is_named_so && holder.uid().is_none_or(is_hash)
}

/// A static pod's UID is a hash, and any other pod's a UUID.
fn is_hash(uid: &str) -> bool {
    !uid.contains('-')
}

fn rival(pods: &[Arc<Pod>]) -> Option<Rival> {
    let mut owners = pods.iter().filter(|pod| !pod.is_finished()).flat_map(|pod| &pod.metadata.owner_references);
    let found = owners.find(|owner| owner.kind == "DaemonSet" && RIVALS.iter().any(|name| owner.name.contains(name)));
    found.map(|owner| Rival(owner.name.clone()))
}
