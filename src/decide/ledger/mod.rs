//! What is free in each zone, and who holds the rest. The published object, `fit`, `top` and eviction all read this.

mod finding;
mod holders;
mod readiness;
#[cfg(test)]
mod tests;
mod zones;

use std::collections::BTreeSet;

pub(crate) use finding::Finding;
pub(crate) use holders::{Holder, Standing};
pub(crate) use readiness::{Trust, managers_are_starting, readiness};
pub(crate) use zones::Zone;

use crate::model::kubelet::{PodName, Resources};
use crate::model::snapshot::Snapshot;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ledger {
    /// In ascending order of kernel ID.
    pub zones: Vec<Zone>,
    /// Every pod in the kubelet's `List`, by namespace and name.
    pub holders: Vec<Holder>,
    /// Where the sources disagree or fall short.
    pub findings: BTreeSet<Finding>,
}

impl Ledger {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        Self::counting(snapshot, |_| true)
    }

    /// A ledger in which only some pods use anything up. `holders` still has them all.
    pub(crate) fn counting(snapshot: &Snapshot, counts: impl Fn(&PodName) -> bool) -> Self {
        let holders = holders::identify(snapshot);
        let mut held = Resources::default();
        for holder in holders.iter().filter(|holder| holder.is_live() && counts(holder.pod())) {
            holder.add_to(&mut held);
        }
        let zones = zones::account(snapshot, &held);
        Self { findings: finding::examine(snapshot, &zones, &held), zones, holders }
    }

    /// The findings, for a single scan. Most of those have no cluster to ask, and lose little by it.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        self.findings.iter().filter(|finding| **finding != Finding::NoApiPods).map(Finding::to_string)
    }

    /// The pods that hold what they were given.
    pub(crate) fn live_holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter(|holder| holder.is_live())
    }
}
