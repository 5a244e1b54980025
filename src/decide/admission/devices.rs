//! The device manager. It picks IDs in no set order, so taking devices has several outcomes.
//!
//! Go files are in pkg/kubelet/cm/devicemanager/, and the same in 1.32 to 1.36 where no version is named.

use std::collections::BTreeMap;

use super::Kubelet;
use super::hints::Hints;
use super::search::{Need, OverBudget, Search};
use crate::model::cluster::PodSpec;
use crate::model::kubelet::TopologyPolicy;
use crate::model::managers::{DeviceState, DevicesAt, HeldDevices, Place};
use crate::model::rules::Rules;
use crate::model::zone::Mask;

/// Devices in one place are interchangeable, so they are only counted.
pub(super) type Counts = BTreeMap<Place, u64>;

/// The devices of one resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DeviceStock {
    /// Those whose place is known, whether free, held or unhealthy.
    pub known: Counts,
    /// Unhealthy ones that nobody holds. No reply says where they are.
    pub hidden: u64,
    pub healthy: u64,
    pub held: u64,
    pub free: Counts,
    /// What this pod's init containers hold and no later container has taken over.
    pub reusable: Counts,
    /// Whether the places were merged into one, which then only says where a device may be.
    pub is_blurred: bool,
}

/// One way in which a container may get its devices.
pub(super) struct Taken {
    pub stock: DeviceStock,
    pub zones: Mask,
    /// If not, the devices are on some of the `zones`.
    pub is_exact: bool,
}

impl DeviceStock {
    pub fn new(state: &DeviceState) -> Self {
        let counts = |count: fn(&DevicesAt) -> u64| -> Counts {
            state.places.iter().map(|at| (at.zones, count(at))).filter(|(_, count)| *count > 0).collect()
        };
        let (known, free) = (counts(|at| at.known), counts(|at| at.free));
        let (healthy, held) = (total(&counts(|at| at.healthy)), total(&known).saturating_sub(total(&free)));
        Self { known, hidden: state.unhealthy, healthy, held, free, ..Self::default() }
    }

    /// What is no longer free in `later`.
    pub fn taken_since<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = (Place, u64)> + 'a {
        let left = |place: &Place| later.free.get(place).copied().unwrap_or(0);
        self.free.iter().map(move |(place, count)| (*place, count - left(place))).filter(|(_, count)| *count > 0)
    }

    pub fn release(&mut self, held: &HeldDevices) {
        self.held = self.held.saturating_sub(held.count);
        if held.count > held.unhealthy {
            let free = self.free.entry(held.zones).or_default();
            *free = free.saturating_add(held.count - held.unhealthy);
        }
    }

    /// `deviceHasTopologyAlignment` in topology_hints.go
    pub fn has_topology(&self) -> bool {
        self.known.is_empty() || self.known.keys().any(Option::is_some)
    }

    /// Without a topology policy nothing depends on places, so their combinations need not be followed.
    pub fn blurred(&self) -> Self {
        let free = [(Some(zones_of(&self.free)), total(&self.free))].into();
        if self.free.len() > 1 { Self { free, is_blurred: true, ..self.clone() } } else { self.clone() }
    }

    pub fn available(&self) -> u64 {
        total(&self.free).saturating_add(total(&self.reusable))
    }

    pub fn need(&self, count: u64) -> Need {
        Need { pools: pools(&self.free).chain(pools(&self.reusable)).collect(), amount: count }
    }

    /// The zones that its hints may hold: from 1.36 only those with such a device, by `deviceNUMANodes` in topology_hints.go.
    pub fn reach(&self, all: Mask, rules: &Rules) -> Mask {
        if rules.is_at_least(36) { self.home().unwrap_or(all) } else { all }
    }

    fn home(&self) -> Option<Mask> {
        Some(zones_of(&self.known)).filter(|zones| !zones.is_empty())
    }

    /// `generateDeviceTopologyHints` in topology_hints.go, over the `open` zones.
    pub fn hints(&self, resource: &str, count: u64, open: Mask, search: Search) -> Result<Hints, OverBudget> {
        let mut needs = vec![self.need(count)];
        needs.extend(pools(&self.reusable).map(|(zones, _)| Need::to_touch(zones)));
        let width = self.width(count, open, search)?;
        Ok(Hints { resources: vec![resource.into()], open, needs, groups: Vec::new(), width, by_socket: None })
    }

    pub fn width(&self, count: u64, all: Mask, search: Search) -> Result<usize, OverBudget> {
        Hints::width_for(&[Need { pools: pools(&self.known).collect(), amount: count }], all, search)
    }

    /// `devicesToAllocate` in manager.go: reusable devices first, then those in the mask, then any.
    /// Empty if there are too few.
    ///
    /// With `every_way` false, one outcome stands for all: enough when nothing later asks for this resource.
    pub fn take(
        &self,
        count: u64,
        mask: Option<Mask>,
        is_lent: bool,
        every_way: bool,
        search: Search,
    ) -> Result<Vec<Taken>, OverBudget> {
        if self.healthy == 0 || count > self.available() {
            return Ok(Vec::new());
        }
        let is_aligned = |place: &Place| place.zip(mask).is_some_and(|(zones, mask)| zones.touches(mask));
        let (aligned, others): (Counts, Counts) = self.free.iter().partition(|(place, _)| is_aligned(place));
        let mut ways = vec![Taken { stock: self.clone(), zones: Mask::EMPTY, is_exact: !self.is_blurred }];
        let mut left = count;
        for (tier, is_reused) in [(&self.reusable, true), (&aligned, false), (&others, false)] {
            let wanted = left.min(total(tier));
            left -= wanted;
            let stands_for_many = !every_way && tier.len() > 1 && (1..total(tier)).contains(&wanted);
            let picks = picks(tier, wanted, every_way, search)?;
            let extended =
                ways.iter().flat_map(|way| picks.iter().map(move |pick| (way, pick))).map(|(way, pick)| Taken {
                    stock: way.stock.without(pick, is_reused, is_lent),
                    zones: way.zones | zones_of(if stands_for_many { tier } else { pick }),
                    is_exact: way.is_exact
                        && (!stands_for_many || (way.zones | reached_by_any(tier, wanted)).includes(zones_of(tier))),
                });
            ways = extended.collect();
        }
        Ok(ways)
    }

    fn without(&self, pick: &Counts, is_reused: bool, is_lent: bool) -> Self {
        let mut stock = self.clone();
        for (place, count) in pick {
            let source = if is_reused { &mut stock.reusable } else { &mut stock.free };
            *source.entry(*place).or_default() -= count;
            source.retain(|_, left| *left > 0);
            if is_lent {
                *stock.reusable.entry(*place).or_default() += count;
            }
            if !is_reused {
                stock.held = stock.held.saturating_add(*count);
            }
        }
        stock
    }
}

