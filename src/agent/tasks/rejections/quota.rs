//! Keeps a storm of rejections from becoming a storm of Events.

use jiff::{SignedDuration, Timestamp};
use xxhash_rust::xxh64::xxh64;

use crate::model::cluster::Pod;

const WINDOW: SignedDuration = SignedDuration::from_mins(10);
const MOST_FOR_THE_NODE: usize = 25;
const MOST_FOR_AN_OWNER: usize = 10;

/// The Events of late, each with its pod's owner.
#[derive(Clone, Default)]
pub(super) struct Quota(Vec<(Timestamp, String)>);

/// What keeps a pod from getting an Event.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Node,
    Owner,
}

impl Limit {
    /// The same on every agent of this node, for all the pods that the limit holds back in one window.
    pub(super) fn key(self, host: &str, pod: &Pod, rejected_at: Timestamp) -> String {
        let owner = if matches!(self, Self::Owner) { pod.owner() } else { String::new() };
        format!("{}-{:x}", rejected_at.as_second() / WINDOW.as_secs(), xxh64(format!("{host} {owner}").as_bytes(), 0))
    }
}

impl Quota {
    /// Pods without a controller have nothing to do with each other, so only the node's limit holds them.
    pub(super) fn reached(&self, pod: &Pod, at: Timestamp) -> Option<Limit> {
        let near = self.0.iter().filter(|(then, _)| then.duration_since(at).abs() < WINDOW);
        let owner = pod.controller().map(|_| pod.owner());
        if near.clone().count() >= MOST_FOR_THE_NODE {
            return Some(Limit::Node);
        }
        (near.filter(|(_, other)| Some(other) == owner.as_ref()).count() >= MOST_FOR_AN_OWNER).then_some(Limit::Owner)
    }

    pub(super) fn spend(&mut self, pod: &Pod, at: Timestamp) {
        self.0.push((at, pod.owner()));
    }

    pub(super) fn forget_before(&mut self, now: Timestamp) {
        self.0.retain(|(then, _)| now.duration_since(*then) < WINDOW);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parsed;

    #[test]
    fn one_owners_storm_leaves_room_for_others_and_the_quota_comes_back() {
        let mut quota = Quota::default();
        let mut storm = |owner: &str, at| {
            let pod: Pod = parsed(json!({"metadata": {"ownerReferences": [{"name": owner, "controller": true}]}}));
            (0..60).filter(|_| quota.reached(&pod, at).is_none().then(|| quota.spend(&pod, at)).is_some()).count()
        };
        let start = Timestamp::UNIX_EPOCH;
        assert_eq!(["a", "b", "c", "d"].map(|owner| storm(owner, start)), [10, 10, 5, 0]);
        assert_eq!(storm("a", start + WINDOW), 10);
    }
}
