//! How much of what is free on a node is of no use to a pod that must fit in one zone.

use crate::base::units::{CPU, MEMORY};
use crate::model::nrt::Counts;

/// One resource of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stranding {
    pub available: u64,
    /// The most that one zone can give one pod.
    pub largest_fit: u64,
    /// What is free in zones that have run out of CPUs or memory, and in partly used zones other than the roomiest.
    pub stranded: u64,
}

impl Stranding {
    /// `counts` gives a zone's figures for a resource, if it lists it.
    pub(crate) fn of<Zone>(resource: &str, zones: &[Zone], counts: impl Fn(&Zone, &str) -> Option<Counts>) -> Self {
        let is_whole = |counts: &Counts| counts.available >= counts.allocatable;
        let (mut open, mut spent) = (Vec::new(), Vec::new());
        for zone in zones {
            let mut essentials = [CPU, MEMORY].into_iter().filter_map(|name| counts(zone, name));
            let has_run_out = essentials.any(|counts| counts.available == 0 && counts.allocatable > 0);
            if has_run_out { &mut spent } else { &mut open }.extend(counts(zone, resource));
        }
        open.sort_by_key(|counts| (counts.available, is_whole(counts)));
        let roomiest = open.pop();
        Self {
            available: total(roomiest.iter().chain(&open).chain(&spent)),
            largest_fit: total(&roomiest),
            stranded: total(open.iter().filter(|counts| !is_whole(counts)).chain(&spent)),
        }
    }

    /// What is stranded of the amount that no pod has requested. Shared pods can use up the zones' leftovers.
    pub(crate) fn within(self, unrequested: u64) -> u64 {
        self.stranded.min(unrequested.saturating_sub(self.largest_fit))
    }
}

fn total<'a>(zones: impl IntoIterator<Item = &'a Counts>) -> u64 {
    zones.into_iter().fold(0, |sum, counts| sum.saturating_add(counts.available))
}
