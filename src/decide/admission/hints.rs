//! The topology manager's hints, and how it merges them into one affinity.
//!
//! Functions named here are in pkg/kubelet/cm/topologymanager/policy.go, 1.32 to 1.36.

use super::search::{Draft, Need, OverBudget, Search};
use crate::base::units::is_memory;
use crate::model::zone::Mask;

/// Every mask that can serve one resource now, described instead of listed.
#[derive(Clone, Debug)]
pub(super) struct Hints {
    /// The resources that this speaks for. The kubelet merges one copy of the list for each.
    pub resources: Vec<String>,
    /// Any subset of these zones serves if it meets all `needs`. An amount comes first, then zones to include.
    pub open: Mask,
    pub needs: Vec<Need>,
    /// Masks outside `open` that serve whole or not at all: zones that already hold pinned memory.
    pub groups: Vec<Mask>,
    /// The fewest zones that could serve on an idle node. Masks of this size are preferred.
    pub width: usize,
    pub by_socket: Option<SocketSpan>,
}

/// Under `align-by-socket`, a wider mask is preferred too if it touches exactly `count` of the `sockets`.
#[derive(Clone, Debug)]
pub(super) struct SocketSpan {
    pub sockets: Vec<Mask>,
    pub count: usize,
}

impl SocketSpan {
    fn touched_by(&self, mask: Mask) -> usize {
        self.sockets.iter().filter(|socket| socket.touches(mask)).count()
    }

    fn may_be_met_by(&self, draft: Draft) -> bool {
        (self.touched_by(draft.kept)..=self.touched_by(draft.kept | draft.undecided)).contains(&self.count)
    }
}

/// What the topology manager tells the other managers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Affinity {
    pub mask: Option<Mask>,
    pub preferred: bool,
}

impl Hints {
    /// The fewest zones that reach the `totals`, or all of them.
    pub fn width_for(totals: &[Need], zones: Mask, search: Search) -> Result<usize, OverBudget> {
        Ok(search.without_distances().narrowest(totals, zones)?.unwrap_or(zones).len())
    }

    pub fn offers(&self, mask: Mask) -> bool {
        self.groups.contains(&mask) || (self.open.includes(mask) && self.needs.iter().all(|need| need.is_met_by(mask)))
    }

    fn prefers(&self, mask: Mask) -> bool {
        let fills_sockets = |span: &SocketSpan| span.touched_by(mask) == span.count;
        self.offers(mask) && (mask.len() == self.width || self.by_socket.as_ref().is_some_and(fills_sockets))
    }

    /// Whether it could prefer a mask of this many zones.
    pub fn may_take(&self, width: usize) -> bool {
        width == self.width || (width > self.width && self.by_socket.is_some())
    }

    /// The lowest of the smallest masks that serve and include `zones`.
    pub fn narrowest_around(&self, zones: Mask, search: Search) -> Result<Option<Mask>, OverBudget> {
        let needs: Vec<_> =
            self.needs.iter().cloned().chain(zones.iter().map(|zone| Need::to_touch(Mask::only(zone)))).collect();
        let groups = self.groups.iter().copied().filter(|group| group.includes(zones));
        Ok(groups
            .chain(search.without_distances().narrowest(&needs, self.open)?)
            .min_by_key(|mask| (mask.len(), *mask)))
    }

    pub fn narrowest(&self, search: Search) -> Result<Option<Mask>, OverBudget> {
        self.narrowest_around(Mask::EMPTY, search)
    }

    pub fn is_memory(&self) -> bool {
        self.resources.iter().any(|resource| is_memory(resource))
    }
}

/// The best mask that every list prefers. Without lists that is the whole machine.
///
/// `mergePermutation` prefers only equal masks, and `compare` then the narrowest.
pub(super) fn preferred(lists: &[Hints], all: Mask, search: Search) -> Result<Option<Mask>, OverBudget> {
    let Some(least) = lists.iter().map(|list| list.width).max() else { return Ok(Some(all)) };
    let needs: Vec<_> = lists.iter().flat_map(|list| &list.needs).collect();
    let within = lists.iter().fold(all, |open, list| open & list.open);
    for width in (least..=all.len()).take_while(|width| lists.iter().all(|list| list.may_take(*width))) {
        let span = lists.iter().filter(|list| list.width != width).find_map(|list| list.by_socket.as_ref());
        let open = search.meeting(&needs, within, width, |draft| span.is_none_or(|span| span.may_be_met_by(draft)))?;
        let groups = lists.iter().flat_map(|list| list.groups.iter().copied());
        let groups = groups.filter(|group| group.len() == width && lists.iter().all(|list| list.prefers(*group)));
        if let Some(best) = groups.chain(open).min_by_key(|mask| search.rank(*mask)) {
            return Ok(Some(best));
        }
    }
    Ok(None)
}

