//! One pod's way through all of the kubelet's checks. `HandlePodAdditions` in kubelet.go, with the handlers in the
//! order of `NewMainKubelet`, 1.32 to 1.36.

use std::sync::Arc;

use super::cause::Cause;
use super::kubelet::{Concern, Kubelet, View};
use super::managers::{Depth, Grant, Managers, Outcomes, Served};
use super::tenants::Tenant;
use super::verdict::Share;
use super::{Budget, Placement, Refusal, Stop, Unknown, Verdict, rules, support};
use crate::base::units::CPU;
use crate::model::candidate::Candidate;
use crate::model::cluster::Container;
use crate::model::kubelet::TopologyPolicy;
use crate::model::managers::{CountedPod, Gap};

/// What becomes of some replicas of a pod that are sent to one node, each after the last has started.
#[derive(Debug)]
pub(crate) struct Forecast {
    /// The containers of each replica that is admitted.
    pub admitted: Vec<Vec<Placement>>,
    /// What stops the next one, unless all are admitted.
    pub stop: Option<Stop>,
}

pub(crate) fn forecast(kubelet: &Kubelet, pod: &Candidate, replicas: usize) -> Forecast {
    const REPLICA: &str = "replica";
    let (mut kubelet, budget) = (kubelet.clone(), Budget::default());
    let mut admitted = Vec::new();
    while admitted.len() < replicas {
        let is_last = admitted.len() + 1 == replicas;
        let verdict = if is_last { kubelet.judge(pod, &budget) } else { kubelet.place(REPLICA, pod, &budget) };
        match verdict.into_result() {
            Ok(placements) => admitted.push(placements),
            Err(stop) => return Forecast { admitted, stop: Some(stop) },
        }
        kubelet.start(REPLICA);
    }
    Forecast { admitted, stop: None }
}

impl Kubelet {
    pub(crate) fn judge(&self, pod: &Candidate, budget: &Budget) -> Verdict {
        self.verdict(pod, Depth::Cpus, budget)
    }

    /// The same verdict and zones as [`Self::judge`], sooner, and without CPU numbers.
    pub(crate) fn screen(&self, pod: &Candidate, budget: &Budget) -> Verdict {
        self.verdict(pod, Depth::Zones, budget)
    }

    /// Changes the value only if the pod is admitted. Its init containers hold their memory until [`Self::start`].
    pub(crate) fn place(&mut self, uid: &str, pod: &Candidate, budget: &Budget) -> Verdict {
        let Outcomes { admitted, served, .. } = match self.admit(pod, Depth::Leftovers, budget) {
            Ok(outcomes) => outcomes,
            Err(stop) => return stop.into(),
        };
        let uid: Arc<str> = uid.into();
        let mut holdings = admitted.iter().map(|path| &path.taken);
        let taken = holdings.next().cloned().unwrap_or_default();
        let is_certain = holdings.all(|other| *other == taken);
        let held = CountedPod {
            uid: Some(uid.clone()),
            cpus: taken.cpus,
            memory: taken.memory,
            devices: taken.devices,
            init_memory: Vec::new(),
        };
        let charge = rules::charge(pod.requests(self.rules()));
        Arc::make_mut(&mut self.totals).add(&charge);
        Arc::make_mut(&mut self.tenants).push(Arc::new(Tenant {
            held,
            is_certain,
            is_placed: true,
            name: None,
            charge,
        }));
        let mut stocks: Vec<_> = admitted.into_iter().map(|path| path.stock.once_admitted(&uid)).collect();
        stocks.sort_unstable();
        stocks.dedup();
        self.stocks = stocks.into();
        if self.coarse().is_some() && served.iter().any(|served| self.hangs_on_cores(served)) {
            self.lacks(Gap::Cores);
        }
        Verdict::Admitted(self.placements(pod, served, Depth::Leftovers))
    }