/// What [`DeviceStock::reach`] may be instead, for want of the kubelet's version or of unhealthy devices' zones.
///
/// It matters only to `best-effort` and to a limit of 0, since a preferred mask has no zone to spare.
pub(super) fn other_reach(kubelet: &Kubelet, pod: &PodSpec) -> BTreeMap<String, Mask> {
    let (all, rules) = (kubelet.all(), kubelet.rules());
    let other = |name: &String| {
        let devices = kubelet.stock().devices.get(name)?;
        let other = if rules.version.is_none() { devices.home() } else { (devices.hidden > 0).then_some(all) };
        Some((name.clone(), other.filter(|other| *other != devices.reach(all, rules))?))
    };
    let requests = pod.all_containers().flat_map(|container| &container.resources.requests);
    let matters = requests.filter(|(_, count)| count.is_zero() || kubelet.setup.policy == TopologyPolicy::BestEffort);
    matters.filter_map(|(name, _)| other(name)).collect()
}

/// The ways to pick `wanted` of these devices, or just one way.
fn picks(from: &Counts, wanted: u64, every_way: bool, search: Search) -> Result<Vec<Counts>, OverBudget> {
    /// What following one more outcome costs, in the budget's steps.
    const STEPS_PER_WAY: usize = 200;
    let mut picks = vec![Counts::new()];
    let mut elsewhere = total(from);
    for (place, here) in from {
        elsewhere = elsewhere.saturating_sub(*here);
        let mut longer = Vec::new();
        for pick in picks {
            let missing = wanted - total(&pick);
            let most = missing.min(*here);
            for count in if every_way { missing.saturating_sub(elsewhere) } else { most }..=most {
                search.budget.spend(if every_way { STEPS_PER_WAY } else { 0 })?;
                longer.push(pick.clone().into_iter().chain((count > 0).then_some((*place, count))).collect());
            }
        }
        picks = longer;
    }
    Ok(picks)
}

/// The zones that every pick of `wanted` of these devices has one in.
fn reached_by_any(devices: &Counts, wanted: u64) -> Mask {
    let elsewhere = |zone: &usize| {
        let others = devices.iter().filter(|(place, _)| !place.is_some_and(|zones| zones.has(*zone)));
        others.fold(0, |sum, (_, count)| count.saturating_add(sum))
    };
    zones_of(devices).iter().filter(|zone| elsewhere(zone) < wanted).collect()
}

fn pools(counts: &Counts) -> impl Iterator<Item = (Mask, u64)> {
    counts.iter().filter_map(|(place, count)| Some(((*place)?, *count)))
}

fn total(counts: &Counts) -> u64 {
    counts.values().fold(0, |sum, count| sum.saturating_add(*count))
}

pub(super) fn zones_of(counts: &Counts) -> Mask {
    pools(counts).map(|(zones, _)| zones).collect()
}
