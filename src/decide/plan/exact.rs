//! Tries every way to land some pods while others leave.
//!
//! Nothing is taken for granted of a kubelet: more room can cause a refusal, and one more pod can end one. But nodes do
//! not affect each other, so each one's options are found alone, and then combined.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::bounds::Gauge;
use super::effort::{Doubt, Effort};
use super::ground::{Ground, PodId, ShapeId, SiteId};
use super::packing::tally;
use super::shape::Reception;
use super::world::{Event, Events, Open};

/// How many pods of each of the search's shapes.
type Counts = Vec<usize>;

/// `Ok(None)` is a proof that there is no way. `arriving` includes the replacements of the pods that leave.
pub(super) fn search(
    ground: &Ground,
    leaving: &[(SiteId, PodId)],
    arriving: &[ShapeId],
    open: Open,
    effort: &Effort,
) -> Result<Option<Events>, Doubt> {
    effort.step()?;
    let (shapes, wanted): (Vec<_>, Counts) = tally(arriving).into_iter().unzip();
    let mut sites = BTreeMap::<SiteId, Vec<PodId>>::new();
    leaving.iter().for_each(|(site, pod)| sites.entry(*site).or_default().push(*pod));
    let sources = sites.clone();
    for (&shape, &count) in shapes.iter().zip(&wanted) {
        effort.step()?;
        let emptier = sources.iter().filter_map(|(site, pods)| {
            Some((*site, Gauge::new(ground, *site, &ground.sites[*site].kubelet, shape, pods)?.slots(pods.len())))
        });
        let untouched = ground.slots(shape);
        let untouched = untouched.iter().copied().filter(|(site, _)| !sources.contains_key(site));
        let mut room = 0_u64;
        for (site, slots) in untouched.chain(emptier).filter(|(site, _)| open(*site)) {
            sites.entry(site).or_default();
            room = room.saturating_add(slots);
        }
        if room < count as u64 {
            return Ok(None);
        }
    }
    if ground.is_short(&Vec::from_iter(sites.keys().copied()), leaving, arriving) {
        return Ok(None);
    }

    let mut search = Search { ground, shapes, wanted, effort, doubt: None };
    let mut sites = Vec::from_iter(sites);
    sites.sort_by_key(|(_, pods)| pods.is_empty());
    let mut reached = BTreeMap::from([(search.wanted.clone(), Events::new())]);
    for (done, (site, pods)) in (1..).zip(sites) {
        let options = search.options(site, &pods)?;
        let mut next = BTreeMap::new();
        for ((left, earlier), (taken, events)) in
            reached.iter().flat_map(|one| options.iter().map(move |other| (one, other)))
        {
            effort.step()?;
            if let Some(left) = left.iter().zip(taken).map(|(left, taken)| left.checked_sub(*taken)).collect() {
                next.entry(left).or_insert_with(|| [&earlier[..], events].concat());
            }
        }
        reached = next;
        if let Some(events) = reached.get(&vec![0; search.shapes.len()]).filter(|_| done >= sources.len()) {
            return Ok(Some(events.clone()));
        }
    }
    search.doubt.map_or(Ok(None), Err)
}

struct Search<'a> {
    ground: &'a Ground<'a>,
    shapes: Vec<ShapeId>,
    wanted: Counts,
    effort: &'a Effort<'a>,
    doubt: Option<Doubt>,
}

impl Search<'_> {
    /// Each set of pods that the site can take while these leave. Where it can, a way has them leave first.
    fn options(&mut self, site: SiteId, leaving: &[PodId]) -> Result<BTreeMap<Counts, Events>, Doubt> {
        let ground = self.ground;
        let start = (ground.sites[site].kubelet.clone(), leaving.to_vec(), vec![0; self.shapes.len()], Events::new());
        let (mut queue, mut seen, mut options) = (VecDeque::from([start]), BTreeSet::new(), BTreeMap::new());
        while let Some((kubelet, staying, taken, events)) = queue.pop_front() {
            let wanted = self.shapes.iter().enumerate().filter(|(at, _)| taken[*at] < self.wanted[*at]);
            let landings = wanted.map(|(at, shape)| (Event::Land(*shape), Some(at)));
            for (event, at) in Vec::from_iter(staying.iter().map(|pod| (Event::Leave(*pod), None)).chain(landings)) {
                self.effort.step()?;
                if let Event::Land(shape) = event {
                    match ground.reception(site, &kubelet, shape) {
                        Reception::Admitted(_) => {}
                        Reception::PassedOver | Reception::Refused => continue,
                        Reception::Unsure => {
                            self.doubt.get_or_insert_with(|| ground.doubt(site, &kubelet, shape));
                            continue;
                        }
                    }
                }
                let Some(kubelet) = event.on(ground, &kubelet) else {
                    self.doubt.get_or_insert(Doubt::RanOut);
                    continue;
                };
                let (mut staying, mut taken) = (staying.clone(), taken.clone());
                staying.retain(|pod| event != Event::Leave(*pod));
                at.into_iter().for_each(|at| taken[at] += 1);
                if seen.insert((kubelet.leftovers(), staying.clone(), taken.clone())) {
                    queue.push_back((kubelet, staying, taken, [&events[..], &[(site, event)]].concat()));
                }
            }
            if staying.is_empty() {
                options.entry(taken).or_insert(events);
            }
        }
        Ok(options)
    }
}