    fn verdict(&self, pod: &Candidate, depth: Depth, budget: &Budget) -> Verdict {
        match self.admit(pod, depth, budget) {
            Ok(outcomes) => Verdict::Admitted(self.placements(pod, outcomes.served, depth)),
            Err(stop) => stop.into(),
        }
    }

    /// Every outcome of an `Ok` is an admission.
    fn admit(&self, pod: &Candidate, depth: Depth, budget: &Budget) -> Result<Outcomes, Stop> {
        let managers = Managers::new(self, pod, depth, budget);
        let is_whole = self.view != View::ManagersOnly;
        if is_whole && !self.blind_spots.iter().any(|spot| spot.concern == Concern::EveryPod) {
            rules::check_pressure(self, pod)?;
        }
        if let Some(spot) = self.blind_spots.iter().find(|spot| spot.hides(managers.pod())) {
            return Err(spot.why.clone().into());
        }
        if let Some(why) = support::unmodelled(self, pod) {
            return Err(why.into());
        }
        if managers.is_asked() && self.is_stale() {
            return Err(Unknown::Stale.into());
        }
        let mut outcomes = managers.admit()?;
        let doubt = self.coarse().and_then(|coarse| coarse.doubt(self, managers.pod(), &outcomes));
        if let Some(doubt) = doubt.clone().filter(|_| !outcomes.refused.is_empty()) {
            return Err(doubt.into());
        }
        let by_the_node = outcomes
            .admitted
            .first()
            .filter(|_| is_whole)
            .map_or(Ok(()), |path| rules::check_node(self, &path.stock, pod));
        let reasons: Vec<_> = outcomes.refused.iter().flat_map(|failure| failure.reasons()).collect();
        let failure = std::mem::take(&mut outcomes.refused).into_iter().next();
        let mut refusal = match (by_the_node, failure.map(|failure| Cause::managers(self, failure))) {
            (Err(Stop::Refused(refusal)), _) => refusal,
            (Err(unknown), _) => return Err(unknown),
            (Ok(()), Some(cause)) if outcomes.admitted.is_empty() => Refusal::new(reasons[0].clone(), cause),
            (Ok(()), Some(cause)) => return Err(Unknown::DeviceChoice(cause).into()),
            (Ok(()), None) => return doubt.or(self.knows_too_little()).map_or(Ok(outcomes), |why| Err(why.into())),
        };
        refusal.other_reasons.extend(reasons.into_iter().cloned());
        refusal.other_reasons.remove(&refusal.reason);
        Err(refusal.into())
    }

    /// An object shows no pod that shares CPUs, and any number of them may fill the node.
    fn knows_too_little(&self) -> Option<Unknown> {
        (self.view == View::WithoutPods || self.view == View::WithPods && self.node.is_none()).then_some(Unknown::Pods)
    }

    /// How a container's CPUs divide between its zones goes by cores and sockets, and bears on later containers.
    pub(super) fn hangs_on_cores(&self, served: &Served) -> bool {
        self.setup.policy != TopologyPolicy::None && served.grants.get(CPU).is_some_and(|cpus| cpus.zones.len() > 1)
    }

    fn placements(&self, pod: &Candidate, served: Vec<Served>, depth: Depth) -> Vec<Placement> {
        let share = |grant: Grant| Share {
            amount: grant.amount,
            zones: self.ids(grant.zones).collect(),
            cpus: grant.cpus.filter(|_| self.is_exact() && depth != Depth::Zones),
            certain: grant.is_exact,
        };
        let placement = |(container, Served { grants, is_preferred }): (&Container, Served)| Placement {
            name: container.name.clone(),
            zones: self.ids(grants.values().map(|grant| grant.zones).collect()).collect(),
            aligned: is_preferred,
            resources: grants.into_iter().map(|(resource, grant)| (resource, share(grant))).collect(),
        };
        pod.spec.all_containers().zip(served).map(placement).collect()
    }
}
