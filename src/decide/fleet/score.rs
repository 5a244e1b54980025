//! Ranks the nodes that would admit a pod: aligned ones first, then by what the pod leaves in its zones.

use super::Outlook;
use crate::base::units::{CPU, MEMORY};
use crate::decide::admission::{Kubelet, Placement};
use crate::model::cluster::PodSpec;

/// The scheduler's scale is 0 to 10. Each band has the steps from its base upwards.
const STEPS: u32 = 3;
const ALIGNED: u8 = 7;
const UNJUDGED: u8 = 5;
const UNALIGNED: u8 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Scoring {
    /// The tightest zone, which keeps others whole for larger pods.
    #[default]
    Pack,
    Spread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fit {
    pub(super) is_aligned: bool,
    /// How much of its zones is still free once the pod is there, from 0 to 255: the mean over their resources.
    pub(super) leftover: u8,
}

impl Fit {
    /// The greater scores no lower.
    pub(crate) fn rank(self, scoring: Scoring) -> (bool, u32) {
        (self.is_aligned, u32::from(if scoring == Scoring::Pack { u8::MAX - self.leftover } else { self.leftover }))
    }

    /// Devices count even if the pod asks for none, since it can strand them by taking the CPUs beside them.
    pub(crate) fn of(kubelet: &Kubelet, pod: &PodSpec, containers: &[Placement]) -> Self {
        let is_lasting = |placed: &&Placement| pod.lasting_containers().any(|container| container.name == placed.name);
        let lasting = || containers.iter().filter(is_lasting);
        let leftover_of = |resource: &str| {
            let zones = kubelet.supply(resource).filter(|(id, ..)| lasting().any(|placed| placed.zones.contains(id)));
            let (free, all) =
                zones.fold((0.0, 0.0), |sums, (_, free, all)| (sums.0 + free as f64, sums.1 + all as f64));
            let taken: f64 =
                lasting().filter_map(|placed| placed.resources.get(resource)).map(|share| share.amount as f64).sum();
            (all > 0.0).then(|| (free - taken).max(0.0) / all)
        };
        let resources = [CPU, MEMORY].into_iter().chain(kubelet.device_resources());
        let (sum, count) =
            resources.filter_map(leftover_of).fold((0.0, 0_u32), |(sum, count), each| (sum + each, count + 1));
        Self {
            is_aligned: containers.iter().all(|placed| placed.aligned || placed.zones.len() <= 1),
            leftover: (sum / f64::from(count.max(1)) * f64::from(u8::MAX)) as u8,
        }
    }
}

pub(crate) fn scores(outlooks: &[Outlook], scoring: Scoring) -> impl Iterator<Item = u8> {
    let merit = move |fit: &Fit| fit.rank(scoring).1;
    let range_of = |is_aligned: bool| {
        let merits = outlooks.iter().filter_map(|outlook| match outlook {
            Outlook::Admitted(fit) if fit.is_aligned == is_aligned => Some(merit(fit)),
            _ => None,
        });
        merits.fold((u32::MAX, 0), |(least, most), merit| (least.min(merit), most.max(merit)))
    };
    let ranges = [range_of(false), range_of(true)];
    outlooks.iter().map(move |outlook| match outlook {
        Outlook::Admitted(fit) => {
            let (least, most) = ranges[usize::from(fit.is_aligned)];
            let steps = ((merit(fit) - least) * STEPS).checked_div(most - least).unwrap_or(STEPS);
            (if fit.is_aligned { ALIGNED } else { UNALIGNED }) + steps as u8
        }
        Outlook::Unwatched | Outlook::Untouched => UNJUDGED,
        Outlook::Open | Outlook::Barred(_) | Outlook::Clearing(_) => 0,
    })
}
