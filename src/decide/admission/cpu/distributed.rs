//! `distribute-cpus-across-numa`: equal shares from as few zones as can give them.
//!
//! Follows `takeByTopologyNUMADistributed` in `pkg/kubelet/cm/cpumanager/cpu_assignment.go`, 1.32 to 1.36.

use super::CpuLayout;
use crate::base::units::CpuSet;
use crate::decide::admission::{Budget, Unknown};

type Zones = Vec<usize>;

/// One request. Zones go by their position in the kubelet's order.
struct Dealer<'a> {
    free: Vec<usize>,
    count: usize,
    /// CPUs go in groups of this many.
    group: usize,
    budget: &'a Budget,
}

/// The best set of zones so far, as the kubelet remembers it.
#[derive(Default)]
struct Best {
    imbalance: Option<u64>,
    zones: Vec<usize>,
}

impl CpuLayout {
    /// `None` where the kubelet ends with an "accounting error": see [`Best::visit`].
    pub(super) fn distribute(&self, pool: &CpuSet, count: usize, budget: &Budget) -> Result<Option<CpuSet>, Unknown> {
        let group = if self.whole_cores_outside.is_some() { self.threads_per_core() } else { 1 };
        if !count.is_multiple_of(group) {
            return Ok(Some(self.pack(pool, count)));
        }
        let zones = self.zones_in_order(pool);
        let dealer = Dealer { free: zones.iter().map(|zone| zone.count_in(pool)).collect(), count, group, budget };
        let groups_per_zone = self.len().div_ceil(group).div_ceil(self.zones_with_cpus().len().max(1)).max(1);
        for width in (count / group).div_ceil(groups_per_zone)..=(count / group).min(zones.len()) {
            if let Some((sharers, extras)) = dealer.most_even(width)? {
                let mut left = pool.clone();
                for (zone, cpus) in dealer.portions(&sharers, &extras)? {
                    let here = zones[zone] & &left;
                    if here.len() < cpus {
                        return Ok(None);
                    }
                    left = &left - &self.pack(&here, cpus);
                }
                return Ok(Some(pool - &left));
            }
        }
        Ok(Some(self.pack(pool, count)))
    }
}

impl Dealer<'_> {
    fn share(&self, width: usize) -> usize {
        self.count / width / self.group * self.group
    }

    /// The `width` zones that each give a share, and those of them that give the remainder.
    fn most_even(&self, width: usize) -> Result<Option<(Zones, Zones)>, Unknown> {
        let (mut best, mut best_extras) = (Best::default(), Vec::new());
        let share = self.share(width);
        for sharers in combinations(&Vec::from_iter(0..self.free.len()), width) {
            self.budget.spend(width)?;
            best.visit(&sharers);
            if best.imbalance == Some(0) {
                break;
            }
            let groups: usize = sharers.iter().map(|zone| self.free[*zone] / self.group).sum();
            if groups * self.group >= self.count && sharers.iter().all(|zone| self.free[*zone] >= share) {
                let extras = self.best_extras(&sharers)?;
                if extras.imbalance.is_some_and(|imbalance| best.offer(&sharers, imbalance)) {
                    best_extras = extras.zones;
                }
            }
        }
        Ok(best.imbalance.map(|_| (best.zones, best_extras)))
    }

    fn best_extras(&self, sharers: &[usize]) -> Result<Best, Unknown> {
        let (left, remainder) = self.after_shares(sharers);
        if remainder == 0 {
            return Ok(Best { imbalance: Some(imbalance(&left)), zones: Vec::new() });
        }
        let able: Vec<_> = sharers.iter().copied().filter(|zone| left[*zone] >= self.group).collect();
        let mut best = Best::default();
        for size in (1..=able.len()).rev() {
            for extras in combinations(&able, size) {
                self.budget.spend(left.len())?;
                best.visit(&extras);
                if extras.iter().map(|zone| left[*zone]).sum::<usize>() >= remainder {
                    let mut left = left.clone();
                    self.deal(remainder, &extras, &mut left)?;
                    best.offer(&extras, imbalance(&left));
                }
            }
        }
        Ok(best)
    }

    /// Each zone to pick from in turn, and how many CPUs.
    fn portions(&self, sharers: &[usize], extras: &[usize]) -> Result<Vec<(usize, usize)>, Unknown> {
        let (mut left, remainder) = self.after_shares(sharers);
        let shares = sharers.iter().map(|zone| (*zone, self.share(sharers.len())));
        Ok(shares.chain(self.deal(remainder, extras, &mut left)?.into_iter().map(|zone| (zone, self.group))).collect())
    }

    /// What each zone has left, and the remainder.
    fn after_shares(&self, sharers: &[usize]) -> (Vec<usize>, usize) {
        let (share, mut left) = (self.share(sharers.len()), self.free.clone());
        for zone in sharers {
            left[*zone] = left[*zone].checked_sub(share).unwrap_or(left[*zone]);
        }
        (left, self.count - share * sharers.len())
    }

    /// Takes one group from each zone in turn, and lists the givers. The kubelet never sees that they have run out.
    fn deal(&self, remainder: usize, zones: &[usize], left: &mut [usize]) -> Result<Vec<usize>, Unknown> {
        let groups = remainder / self.group;
        if zones.iter().map(|zone| left[*zone] / self.group).sum::<usize>() < groups {
            return Err(Unknown::Hang);
        }
        let gives = |zone: &usize| left[*zone].checked_sub(self.group).map(|rest| left[*zone] = rest).is_some();
        Ok(zones.iter().copied().cycle().filter(gives).take(groups).collect())
    }
}

impl Best {
    /// The kubelet keeps its best set without copying it, in an array that `iterateCombinations` goes on to reuse.
    ///
    /// Go's `append` last moves the set when its length passes a power of two. So a later set that is the same up to
    /// there overwrites it, whatever its own score. Only sets of 1, 2, 3, 5, 9, ... zones are safe.
    fn visit(&mut self, zones: &[usize]) {
        let moved_at = zones.len().next_power_of_two() / 2 + 1;
        if self.zones.len() == zones.len() && self.zones[..moved_at] == zones[..moved_at] {
            self.zones = zones.to_vec();
        }
    }

    fn offer(&mut self, zones: &[usize], imbalance: u64) -> bool {
        let is_better = self.imbalance.is_none_or(|best| imbalance < best);
        if is_better {
            *self = Self { imbalance: Some(imbalance), zones: zones.to_vec() };
        }
        is_better
    }
}

/// The standard deviation in thousandths, about a mean that is rounded to thousandths too.
fn imbalance(left: &[usize]) -> u64 {
    let zones = left.len() as f64;
    let mean = (left.iter().sum::<usize>() as f64 / zones * 1000.0).round() / 1000.0;
    let squares: f64 = left.iter().map(|cpus| (*cpus as f64 - mean).powi(2)).sum();
    ((squares / zones).sqrt() * 1000.0).round() as u64
}

/// Every choice of `size` of the items, in lexicographic order.
fn combinations(items: &[usize], size: usize) -> impl Iterator<Item = Vec<usize>> {
    let spare = items.len() - size;
    let next = move |positions: &Vec<usize>| {
        let moving = (0..size).rfind(|index| positions[*index] < spare + index)?;
        Some(positions[..moving].iter().copied().chain(positions[moving] + 1..).take(size).collect())
    };
    std::iter::successors(Some(Vec::from_iter(0..size)), next)
        .map(|positions| positions.into_iter().map(|position| items[position]).collect())
}
