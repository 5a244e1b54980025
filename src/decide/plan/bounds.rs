//! Arithmetic that rules plans out. It may promise too much room, and never too little.

use std::cmp::Reverse;
use std::rc::Rc;

use super::ground::{Ground, PodId, ShapeId, SiteId};
use crate::base::units::ResourceList;
use crate::decide::admission::{self, Kubelet, Need};

/// How one shape measures up to one site, and what each of some pods there would add by leaving.
pub(super) struct Gauge {
    pub of_node: Vec<Measure>,
    /// A pod needs one zone's measures met. Empty if it is not tied to a zone.
    pub of_zones: Vec<Vec<Measure>>,
}

pub(super) struct Measure {
    pub asked: u64,
    pub free: u64,
    /// By the pod's position among those that the gauge was given.
    pub relief: Vec<u64>,
}

impl Measure {
    /// How many could fit once the best few of the pods have left.
    fn slots(&self, leaving: usize) -> u64 {
        let mut relief = self.relief.clone();
        relief.sort_unstable_by_key(|amount| Reverse(*amount));
        relief.into_iter().take(leaving).fold(self.free, u64::saturating_add) / self.asked
    }
}

impl Gauge {
    /// `None` if the site does not suit the shape at all.
    pub fn new(ground: &Ground, site: SiteId, kubelet: &Kubelet, shape: ShapeId, pods: &[PodId]) -> Option<Self> {
        let shape = &ground.shapes[shape];
        kubelet.suits(&shape.pod).then_some(())?;
        let resized = |pod: &PodId| ground.pod(*pod).sizes.is_some().then(|| charge_of(ground, kubelet, *pod));
        let resized = Vec::from_iter(pods.iter().map(resized));
        let charges =
            || pods.iter().zip(&resized).map(|(pod, own)| own.as_ref().unwrap_or(&ground.shape_of(*pod).charge));
        let of_node = shape.charge.iter().map(|(resource, asked)| Measure {
            asked: asked.millis(),
            free: kubelet.spare(resource).millis(),
            relief: charges().map(|charge| charge.get(resource).map_or(0, |amount| amount.millis())).collect(),
        });
        let reliefs = Vec::from_iter(pods.iter().map(|pod| kubelet.relief(&ground.pod(*pod).uid)));
        let measure = |need: Need| Measure {
            relief: reliefs.iter().map(|relief| relief(&need)).collect(),
            asked: need.asked,
            free: need.free,
        };
        let needs = if ground.sites[site].unknown.is_none() { kubelet.needs(&shape.pod) } else { Vec::new() };
        let of_zones = needs.into_iter().map(|needs| needs.into_iter().map(measure).collect()).collect();
        Some(Self { of_node: of_node.collect(), of_zones })
    }

    /// The most pods of the shape that the site could hold once this many of the others have left.
    pub fn slots(&self, leaving: usize) -> u64 {
        let least = |measures: &[Measure]| measures.iter().map(|each| each.slots(leaving)).min().unwrap_or(u64::MAX);
        let in_zones = self.of_zones.iter().map(|zone| least(zone)).reduce(u64::saturating_add);
        least(&self.of_node).min(in_zones.unwrap_or(u64::MAX))
    }
}

fn charge_of(ground: &Ground, kubelet: &Kubelet, pod: PodId) -> ResourceList {
    admission::charge(ground.whole_pod(pod).granted_requests(kubelet.rules()))
}

impl Ground<'_> {
    /// The untouched sites that could hold the shape, each with at most how many.
    pub(super) fn slots(&self, shape: ShapeId) -> Rc<[(SiteId, u64)]> {
        let slots = |site: SiteId| {
            let kubelet = Some(&self.sites[site].kubelet).filter(|kubelet| self.shapes[shape].has_room_on(kubelet))?;
            Some((site, Gauge::new(self, site, kubelet, shape, &[])?.slots(0))).filter(|(_, slots)| *slots > 0)
        };
        let all = || (0..self.sites.len()).filter_map(slots).collect();
        self.slots.borrow_mut().entry(shape).or_insert_with(all).clone()
    }

    /// Whether the sites together lack some resource for these pods, even once `leaving` have left.
    pub(super) fn is_short(&self, sites: &[SiteId], leaving: &[(SiteId, PodId)], arriving: &[ShapeId]) -> bool {
        let mut asked = ResourceList::new();
        for (resource, amount) in arriving.iter().flat_map(|shape| &self.shapes[*shape].charge) {
            *asked.entry(resource.clone()).or_default() += *amount;
        }
        let freed = Vec::from_iter(leaving.iter().map(|(site, pod)| charge_of(self, &self.sites[*site].kubelet, *pod)));
        asked.iter().any(|(resource, asked)| {
            let spare = sites.iter().map(|site| self.sites[*site].kubelet.spare(resource));
            *asked > spare.chain(freed.iter().filter_map(|charge| charge.get(resource).copied())).sum()
        })
    }
}
