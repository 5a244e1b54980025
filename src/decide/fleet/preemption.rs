//! Keeps a preemption from killing pods in vain. The scheduler picks its victims by a node's totals alone.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::node::{Node, Stage, outlook_on};
use super::{Demand, Fleet, Obstacle, Outlook};
use crate::decide::admission::{Budget, Kubelet};

/// The UIDs of the pods to kill, by node.
pub(crate) type Victims = BTreeMap<String, Vec<String>>;

#[derive(Clone, Copy)]
pub(crate) struct Preemptor<'a> {
    pub uid: &'a str,
    pub demand: &'a Demand,
}

impl Fleet {
    /// Whether the node will take the pod once what is leaving has left. Then nobody else need die.
    pub(crate) fn is_making_room(&self, node: &str, demand: &Demand) -> bool {
        self.slots.get(node).is_some_and(|slot| matches!(self.outlook(*slot, demand), Outlook::Clearing(_)))
    }

    /// Those of the scheduler's proposals after which the pod would be admitted.
    pub(crate) fn sufficient(&self, pod: Preemptor, proposals: &Victims) -> Victims {
        let outlook = |(name, victims): (&String, &Vec<String>)| match self.slots.get(name) {
            Some(slot) => self.by_policy(self.nodes[*slot].outlook_without(victims, pod, &self.budget())),
            None => Outlook::Unwatched,
        };
        let mut outlooks = Vec::from_iter(proposals.iter().map(outlook));
        Outlook::prefer_certain(&mut outlooks);
        // Nobody dies for a guess, unless the node may need the pod to work at all.
        let is_enough = |outlook: Outlook| {
            outlook.obstacle().is_none() && (outlook != Outlook::Open || pod.demand.pod.is_critical())
        };
        let kept = proposals.iter().zip(outlooks).filter(|(_, outlook)| is_enough(*outlook));
        kept.map(|((name, victims), _)| (name.clone(), victims.clone())).collect()
    }

    /// The proposals that more victims of a lower priority make sufficient. `may_add` is given a pod's namespace.
    pub(crate) fn widened(&self, pod: Preemptor, proposals: &Victims, may_add: impl Fn(&str) -> bool) -> Victims {
        let widen = |(name, victims): (&String, &Vec<String>)| {
            let node = &self.nodes[*self.slots.get(name)?];
            Some((name.clone(), node.widen(victims, pod, &may_add, &self.budget())?))
        };
        proposals.iter().filter_map(widen).collect()
    }
}

impl Node {
    fn outlook_without(&self, victims: &[String], Preemptor { uid, demand }: Preemptor, budget: &Budget) -> Outlook {
        let expected = match self.expected_for(demand) {
            Ok(expected) => expected,
            Err(outlook) => return outlook,
        };
        match self.without(expected, victims) {
            Some(left) if self.displaces_a_nominee(&left, demand, Some(uid), budget) => {
                Outlook::Barred(Obstacle::Promised)
            }
            Some(left) => outlook_on(&left, demand, budget),
            None => Outlook::Open,
        }
    }

    fn without(&self, kubelet: &Kubelet, victims: &[String]) -> Option<Kubelet> {
        let mut left = self.once_cleared(kubelet)?;
        victims.iter().try_for_each(|uid| left.release(uid)).ok()?;
        Some(left)
    }

    /// Takes the least important pods until there is room, then spares each that it can, the most important first.
    fn widen(
        &self,
        proposed: &[String],
        pod: Preemptor,
        may_add: impl Fn(&str) -> bool,
        budget: &Budget,
    ) -> Option<Vec<String>> {
        let priority = |uid: &String| self.residents.get(uid.as_str()).map(|pod| pod.demand.priority());
        let suffice = |victims: &[String]| self.outlook_without(victims, pod, budget).is_certain();
        let lesser = self.residents.iter().filter(|(_, other)| {
            let is_killable = other.stage == Stage::Bound && other.static_uid.is_none();
            is_killable && other.demand.priority() < pod.demand.priority() && may_add(&other.namespace)
        });
        let mut lesser = Vec::from_iter(lesser.map(|(uid, _)| uid.to_string()).filter(|uid| !proposed.contains(uid)));
        lesser.sort_by_key(|uid| Reverse(priority(uid)));

        let mut victims = proposed.to_vec();
        while !suffice(&victims) {
            victims.push(lesser.pop()?);
        }
        for added in (proposed.len()..victims.len()).rev() {
            let spared = victims.remove(added);
            if !suffice(&victims) {
                victims.insert(added, spared);
            }
        }
        // The scheduler ranks nodes by their first victim.
        victims.sort_by_key(|uid| Reverse(priority(uid)));
        Some(victims)
    }
}
