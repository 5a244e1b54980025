//! Puts each node's events into one order, and says which pod each landing is.

use std::collections::BTreeSet;

use super::ground::{Ground, PodId, ShapeId, SiteId};
use super::world::{Event, Events};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Who {
    /// What this pod's controller makes in its place, or the pod itself if it has no node yet.
    Replacement(PodId),
    New(ShapeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Act {
    /// Its replacement goes straight to its place.
    Move {
        pod: PodId,
        from: SiteId,
        to: SiteId,
    },
    /// Its replacement must wait.
    Evict {
        pod: PodId,
        from: SiteId,
    },
    Land {
        who: Who,
        to: SiteId,
    },
}

impl Who {
    pub fn shape(self, ground: &Ground) -> ShapeId {
        match self {
            Self::Replacement(pod) => ground.pod(pod).template,
            Self::New(shape) => shape,
        }
    }
}

impl Act {
    pub fn departure(self) -> Option<(PodId, SiteId)> {
        match self {
            Self::Move { pod, from, .. } | Self::Evict { pod, from } => Some((pod, from)),
            Self::Land { .. } => None,
        }
    }

    pub fn landing(self) -> Option<(Who, SiteId)> {
        match self {
            Self::Move { pod, to, .. } => Some((Who::Replacement(pod), to)),
            Self::Land { who, to } => Some((who, to)),
            Self::Evict { .. } => None,
        }
    }

    pub fn events(self, ground: &Ground) -> impl Iterator<Item = (SiteId, Event)> + use<> {
        let leave = self.departure().map(|(pod, from)| (from, Event::Leave(pod)));
        leave.into_iter().chain(self.landing().map(|(who, to)| (to, Event::Land(who.shape(ground)))))
    }
}

/// With as few replacements left waiting as it can. `None` if the nodes all wait for each other.
pub(super) fn acts(ground: &Ground, events: &Events) -> Option<Vec<Act>> {
    let (mut left, mut waiting, mut acts) = (events.clone(), Vec::new(), Vec::new());
    let is_new = |shape: ShapeId| ground.workload_of(shape).is_some();
    while left.iter().any(|(_, event)| !matches!(event, Event::Land(shape) if is_new(*shape))) {
        let mut seen = BTreeSet::new();
        let due = Vec::from_iter(left.iter().copied().filter(|(site, _)| seen.insert(*site)));
        let place_for =
            |pod: PodId| Some(due.iter().find(|(_, event)| *event == Event::Land(ground.pod(pod).template))?.0);
        let mut leaving = due
            .iter()
            .filter_map(|(site, event)| if let Event::Leave(pod) = event { Some((*pod, *site)) } else { None });
        let new = |(to, event): &(SiteId, Event)| match *event {
            Event::Land(shape) if is_new(shape) => Some(Act::Land { who: Who::New(shape), to: *to }),
            _ => None,
        };
        let act =
            (waiting.iter().find_map(|pod| Some(Act::Land { who: Who::Replacement(*pod), to: place_for(*pod)? })))
                .or_else(|| leaving.clone().find_map(|(pod, from)| Some(Act::Move { pod, from, to: place_for(pod)? })))
                .or_else(|| leaving.next().map(|(pod, from)| Act::Evict { pod, from }))
                // The last were those that needed moves, so the others can be left to the scheduler.
                .or_else(|| due.iter().rev().find_map(new))?;
        match act {
            Act::Evict { pod, .. } => waiting.push(pod),
            Act::Land { who, .. } => waiting.retain(|pod| who != Who::Replacement(*pod)),
            Act::Move { .. } => {}
        }
        for event in act.events(ground) {
            left.remove(left.iter().position(|each| *each == event)?);
        }
        acts.push(act);
    }
    for (to, event) in left {
        if let Event::Land(shape) = event {
            acts.push(Act::Land { who: Who::New(shape), to });
        }
    }
    Some(acts)
}
