//! The supply as zone attributes of the published object, and when a change in it is worth a write.

use super::Lent;
use super::supply::Figures;
use super::usage::LEAST_MEMORY;
use crate::base::units::NodeId;
use crate::model::nrt::{Attribute, Nrt};

/// What the agent's next write does to the supply. By default it keeps what is stored, whoever stored it, so two agents
/// that measure a little differently never fight.
#[derive(Clone, Debug, Default)]
pub(crate) struct SupplyUpdate {
    from: Figures,
    to: Figures,
}

impl SupplyUpdate {
    /// What was not measured keeps its last good figure.
    pub(crate) fn new(stored: Figures, measured: &Figures) -> Self {
        Self { to: stored.iter().chain(measured).map(|(key, figure)| (*key, *figure)).collect(), from: stored }
    }

    /// The attributes that each zone should have, given the object as it is stored now.
    pub(crate) fn attributes(&self, stored: Option<&Nrt>) -> Vec<(NodeId, Attribute)> {
        let figures = self.applied_to(stored.map(read).unwrap_or_default());
        figures.into_iter().map(|((zone, lent), figure)| (zone, Attribute::new(attribute(lent), figure))).collect()
    }

    fn applied_to(&self, stored: Figures) -> Figures {
        if stored == self.from { self.to.clone() } else { stored }
    }
}

/// Attributes, since the scheduler would demand a one-zone fit for anything among a zone's resources.
fn attribute(lent: Lent) -> &'static str {
    match lent {
        Lent::Cpu => "reclaimedMillicpu",
        Lent::Memory => "reclaimedMemory",
    }
}

pub(crate) fn read(object: &Nrt) -> Figures {
    let cells = object.zones.iter().flat_map(|zone| Lent::BOTH.map(|lent| (zone, lent)));
    cells
        .filter_map(|(zone, lent)| Some(((zone.kernel_id()?, lent), zone.attribute(attribute(lent))?.parse().ok()?)))
        .collect()
}

/// A tenth or more, unless the amounts are too small to matter.
pub(crate) fn has_moved(lent: Lent, old: u64, new: u64) -> bool {
    let least = match lent {
        Lent::Cpu => 100,
        Lent::Memory => LEAST_MEMORY,
    };
    old.abs_diff(new) >= (old / 10).max(least)
}

pub(crate) fn is_outdated(stored: &Figures, measured: &Figures) -> bool {
    measured.iter().any(|(key, new)| stored.get(key).is_some_and(|old| has_moved(key.1, *old, *new)))
}

pub(crate) fn is_incomplete(stored: &Figures, measured: &Figures) -> bool {
    measured.keys().any(|key| !stored.contains_key(key))
}

/// The stored supply, raised wherever there is more by now. A breach of this is a breach of both.
pub(crate) fn agreed(stored: &Figures, measured: &Figures) -> Figures {
    stored.iter().filter_map(|(key, stored)| Some((*key, *stored.max(measured.get(key)?)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::GI;

    fn memory(bytes: &[u64]) -> Figures {
        (0..).zip(bytes).map(|(zone, bytes)| ((NodeId(zone), Lent::Memory), *bytes)).collect()
    }

    #[test]
    fn a_wobble_is_not_worth_a_write() {
        assert!(!is_outdated(&memory(&[10 * GI, 0]), &memory(&[9 * GI + 1, 63 << 20])));
        assert!(is_outdated(&memory(&[10 * GI, 0]), &memory(&[9 * GI, 0])));
        assert!(is_incomplete(&memory(&[GI]), &memory(&[GI, 0])));
    }

    #[test]
    fn an_update_gives_way_to_one_that_another_agent_got_in_first() {
        let update = SupplyUpdate::new(memory(&[1, 2]), &memory(&[7]));
        assert_eq!(update.applied_to(memory(&[1, 2])), memory(&[7, 2]));
        assert_eq!(update.applied_to(memory(&[6, 2])), memory(&[6, 2]));
    }

    #[test]
    fn only_what_both_the_object_and_a_fresh_look_show_is_judged() {
        assert_eq!(agreed(&memory(&[5, 1, 7]), &memory(&[2, 3])), memory(&[5, 3]));
        assert_eq!(agreed(&memory(&[]), &memory(&[2, 3])), memory(&[]));
    }
}
