//! The fewest evictions that end a set of breaches.

use super::exceeds;

/// A breach of a hard line, and who could relieve it.
#[derive(Clone, Debug)]
pub(crate) struct Need<P> {
    pub used: f64,
    pub line: f64,
    /// The candidates in the order of eviction, each with what it would free.
    pub ranking: Vec<(P, f64)>,
}

impl<P: PartialEq> Need<P> {
    /// If not, no pod is evicted for it: that would hurt and not help.
    pub(crate) fn can_be_met(&self) -> bool {
        self.is_met_without(|_| true)
    }

    fn is_met_without(&self, is_gone: impl Fn(&P) -> bool) -> bool {
        let freed: f64 = self.ranking.iter().filter(|(pod, _)| is_gone(pod)).map(|(_, amount)| amount).sum();
        !exceeds(self.used, self.line + freed)
    }
}

/// The victims in order, each with the position of the need that it goes for. None of them could stay.
///
/// Pods are taken in rank order until every need is met. A late, large one can make an earlier one needless, so each is
/// then offered a reprieve, the most valued first.
pub(crate) fn fewest<P: Copy + PartialEq>(needs: &[Need<P>]) -> Vec<(P, usize)> {
    let needs: Vec<_> = needs.iter().enumerate().filter(|(_, need)| need.can_be_met()).collect();
    let is_met = |need: &Need<P>, victims: &[P]| need.is_met_without(|pod| victims.contains(pod));
    let mut victims = Vec::new();
    for (_, need) in &needs {
        for (pod, _) in &need.ranking {
            if !victims.contains(pod) && !is_met(need, &victims) {
                victims.push(*pod);
            }
        }
    }
    let breach_if_spared = |pod: P, victims: &[P]| {
        let others: Vec<P> = victims.iter().copied().filter(|other| *other != pod).collect();
        needs.iter().find(|(_, need)| !is_met(need, &others)).map(|(position, _)| *position)
    };
    for position in (0..victims.len()).rev() {
        if breach_if_spared(victims[position], &victims).is_none() {
            victims.remove(position);
        }
    }
    victims.iter().filter_map(|pod| Some((*pod, breach_if_spared(*pod, &victims)?))).collect()
}
