//! One look at a node through a lender's eyes: what can be lent, and who has borrowed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pacing::Fate;
use super::reclaimed::{self, Borrower, is_reclaimed};
use super::supply::{self, Figures, Offer, Tenant};
use super::usage::{Footprint, LEAST_MEMORY, total};
use super::{Lent, Policy};
use crate::base::units::NodeId;
use crate::decide::ledger::Ledger;
use crate::decide::pressure::{self, Supply};
use crate::model::cgroups::{Cgroups, PodGroup};
use crate::model::cluster::{Phase, Pod};
use crate::model::snapshot::Snapshot;

/// The DaemonSets of Katalyst and Koordinator, which evict the same pods.
const RIVALS: [&str; 2] = ["katalyst-agent", "koordlet"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Survey {
    pub zones: BTreeSet<NodeId>,
    /// The zones in which an owner's memory is pinned. Elsewhere the kernel just spills into the next zone.
    pub guarded: BTreeSet<NodeId>,
    pub offers: BTreeMap<(NodeId, Lent), Offer>,
    /// Those that are finished or on their way out are among them, and are left out when judging.
    pub borrowers: Vec<Borrower>,
    /// The UIDs of the pods whose cgroups hold memory. That can outlast the object, as after a forced delete.
    holding: BTreeSet<String>,
    /// The DaemonSet of another evictor on this node.
    pub rival: Option<String>,
}

/// An input is missing, so nothing can be judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Blind {
    #[error("the node's pods are unknown; that takes a cluster (--kubeconfig), and the right to list pods")]
    Pods,
    #[error("real use is unknown; point --cgroup-root at the host's /sys/fs/cgroup")]
    Cgroups,
    #[error("no pod has a cgroup; check --cgroup-root, and that the kubelet's cgroupsPerQOS is on")]
    PodCgroups,
}

impl Survey {
    pub(crate) fn of(snapshot: &Snapshot, cgroups: Option<&Cgroups>, policy: &Policy) -> Result<Self, Blind> {
        let pods = snapshot.pods.as_ref().ok_or(Blind::Pods)?;
        let cgroups = cgroups.ok_or(Blind::Cgroups)?;
        let all_pods = cgroups.all_pods.as_ref().ok_or(Blind::PodCgroups)?;
        let mut groups: BTreeMap<_, _> = all_pods.pods.iter().map(|(uid, group)| (&**uid, group)).collect();
        let holds_memory = |group: &PodGroup| Footprint::of(None, Some(group)).used(Lent::Memory) >= LEAST_MEMORY;
        let holding = groups.iter().filter(|(_, group)| holds_memory(group)).map(|(uid, _)| uid.to_string()).collect();
        let reclaimed: BTreeSet<_> =
            pods.iter().filter(|pod| is_reclaimed(pod, policy)).map(|pod| pod.name()).collect();
        let ledger = Ledger::counting(snapshot, |pod| !reclaimed.contains(pod));
        let mut holders: BTreeMap<_, _> =
            ledger.live_holders().filter_map(|holder| Some((holder.uid()?, holder))).collect();

        let (mut tenants, mut borrowers) = (Vec::new(), Vec::new());
        for pod in pods {
            let footprint = Footprint::of(holders.remove(pod.kubelet_uid()), groups.remove(pod.kubelet_uid()));
            let is_reclaimed = reclaimed.contains(&pod.name());
            if is_reclaimed {
                borrowers.push(Borrower::new(pod.clone(), &footprint, policy));
            }
            let is_borrowing = is_reclaimed && pod.status.phase == Phase::Running;
            let requested = if is_borrowing { reclaimed::request(pod, policy, Lent::Memory) } else { 0 };
            tenants.push(Tenant { footprint, is_reclaimed, requested });
        }
        for (uid, group) in groups {
            let footprint = Footprint::of(holders.remove(uid), Some(group));
            tenants.push(Tenant { footprint, is_reclaimed: false, requested: 0 });
        }

        let owners = ledger.live_holders().filter(|holder| !reclaimed.contains(holder.pod()));
        Ok(Self {
            zones: ledger.zones.iter().map(|zone| zone.id).collect(),
            guarded: owners.flat_map(|holder| Footprint::of(Some(holder), None).pinned_memory.into_keys()).collect(),
            offers: supply::offers(snapshot, &ledger.zones, cgroups, &tenants),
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
        self.offers.iter().map(|(key, offer)| (*key, offer.supply(policy.share))).collect()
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

fn rival(pods: &[Arc<Pod>]) -> Option<String> {
    let mut owners = pods.iter().filter(|pod| !pod.is_finished()).flat_map(|pod| &pod.metadata.owner_references);
    let found = owners.find(|owner| owner.kind == "DaemonSet" && RIVALS.iter().any(|name| owner.name.contains(name)));
    found.map(|owner| owner.name.clone())
}
