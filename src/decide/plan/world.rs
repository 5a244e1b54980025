//! The cluster after some pods have left and others have landed.

use std::collections::BTreeMap;

use super::ground::{Ground, PodId, ShapeId, SiteId};
use super::shape::{Appeal, Reception};
use crate::decide::admission::{Budget, Kubelet};

/// Whether a search may land pods on a site.
pub(super) type Open<'a> = &'a dyn Fn(SiteId) -> bool;

/// Only the order of one site's events matters, and that a pod leaves before its replacement lands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Event {
    Leave(PodId),
    Land(ShapeId),
}

pub(super) type Events = Vec<(SiteId, Event)>;

#[derive(Clone)]
pub(super) struct World<'a> {
    pub ground: &'a Ground<'a>,
    pub changed: BTreeMap<SiteId, Kubelet>,
    pub events: Events,
}

impl Event {
    /// `None` unless it is sure to go well. A pod that lands has also started.
    pub fn on(self, ground: &Ground, kubelet: &Kubelet) -> Option<Kubelet> {
        let mut kubelet = self.begun_on(ground, kubelet)?;
        kubelet.start(NEWCOMER);
        Some(kubelet)
    }

    /// Its init containers still hold their memory.
    pub fn begun_on(self, ground: &Ground, kubelet: &Kubelet) -> Option<Kubelet> {
        let mut kubelet = kubelet.clone();
        let went_well = match self {
            Self::Leave(pod) => kubelet.remove_pod(&ground.whole_pod(pod)).is_ok(),
            Self::Land(shape) => kubelet.place(NEWCOMER, &ground.shapes[shape].pod, &Budget::default()).is_admitted(),
        };
        went_well.then_some(kubelet)
    }
}

/// No pod that has landed leaves again, so one UID does for all.
const NEWCOMER: &str = "newcomer";

impl<'a> World<'a> {
    pub fn new(ground: &'a Ground<'a>) -> Self {
        Self { ground, changed: BTreeMap::new(), events: Vec::new() }
    }

    pub fn after(mut self, events: impl IntoIterator<Item = (SiteId, Event)>) -> Option<Self> {
        events.into_iter().all(|(site, event)| self.happen(site, event)).then_some(self)
    }

    pub fn kubelet(&self, site: SiteId) -> &Kubelet {
        self.changed.get(&site).unwrap_or(&self.ground.sites[site].kubelet)
    }

    pub fn reception(&self, site: SiteId, shape: ShapeId) -> Reception {
        self.ground.reception(site, self.kubelet(site), shape)
    }

    /// Changes nothing unless it is sure to go well.
    pub fn happen(&mut self, site: SiteId, event: Event) -> bool {
        if matches!(event, Event::Land(shape) if !self.reception(site, shape).is_admitted()) {
            return false;
        }
        let Some(kubelet) = event.on(self.ground, self.kubelet(site)) else { return false };
        self.changed.insert(site, kubelet);
        self.events.push((site, event));
        true
    }

    /// Of the sites that do not pass the shape over: all, or as many as have `enough` that admit it.
    pub fn receptions(&self, shape: ShapeId, enough: usize) -> Vec<(SiteId, Reception)> {
        let untouched = self.ground.scan(shape, enough.saturating_add(self.changed.len()));
        let untouched = untouched.iter().copied().filter(|(site, _)| !self.changed.contains_key(site));
        let touched = self.changed.keys().map(|site| (*site, self.reception(*site, shape)));
        untouched.chain(touched.filter(|(_, reception)| *reception != Reception::PassedOver)).collect()
    }

    pub fn takers(&self, shape: ShapeId, open: Open, enough: usize) -> Vec<(SiteId, Appeal)> {
        let taker = |(site, reception)| match reception {
            Reception::Admitted(appeal) if open(site) => Some((site, appeal)),
            _ => None,
        };
        self.receptions(shape, enough).into_iter().filter_map(taker).collect()
    }
}
