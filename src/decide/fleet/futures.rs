//! The states that a kubelet may be in by the time a pod reaches it.

use super::demand::Demand;
use crate::decide::admission::{Budget, Kubelet, Unknown};

/// Up to this many departures, every subset of them is tried.
const MOST_COMBINED: usize = 6;
/// Up to this many arriving pods, every order of them is tried.
pub(super) const MOST_IN_FLIGHT: usize = 4;

/// Room that is about to come free.
#[derive(Clone, Copy, Debug)]
pub(super) enum Departure<'a> {
    Pod(&'a str),
    /// The memory of this pod's init containers.
    InitMemory(&'a str),
}

impl Departure<'_> {
    pub fn happen(self, kubelet: &mut Kubelet) -> Result<(), Unknown> {
        match self {
            Self::Pod(uid) => kubelet.release(uid)?,
            Self::InitMemory(uid) => kubelet.start(uid),
        }
        Ok(())
    }
}

/// The kubelet after some of the departures: first none, and last all.
///
/// More room can cause a refusal: two CPUs freed in one zone draw an init container there, and tie its larger app to it.
pub(super) fn after_some(kubelet: &Kubelet, departures: &[Departure]) -> Result<Vec<Kubelet>, Unknown> {
    let mut states = vec![kubelet.clone()];
    for departure in departures {
        // With more, each is tried alone, and with all those before it.
        let bases = match &states[..] {
            [first, .., last] if departures.len() > MOST_COMBINED => vec![first.clone(), last.clone()],
            all => all.to_vec(),
        };
        for mut state in bases {
            departure.happen(&mut state)?;
            states.push(state);
        }
    }
    Ok(states)
}

/// Whether all are admitted, whichever the kubelet takes first. After a restart or a relist it sorts them by age.
pub(super) fn admits_in_every_order(kubelet: &Kubelet, pods: &[(&str, &Demand)], budget: &Budget) -> bool {
    // An init container could give its memory back between any two of them.
    if !pods.is_empty() && kubelet.starting().next().is_some() {
        return false;
    }
    (0..pods.len()).all(|first| {
        let (mut kubelet, mut others) = (kubelet.clone(), pods.to_vec());
        let (uid, demand) = others.remove(first);
        kubelet.place(uid, &demand.pod, budget).is_admitted() && admits_in_every_order(&kubelet, &others, budget)
    })
}
