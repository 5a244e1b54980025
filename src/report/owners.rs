//! Follows owner references to the top, through any kind.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::workload::Workload;
use crate::model::cluster::OwnerReference;

/// Pods and their possible owners, by UID.
#[derive(Debug, Default)]
pub(super) struct Owners(HashMap<String, Box<Workload>>);

/// A top controller and the pods under it, in order of name.
pub(super) struct Family<'a> {
    pub top: &'a Workload,
    pub pods: Vec<&'a Workload>,
}

impl Owners {
    pub(super) fn insert(&mut self, workload: Workload) {
        self.0.insert(workload.uid.clone(), Box::new(workload));
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(super) fn owner_of(&self, workload: &Workload) -> Option<&Workload> {
        self.0.get(&followed(workload)?.uid).map(Box::as_ref)
    }

    /// The API version and kind of each owner at which some pod's chain breaks off.
    pub(super) fn missing_kinds(&self) -> BTreeSet<(String, String)> {
        let tops = self.tops_of_pods().into_iter().map(|(_, top)| top);
        let missing = tops.filter(|top| self.owner_of(top).is_none()).filter_map(followed);
        missing.map(|owner| (owner.api_version.clone(), owner.kind.clone())).collect()
    }

    /// Every pod's top, and the ownerless objects that `stands_alone` picks even if they have no pods.
    pub(super) fn families(&self, stands_alone: impl Fn(&Workload) -> bool) -> Vec<Family<'_>> {
        let mut families = BTreeMap::new();
        for top in self.0.values().filter(|workload| workload.owner.is_none() && stands_alone(workload)) {
            families.insert(top.identity(), Family { top, pods: Vec::new() });
        }
        let mut pods = self.tops_of_pods();
        pods.sort_unstable_by_key(|(pod, _)| pod.identity());
        for (pod, top) in pods {
            families.entry(top.identity()).or_insert(Family { top, pods: Vec::new() }).pods.push(pod);
        }
        families.into_values().collect()
    }

    fn tops_of_pods(&self) -> Vec<(&Workload, &Workload)> {
        let mut known = HashMap::new();
        let pods = self.0.values().map(Box::as_ref).filter(|workload| workload.run.is_some());
        pods.map(|pod| (pod, self.top_of(pod, &mut known))).collect()
    }

    /// Remembers the answer for each object on the way, so that no chain is climbed twice.
    fn top_of<'a>(&'a self, start: &'a Workload, known: &mut HashMap<&'a str, &'a Workload>) -> &'a Workload {
        let mut path: Vec<&Workload> = Vec::new();
        let mut steps = HashMap::new();
        let mut current = start;
        let top = loop {
            if let Some(&top) = known.get(current.uid.as_str()) {
                break top;
            }
            if let Some(cycle_start) = steps.insert(&current.uid, path.len()) {
                // The lowest UID, so that the result does not depend on where the cycle was entered.
                break path[cycle_start..].iter().copied().min_by_key(|member| &member.uid).unwrap_or(current);
            }
            path.push(current);
            match self.owner_of(current) {
                Some(owner) => current = owner,
                None => break current,
            }
        };
        known.extend(path.iter().map(|workload| (workload.uid.as_str(), top)));
        top
    }
}

/// A Node owns the mirror of each static pod, but is no workload.
fn followed(workload: &Workload) -> Option<&OwnerReference> {
    workload.owner.as_ref().filter(|owner| (owner.api_version.as_str(), owner.kind.as_str()) != ("v1", "Node"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::workload::Run;

    /// Each pair is an object and its owner. Names that start with `p` are pods.
    fn graph<S: AsRef<str>>(edges: impl IntoIterator<Item = (S, S)>) -> Owners {
        let mut owners = Owners::default();
        for (uid, owner) in edges {
            let (uid, owner) = (uid.as_ref(), owner.as_ref());
            let reference = OwnerReference { uid: owner.into(), kind: owner.to_uppercase(), ..Default::default() };
            let run = uid.starts_with('p').then(Run::default);
            let owner = (!owner.is_empty()).then_some(reference);
            owners.insert(Workload { uid: uid.into(), owner, run, ..Workload::default() });
        }
        owners
    }

    fn pods_by_top(owners: &Owners) -> Vec<(&str, usize)> {
        owners.families(|_| false).iter().map(|family| (family.top.uid.as_str(), family.pods.len())).collect()
    }

    #[test]
    fn a_cycle_is_cut_at_its_lowest_uid_wherever_it_is_entered() {
        let owners = graph([("p1", "a"), ("a", "d"), ("d", "c"), ("c", "e"), ("e", "d"), ("p2", "e"), ("p3", "p3")]);
        assert_eq!(pods_by_top(&owners), [("c", 2), ("p3", 1)]);
        assert!(owners.missing_kinds().is_empty());
    }

    #[test]
    fn a_chain_ends_at_the_last_object_found() {
        let owners = graph([("p1", "a"), ("a", "x"), ("p2", "y"), ("p3", "p2"), ("b", "z")]);
        assert_eq!(pods_by_top(&owners), [("a", 1), ("p2", 2)]);
        assert_eq!(owners.missing_kinds().iter().map(|(_, kind)| kind).collect::<Vec<_>>(), ["X", "Y"]);
    }

    #[test]
    fn a_very_long_chain_does_not_exhaust_the_stack() {
        let owners = graph((0..20_000).map(|step| (format!("p{step}"), format!("p{}", step + 1))));
        assert_eq!(pods_by_top(&owners), [("p19999", 20_000)]);
    }
}
