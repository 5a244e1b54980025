//! The static CPU manager. Functions named here are in pkg/kubelet/cm/cpumanager/policy_static.go, 1.32 to 1.36.

mod distributed;
mod packed;

use std::sync::Arc;

use super::Unknown;
use super::hints::{Hints, SocketSpan};
use super::search::{Budget, Need, OverBudget, Search};
use crate::base::units::{CPU, CpuSet};
use crate::model::zone::Mask;

/// The machine's CPUs. Each list is in order of ID.
#[derive(Clone, Debug, Default)]
pub(super) struct CpuLayout {
    pub zones: Vec<CpuSet>,
    pub sockets: Arc<[CpuSet]>,
    pub cores: Arc<[CpuSet]>,
    pub caches: Arc<[CpuSet]>,
    pub picker: Picker,
    pub aligns_by_socket: bool,
    /// Under `full-pcpus-only`, the CPUs of every core that has a reserved one.
    pub whole_cores_outside: Option<CpuSet>,
}

/// The kubelet does not start with the options for two of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Picker {
    #[default]
    Packed,
    AcrossCores,
    AcrossNuma,
    /// `splits_cores`: a cache may give part of a core, to make up an odd number.
    ByCache {
        splits_cores: bool,
    },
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
    TooFewWholeCores {
        cpus: usize,
    },
    TooFew,
    /// `distribute-cpus-across-numa` settles on a zone that cannot give its share.
    Miscounted,
}

impl CpuStock {
    pub fn pool(&self) -> CpuSet {
        &self.free | &self.reusable
    }

    /// `updateCPUsToReuse`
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

    fn zones_with_cpus(&self) -> Mask {
        (0..self.zones.len()).filter(|zone| !self.zones[*zone].is_empty()).collect()
    }

    /// `generateCPUTopologyHints`
    pub fn hints(&self, stock: &CpuStock, count: u64, search: Search) -> Result<Hints, OverBudget> {
        let (open, pool) = (self.zones_with_cpus(), stock.pool());
        let mut needs = vec![Need::per_zone(self.zones.iter().map(|zone| zone.count_in(&pool) as u64), count)];
        needs.extend(self.zones_of(&stock.reusable).iter().map(|zone| Need::to_touch(Mask::only(zone))));
        let total = Need::per_zone(self.zones.iter().map(|zone| zone.len() as u64), count);
        let width = Hints::width_for(&[total], open, search)?;
        Ok(Hints {
            resources: vec![CPU.into()],
            open,
            needs,
            groups: Vec::new(),
            width,
            by_socket: self.socket_span(width),
        })
    }

    /// `isHintSocketAligned`
    fn socket_span(&self, width: usize) -> Option<SocketSpan> {
        let zones_per_socket = self.zones_with_cpus().len().checked_div(self.sockets.len())?;
        (self.aligns_by_socket && zones_per_socket > 0).then(|| SocketSpan {
            sockets: self.sockets.iter().map(|socket| self.zones_of(socket)).collect(),
            count: width.div_ceil(zones_per_socket),
        })
    }

    /// `Allocate`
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
        let in_pool = |zone: usize| self.zones[zone].count_in(&stock.free) + self.zones[zone].count_in(&stock.reusable);
        !self.aligns_by_socket && mask.len() == 1 && mask.iter().all(|zone| in_pool(zone) as u64 >= count)
    }

    /// `allocateCPUs`: as many as possible inside the mask, and the rest from anywhere.
    ///
    /// The request must have passed `check`. `None` is a [`CpuFailure::Miscounted`].
    pub fn pick(
        &self,
        stock: &CpuStock,
        count: u64,
        mask: Option<Mask>,
        budget: &Budget,
    ) -> Result<Option<CpuSet>, Unknown> {
        let (pool, count) = (stock.pool(), count as usize);
        let aligned = &self.aligned_with(mask.unwrap_or_default()) & &pool;
        let Some(inside) = self.take(&aligned, count.min(aligned.len()), budget)? else { return Ok(None) };
        let outside = self.take(&(&pool - &inside), count.saturating_sub(inside.len()), budget)?;
        Ok(outside.map(|outside| &inside | &outside))
    }

    /// `getAlignedCPUs`
    fn aligned_with(&self, mask: Mask) -> CpuSet {
        if self.aligns_by_socket {
            self.sockets.iter().filter(|socket| self.zones_of(socket).touches(mask)).flat_map(CpuSet::iter).collect()
        } else {
            mask.iter().flat_map(|zone| self.zones[zone].iter()).collect()
        }
    }

    /// `takeByTopology`
    fn take(&self, pool: &CpuSet, count: usize, budget: &Budget) -> Result<Option<CpuSet>, Unknown> {
        match self.picker {
            _ if count == 0 => Ok(Some(CpuSet::default())),
            Picker::AcrossNuma => self.distribute(pool, count, budget),
            _ => Ok(Some(self.pack(pool, count))),
        }
    }
}
