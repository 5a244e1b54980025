//! Pods that come back to their node once it is empty.

use std::collections::{BTreeMap, BTreeSet};

use super::PodFate;
use crate::decide::admission::{Budget, Kubelet, Verdict};
use crate::decide::plan::effort::Effort;
use crate::decide::plan::ground::{Ground, PodId};
use crate::decide::plan::packing::tally;
use crate::decide::plan::world::Event;

/// Each pod's fate, and the kubelet at the end. One verdict that is not known leaves those after it unknown.
pub(super) fn oldest_first(ground: &Ground, mut kubelet: Kubelet, pods: &[PodId]) -> (Vec<PodFate>, Kubelet) {
    let mut fates = Vec::<PodFate>::new();
    for &id in pods {
        let (uid, mut fate) = (&ground.pod(id).uid, PodFate::admitted(ground, id));
        let unknown = fates.last().filter(|last| last.admitted.is_none()).map(|last| last.cause.clone());
        match (unknown, kubelet.place(uid, &ground.shape_of(id).pod, &Budget::default())) {
            (Some(cause), _) => (fate.admitted, fate.cause) = (None, cause),
            (None, Verdict::Admitted(_)) => kubelet.start(uid),
            (None, Verdict::Unknown(why)) => (fate.admitted, fate.cause) = (None, Some(why.brief())),
            (None, Verdict::Refused(refusal)) => {
                (fate.admitted, fate.reason) = (Some(false), Some(refusal.reason.to_string()));
                fate.cause = Some(refusal.cause.brief());
            }
        }
        fates.push(fate);
    }
    (fates, kubelet)
}

/// Whether every order gives the same `fates`. `None` if that could not be settled.
pub(super) fn is_order_free(
    ground: &Ground,
    empty: &Kubelet,
    pods: &[PodId],
    fates: &[PodFate],
    effort: &Effort,
) -> Option<bool> {
    let staying = pods.partition_point(|pod| ground.pod(*pod).is_of_its_node());
    let (_, start) = oldest_first(ground, empty.clone(), &pods[..staying]);
    let mut expected = BTreeMap::new();
    for (pod, fate) in pods.iter().zip(fates).skip(staying) {
        // Replicas could swap places.
        if *expected.entry(ground.pod(*pod).template).or_insert(fate.admitted?) != fate.admitted? {
            return Some(false);
        }
    }
    let mut returning = tally(&Vec::from_iter(pods[staying..].iter().map(|pod| ground.pod(*pod).template)));
    // If the node as a whole has room for all, a pod that no manager touches is in nobody's way.
    if expected.values().all(|is_admitted| *is_admitted) {
        returning.retain(|shape, _| ground.shapes[*shape].is_sensitive);
    }
    let (mut stack, mut seen) = (vec![(start, returning)], BTreeSet::new());
    while let Some((kubelet, left)) = stack.pop() {
        for (&shape, _) in left.iter().filter(|(_, count)| **count > 0) {
            effort.step().ok()?;
            let next = Event::Land(shape).on(ground, &kubelet);
            if next.is_some() != expected[&shape] {
                let verdict = kubelet.screen(&ground.shapes[shape].pod, &Budget::default());
                return (!matches!(verdict, Verdict::Unknown(_))).then_some(false);
            }
            let mut left = left.clone();
            left.entry(shape).and_modify(|count| *count -= 1);
            stack.extend(next.filter(|next| seen.insert((next.leftovers(), left.clone()))).map(|next| (next, left)));
        }
    }
    Some(true)
}
