//! The static CPU manager.

use std::sync::Arc;

use super::hints::Hints;
use super::search::{Need, OverBudget, Search};
use crate::base::units::{CPU, CpuSet};
use crate::model::zone::Mask;

/// The machine's CPUs. Each list is in order of ID.
#[derive(Clone, Debug, Default)]
pub(super) struct CpuLayout {
    pub zones: Vec<CpuSet>,
    pub sockets: Arc<[CpuSet]>,
    pub cores: Arc<[CpuSet]>,
    /// Under `full-pcpus-only`, the CPUs of every core that has a reserved one.
    pub whole_cores_outside: Option<CpuSet>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CpuStock {
    pub free: CpuSet,
    /// What this pod's init containers hold and no later container has taken over.
    pub reusable: CpuSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CpuFailure {
    PartOfCore,
    TooFewWholeCores { cpus: usize },
    TooFew,
}

impl CpuStock {
    pub fn pool(&self) -> CpuSet {
        &self.free | &self.reusable
    }

    pub fn take(&mut self, cpus: &CpuSet, is_lent: bool) {
        self.free = &self.free - cpus;
        self.reusable = if is_lent { &self.reusable | cpus } else { &self.reusable - cpus };
    }
}

impl CpuLayout {
    pub fn len(&self) -> usize {
        self.zones.iter().map(CpuSet::len).sum()
    }

    /// The kubelet divides, so on a machine with unequal cores this is too low for the larger ones.
    pub fn threads_per_core(&self) -> usize {
        (self.len() / self.cores.len().max(1)).max(1)
    }

    pub fn zones_of(&self, cpus: &CpuSet) -> Mask {
        (0..self.zones.len()).filter(|zone| !self.zones[*zone].is_disjoint(cpus)).collect()
    }

    pub fn hints(&self, stock: &CpuStock, count: u64, search: Search) -> Result<Hints, OverBudget> {
        let open: Mask = (0..self.zones.len()).filter(|zone| !self.zones[*zone].is_empty()).collect();
        let pool = stock.pool();
        let mut needs = vec![Need::per_zone(self.zones.iter().map(|zone| common(zone, &pool) as u64), count)];
        needs.extend(self.zones_of(&stock.reusable).iter().map(|zone| Need::to_touch(Mask::only(zone))));
        let total = Need::per_zone(self.zones.iter().map(|zone| zone.len() as u64), count);
        let width = Hints::width_for(&[total], open, search)?;
        Ok(Hints { resources: vec![CPU.into()], open, needs, groups: Vec::new(), width })
    }

    pub fn check(&self, stock: &CpuStock, count: u64) -> Result<(), CpuFailure> {
        let count = usize::try_from(count).unwrap_or(usize::MAX);
        if let Some(reserved_cores) = &self.whole_cores_outside {
            let cpus = (&stock.free - reserved_cores).len();
            if !count.is_multiple_of(self.threads_per_core()) {
                return Err(CpuFailure::PartOfCore);
            } else if count > cpus {
                return Err(CpuFailure::TooFewWholeCores { cpus });
            }
        }
        if count > stock.free.len() + stock.reusable.len() { Err(CpuFailure::TooFew) } else { Ok(()) }
    }

    /// Whether the mask is one zone, and `pick` is sure to take all from it.
    pub fn keeps_to_one_zone(&self, stock: &CpuStock, count: u64, mask: Mask) -> bool {
        let in_pool = |zone: usize| common(&self.zones[zone], &stock.free) + common(&self.zones[zone], &stock.reusable);
        mask.len() == 1 && mask.iter().all(|zone| in_pool(zone) as u64 >= count)
    }

    /// As many CPUs as possible inside the mask, and the rest from anywhere. The request must have passed `check`.
    pub fn pick(&self, stock: &CpuStock, count: u64, mask: Option<Mask>) -> CpuSet {
        let (pool, count) = (stock.pool(), count as usize);
        let aligned: CpuSet = mask.unwrap_or_default().iter().flat_map(|zone| self.zones[zone].iter()).collect();
        let aligned = &aligned & &pool;
        let inside = self.pack(aligned.clone(), count.min(aligned.len()));
        &inside | &self.pack(&pool - &inside, count.saturating_sub(inside.len()))
    }

    /// Whole zones and sockets, the larger of the two first, then whole cores, then single CPUs.
    fn pack(&self, pool: CpuSet, count: usize) -> CpuSet {
        let zones = Level { units: &self.zones, whole: None };
        let sockets = Level { units: &self.sockets, whole: Some(self.len() / self.sockets.len().max(1)) };
        let cores = Level { units: &self.cores, whole: Some(self.threads_per_core()) };
        let zones_with_cpus = self.zones.iter().filter(|zone| !zone.is_empty()).count();
        let levels =
            if self.sockets.len() >= zones_with_cpus { [zones, sockets, cores] } else { [sockets, zones, cores] };

        let mut taken = CpuSet::default();
        for (depth, level) in levels.iter().enumerate() {
            if taken.len() >= count {
                return taken;
            }
            let pool = &pool - &taken;
            for unit in fullest_first(&levels[..=depth], &pool) {
                if common(unit, &pool) == level.whole.unwrap_or(unit.len()) && taken.len() + unit.len() <= count {
                    taken.extend(unit.iter());
                }
            }
        }
        let pool = &pool - &taken;
        for cpu in fullest_first(&levels, &pool).into_iter().flat_map(CpuSet::iter).filter(|cpu| pool.contains(*cpu)) {
            if taken.len() < count {
                taken.extend([cpu]);
            }
        }
        taken
    }
}

struct Level<'a> {
    units: &'a [CpuSet],
    /// The kubelet calls a socket or core free when the pool has the machine's average number of its CPUs.
    whole: Option<usize>,
}

/// The last level's units, ordered level by level: fewest CPUs in the pool first, then lowest ID.
fn fullest_first<'a>(levels: &[Level<'a>], pool: &CpuSet) -> Vec<&'a CpuSet> {
    let mut ordered: Option<Vec<&CpuSet>> = None;
    for level in levels {
        let mut units: Vec<_> = level.units.iter().filter(|unit| common(unit, pool) > 0).collect();
        let position = |unit: &CpuSet| {
            let is_parent = |parent: &&CpuSet| unit.iter().any(|cpu| pool.contains(cpu) && parent.contains(cpu));
            ordered.as_ref().map(|parents| parents.iter().position(is_parent))
        };
        units.sort_by_cached_key(|unit| (position(unit), common(unit, pool)));
        ordered = Some(units);
    }
    ordered.unwrap_or_default()
}

fn common(unit: &CpuSet, pool: &CpuSet) -> usize {
    unit.iter().filter(|cpu| pool.contains(*cpu)).count()
}
