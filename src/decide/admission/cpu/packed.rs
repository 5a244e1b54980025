//! Picking CPUs so that they lie close together.
//!
//! Follows `takeByTopologyNUMAPacked` in `pkg/kubelet/cm/cpumanager/cpu_assignment.go`, 1.32 to 1.36.

use super::{CpuLayout, Picker};
use crate::base::units::CpuSet;

#[derive(Clone, Copy)]
struct Level<'a> {
    units: &'a [CpuSet],
    /// The kubelet calls a socket or core free when the pool has the machine's average number of its CPUs.
    whole: Option<usize>,
}

struct Picking {
    pool: CpuSet,
    taken: CpuSet,
    missing: usize,
}

impl CpuLayout {
    /// Whole zones and sockets, the larger of the two first, then whole cores, then single CPUs.
    pub(super) fn pack(&self, pool: &CpuSet, count: usize) -> CpuSet {
        let [outer, inner] = self.zones_and_sockets();
        let to_cores = [outer, inner, Level { units: &self.cores, whole: Some(self.threads_per_core()) }];
        let mut picking = Picking { pool: pool.clone(), taken: CpuSet::default(), missing: count };
        picking.take_whole(&[outer]);
        picking.take_whole(&[outer, inner]);
        if let Picker::ByCache { splits_cores } = self.picker {
            self.take_by_cache(&mut picking, splits_cores);
        }
        if self.picker == Picker::AcrossCores {
            // `sortAvailableCPUsSpread`. Ascending numbers spread only where second threads are numbered last.
            picking.take_singly(&self.down_to(&self.sockets));
        } else {
            picking.take_whole(&to_cores);
            picking.take_singly(&to_cores);
        }
        picking.taken
    }

    /// The zones that have CPUs in the pool, in the order in which the kubelet tries them.
    pub(super) fn zones_in_order(&self, pool: &CpuSet) -> Vec<&CpuSet> {
        fullest_first(&self.down_to(&self.zones), pool)
    }

    /// `takeUncoreCache`: whole L3 caches, then the rest from the first one whose lowest cores make it up exactly.
    fn take_by_cache(&self, picking: &mut Picking, splits_cores: bool) {
        let mut levels = self.down_to(&self.zones);
        levels.push(Level { units: &self.caches, whole: None });
        let caches = fullest_first(&levels, &picking.pool);
        if picking.missing >= self.len() / self.caches.len().max(1) {
            picking.take_whole(&levels);
        }
        let (missing, threads) = (picking.missing, self.threads_per_core());
        let cores = if splits_cores { missing.div_ceil(threads) } else { missing / threads };
        let offer = |cache: &CpuSet| {
            let free = cache & &picking.pool;
            let lowest = self.cores.iter().filter(|core| !core.is_disjoint(&free)).take(cores);
            let cpus = &lowest.flat_map(CpuSet::iter).collect() & &picking.pool;
            let drops_one = splits_cores && threads > 1 && missing % 2 == 1 && cpus.len() == missing + 1;
            (cpus.len() == missing || drops_one).then(|| cpus.iter().take(missing).collect())
        };
        if let Some(cpus) = caches.into_iter().find_map(offer) {
            picking.take(&cpus);
        }
    }

    /// `newCPUAccumulator`: the larger kind of unit comes first.
    fn zones_and_sockets(&self) -> [Level<'_>; 2] {
        let zones = Level { units: &self.zones, whole: None };
        let sockets = Level { units: &self.sockets, whole: Some(self.len() / self.sockets.len().max(1)) };
        if self.sockets.len() >= self.zones_with_cpus().len() { [zones, sockets] } else { [sockets, zones] }
    }

    /// The levels from the outermost to that of `units`, which are the zones or the sockets.
    fn down_to(&self, units: &[CpuSet]) -> Vec<Level<'_>> {
        let [outer, inner] = self.zones_and_sockets();
        if outer.units == units { vec![outer] } else { vec![outer, inner] }
    }
}

impl Picking {
    fn take(&mut self, cpus: &CpuSet) {
        self.pool = &self.pool - cpus;
        self.taken.extend(cpus.iter());
        self.missing = self.missing.saturating_sub(cpus.len());
    }

    /// Every unit of the last level that is all in the pool, and no larger than what is missing by then.
    fn take_whole(&mut self, levels: &[Level]) {
        let Some(last) = levels.last().filter(|_| self.missing > 0) else { return };
        for unit in fullest_first(levels, &self.pool) {
            if unit.len() <= self.missing && unit.count_in(&self.pool) == last.whole.unwrap_or(unit.len()) {
                self.take(unit);
            }
        }
    }

    fn take_singly(&mut self, levels: &[Level]) {
        if self.missing > 0 {
            let in_order = fullest_first(levels, &self.pool).into_iter().flat_map(CpuSet::iter);
            self.take(&in_order.filter(|cpu| self.pool.contains(*cpu)).take(self.missing).collect());
        }
    }
}

/// The last level's units, ordered level by level: fewest CPUs in the pool first, then lowest ID.
fn fullest_first<'a>(levels: &[Level<'a>], pool: &CpuSet) -> Vec<&'a CpuSet> {
    let mut ordered: Option<Vec<&CpuSet>> = None;
    for level in levels {
        let mut units: Vec<_> = level.units.iter().filter(|unit| unit.count_in(pool) > 0).collect();
        let position = |unit: &CpuSet| {
            let in_pool = unit & pool;
            ordered.as_ref().map(|parents| parents.iter().position(|parent| !parent.is_disjoint(&in_pool)))
        };
        units.sort_by_cached_key(|unit| (position(unit), unit.count_in(pool)));
        ordered = Some(units);
    }
    ordered.unwrap_or_default()
}
