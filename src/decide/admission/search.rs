//! Finding the best set of zones by branch and bound. The kubelet walks all subsets, which 34 zones rule out.

use std::cell::Cell;

use crate::model::zone::Mask;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct OverBudget;

/// Bounds the work on one question, or on several. Finding the kubelet's choice is NP-hard in the worst case.
#[derive(Clone)]
pub(crate) struct Budget(Cell<usize>);

impl Default for Budget {
    /// Some tens of milliseconds.
    fn default() -> Self {
        Self::new(4_000_000)
    }
}

impl Budget {
    /// A step is a look at one zone, CPU or class of devices. A plain pod takes ten for each of the node's CPUs.
    pub(crate) fn new(steps: usize) -> Self {
        Self(Cell::new(steps))
    }

    pub(super) fn spend(&self, steps: usize) -> Result<(), OverBudget> {
        let left = self.0.get().checked_sub(steps.saturating_add(1));
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(OverBudget)
    }
}

/// An amount that a mask must reach. A pool counts in full, and once, if the mask touches it.
#[derive(Clone, Debug)]
pub(super) struct Need {
    pub pools: Vec<(Mask, u64)>,
    pub amount: u64,
}

impl Need {
    pub fn per_zone(amounts: impl IntoIterator<Item = u64>, amount: u64) -> Self {
        let pools = amounts.into_iter().enumerate().filter(|(_, size)| *size > 0);
        Self { pools: pools.map(|(zone, size)| (Mask::only(zone), size)).collect(), amount }
    }

    pub fn to_touch(zones: Mask) -> Self {
        Self { pools: vec![(zones, 1)], amount: 1 }
    }

    pub fn supply(&self, mask: Mask) -> u64 {
        self.pools.iter().filter(|(zones, _)| zones.touches(mask)).fold(0, |sum, (_, size)| sum.saturating_add(*size))
    }

    pub fn is_met_by(&self, mask: Mask) -> bool {
        self.supply(mask) >= self.amount
    }

    pub fn counts_on(&self, zone: Mask) -> bool {
        self.amount > 0 && self.supply(zone) > 0
    }

    /// Never false if some completion of the draft meets the need, and exact once it is complete.
    fn may_be_met_by(&self, draft: Draft) -> bool {
        let mut gains = [0u64; Mask::MAX_ZONES];
        for (zones, size) in self.pools.iter().filter(|(zones, _)| !zones.touches(draft.kept)) {
            (*zones & draft.undecided).iter().for_each(|zone| gains[zone] = gains[zone].saturating_add(*size));
        }
        let gains = &mut gains[..draft.undecided.highest().map_or(0, |zone| zone + 1)];
        gains.sort_unstable();
        let best =
            gains.iter().rev().take(draft.missing).fold(self.supply(draft.kept), |sum, gain| sum.saturating_add(*gain));
        best >= self.amount
    }
}

/// A mask in the making: `missing` of the `undecided` zones are still to join it.
#[derive(Clone, Copy)]
pub(super) struct Draft {
    pub kept: Mask,
    pub undecided: Mask,
    missing: usize,
}

/// Picks among masks of one size: the closest zones if it has distances, then the lowest mask.
#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub distances: Option<&'a [Vec<u32>]>,
    pub budget: &'a Budget,
}

impl Search<'_> {
    pub fn without_distances(self) -> Self {
        Self { distances: None, ..self }
    }

    /// Lower is better. Among masks of one size, the sum of distances orders them as the kubelet's mean does.
    pub fn rank(self, mask: Mask) -> (u64, Mask) {
        (mask.iter().flat_map(|from| mask.iter().map(move |to| self.distance(from, to))).sum(), mask)
    }

    /// The best mask of `size` zones out of `within` that meets every need, and passes `is_viable` as in [`Self::best`].
    pub fn meeting(
        self,
        needs: &[&Need],
        within: Mask,
        size: usize,
        is_viable: impl Fn(Draft) -> bool,
    ) -> Result<Option<Mask>, OverBudget> {
        let steps = needs.iter().map(|need| need.pools.len()).sum();
        self.best(within, size, &|draft| {
            self.budget.spend(steps)?;
            Ok(is_viable(draft) && needs.iter().all(|need| need.may_be_met_by(draft)))
        })
    }

    /// The best among the smallest masks that meet every need.
    pub fn narrowest(self, needs: &[Need], within: Mask) -> Result<Option<Mask>, OverBudget> {
        let needs = Vec::from_iter(needs);
        (1..=within.len()).find_map(|size| self.meeting(&needs, within, size, |_| true).transpose()).transpose()
    }

    /// `is_viable` may be optimistic about a draft, but must be exact about a complete one.
    pub fn best(
        self,
        within: Mask,
        size: usize,
        is_viable: &dyn Fn(Draft) -> Result<bool, OverBudget>,
    ) -> Result<Option<Mask>, OverBudget> {
        let mut best: Option<(u64, Mask)> = None;
        // Drafts come off the stack in ascending order of mask, so a later one wins only by being closer.
        let mut drafts = vec![Draft { kept: Mask::EMPTY, undecided: within, missing: size }];
        while let Some(mut draft) = drafts.pop() {
            if draft.missing == 0 {
                draft.undecided = Mask::EMPTY;
            }
            if draft.undecided.len() < draft.missing || !self.may_beat(best, draft)? || !is_viable(draft)? {
                continue;
            }
            match draft.undecided.highest().map(Mask::only) {
                Some(zone) => {
                    let undecided = draft.undecided - zone;
                    drafts.push(Draft { kept: draft.kept | zone, undecided, missing: draft.missing - 1 });
                    drafts.push(Draft { undecided, ..draft });
                }
                None if self.distances.is_none() => return Ok(Some(draft.kept)),
                None => best = Some(self.rank(draft.kept)),
            }
        }
        Ok(best.map(|(_, mask)| mask))
    }

    /// Compares a lower bound on the draft's sum of distances with the best sum so far.
    fn may_beat(self, best: Option<(u64, Mask)>, draft: Draft) -> Result<bool, OverBudget> {
        let Some((to_beat, _)) = best else { return Ok(true) };
        self.budget.spend((draft.kept | draft.undecided).len().pow(2) / 4)?;
        let sum_of_least = |mut sums: Vec<u64>, count: usize| {
            sums.sort_unstable();
            sums.iter().take(count).sum::<u64>()
        };
        let least_cost_of = |zone: usize| {
            let to_kept: u64 =
                draft.kept.iter().map(|kept| self.distance(zone, kept) + self.distance(kept, zone)).sum();
            let to_others = (draft.undecided - Mask::only(zone)).iter().map(|other| self.distance(zone, other));
            self.distance(zone, zone) + to_kept + sum_of_least(to_others.collect(), draft.missing - 1)
        };
        Ok(self.rank(draft.kept).0 + sum_of_least(draft.undecided.iter().map(least_cost_of).collect(), draft.missing)
            < to_beat)
    }

    fn distance(self, from: usize, to: usize) -> u64 {
        self.distances.map_or(0, |rows| rows[from][to].into())
    }
}