/// What `best-effort` settles for: the best intersection of one mask from each list.
///
/// `compare` aims for the size of the most demanding list's smallest mask, then for the next smaller size, then the
/// next larger.
pub(super) fn compromise(lists: &[Hints], all: Mask, search: Search) -> Result<Mask, OverBudget> {
    let mut aim = 0;
    let mut serving = Vec::new();
    for list in lists {
        if let Some(narrowest) = list.narrowest(search)? {
            aim = aim.max(narrowest.len());
            serving.push(list);
        }
    }
    if serving.is_empty() {
        return Ok(all);
    }
    // Groups overlap neither each other nor the open zones, so all copies of a list must choose the same one.
    let groups = serving.iter().flat_map(|list| list.groups.iter().copied().map(Some));
    let mut found = Vec::new();
    for group in groups.chain([None]) {
        let free_to_choose = serving.iter().filter(|list| group.is_none_or(|group| !list.groups.contains(&group)));
        let copies: Vec<&Hints> = free_to_choose.flat_map(|list| list.resources.iter().map(|_| *list)).collect();
        if copies.iter().all(|list| list.offers(list.open)) {
            found.extend(best_intersection(&copies, group.unwrap_or(all), aim, search)?);
        }
    }
    let miss = |mask: Mask| (mask.len() > aim, mask.len().abs_diff(aim));
    Ok(found.into_iter().min_by_key(|mask| (miss(*mask), search.rank(*mask))).unwrap_or(all))
}

/// A mask is an intersection if, for every other zone, one of the lists can do without that zone.
fn best_intersection(lists: &[&Hints], within: Mask, aim: usize, search: Search) -> Result<Option<Mask>, OverBudget> {
    let common = lists.iter().fold(within, |common, list| common & list.open);
    let of_size = |size| {
        search.best(common, size, &|draft| {
            let mut masks: Vec<_> = lists.iter().map(|list| list.open).collect();
            can_shed(common - draft.kept - draft.undecided, lists, &mut masks, search)
        })
    };
    (aim.min(common.len()).max(1)..=common.len()).find_map(|size| of_size(size).transpose()).transpose()
}

/// Whether each of `zones` can be taken out of one of the lists' `masks`, with all still serving.
fn can_shed(zones: Mask, lists: &[&Hints], masks: &mut [Mask], search: Search) -> Result<bool, OverBudget> {
    let Some(zone) = zones.highest().map(Mask::only) else { return Ok(true) };
    search.budget.spend(lists.iter().flat_map(|list| &list.needs).map(|need| need.pools.len()).sum())?;
    if lists.iter().any(|list| !list.needs.iter().any(|need| need.counts_on(zone))) {
        return can_shed(zones - zone, lists, masks, search);
    }
    for (index, list) in lists.iter().enumerate() {
        let before = masks[index];
        masks[index] = before - zone;
        if list.offers(masks[index]) && can_shed(zones - zone, lists, masks, search)? {
            return Ok(true);
        }
        masks[index] = before;
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::super::search::Budget;
    use super::*;

    fn subsets(zones: usize) -> impl Iterator<Item = Mask> {
        (1..1u32 << zones).map(move |bits| (0..zones).filter(|zone| bits >> zone & 1 == 1).collect())
    }

    fn random_list(random: &mut fastrand::Rng, zones: usize, index: usize) -> Hints {
        let is_memory = index == 1;
        let all: Mask = (0..zones).collect();
        let open: Mask = all.iter().filter(|_| random.u8(..5) > 0).collect();
        let mut need = Need::per_zone((0..zones).map(|_| random.u64(..4)).collect::<Vec<_>>(), random.u64(..8));
        need.pools.push((all.iter().filter(|_| random.u8(..3) == 0).collect(), random.u64(..2)));
        let first: Mask = (all - open).iter().filter(|_| random.bool()).collect();
        let groups = [first, all - open - first].into_iter().filter(|group| is_memory && !group.is_empty()).collect();
        let resources = vec![String::new(); if is_memory { random.usize(1..3) } else { 1 }];
        let sockets = (0..zones).step_by(2).map(|zone| all & [zone, zone + 1].into_iter().collect()).collect();
        let by_socket = (index == 0 && random.bool()).then(|| SocketSpan { sockets, count: random.usize(1..3) });
        Hints { resources, open, needs: vec![need], groups, width: random.usize(1..3), by_socket }
    }

    #[test]
    fn the_search_picks_what_a_walk_over_all_combinations_picks() {
        for seed in 0..1500 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let zones = random.usize(1..=5);
            let all: Mask = (0..zones).collect();
            let distances: Vec<Vec<u32>> =
                (0..zones).map(|_| (0..zones).map(|_| random.u32(10..14)).collect()).collect();
            let search = Search { distances: random.bool().then_some(&distances), budget: &Budget::default() };
            let lists: Vec<_> = (0..random.usize(1..4)).map(|index| random_list(random, zones, index)).collect();

            let liked =
                subsets(zones).filter(|mask| lists.iter().all(|list| list.prefers(*mask) && list.width <= mask.len()));
            assert_eq!(
                preferred(&lists, all, search),
                Ok(liked.min_by_key(|mask| (mask.len(), search.rank(*mask)))),
                "seed {seed}"
            );

            let mut intersections = std::collections::BTreeSet::from([all]);
            let mut aim = 0;
            for list in lists.iter().flat_map(|list| list.resources.iter().map(move |_| list)) {
                let offered: Vec<_> = subsets(zones).filter(|mask| list.offers(*mask)).collect();
                if let Some(narrowest) = offered.iter().map(|mask| mask.len()).min() {
                    aim = aim.max(narrowest);
                    intersections =
                        intersections.iter().flat_map(|left| offered.iter().map(|right| *left & *right)).collect();
                }
            }
            let order = |mask: &Mask| (mask.len() > aim, mask.len().abs_diff(aim), search.rank(*mask));
            let walked = intersections.into_iter().filter(|mask| !mask.is_empty()).min_by_key(order).unwrap_or(all);
            assert_eq!(compromise(&lists, all, search), Ok(walked), "seed {seed}");
        }
    }
}
