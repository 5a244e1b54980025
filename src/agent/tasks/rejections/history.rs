//! The latest rejections, each with the node as its pod found it.

use std::collections::VecDeque;

use crate::model::kubelet::PodName;
use crate::model::snapshot::Snapshot;

const MOST: usize = 32;

/// The oldest first.
#[derive(Default)]
pub(super) struct History(VecDeque<Snapshot>);

impl History {
    /// The owner with the most gives up its oldest, so one workload's storm wipes out no other's.
    pub(super) fn add(&mut self, moment: Snapshot) {
        self.0.push_back(moment);
        if self.0.len() > MOST {
            let owners: Vec<_> = self.0.iter().map(|moment| moment.rejected.as_ref().map(|pod| pod.owner())).collect();
            let siblings = |at: &usize| owners.iter().filter(|owner| **owner == owners[*at]).count();
            self.0.remove((0..owners.len()).rev().max_by_key(siblings).unwrap_or(0));
        }
    }

    pub(super) fn of(&self, name: &PodName) -> Option<&Snapshot> {
        self.0.iter().rfind(|moment| moment.rejected.as_ref().is_some_and(|pod| pod.cmp_name(name).is_eq()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::rejection::tests::rejected;
    use crate::testing::pod_name;

    #[test]
    fn a_storm_pushes_out_only_its_own() {
        let mut history = History::default();
        for name in ["bank/db".to_owned()].into_iter().chain((0..100).map(|number| format!("web-{number}"))) {
            history.add(Snapshot { rejected: Some(rejected(&name, 1, "OutOfcpu")), ..Snapshot::default() });
        }
        let is_kept = |name| history.of(&pod_name(name)).is_some();
        assert_eq!((history.0.len(), ["bank/db", "web-0", "web-99"].map(is_kept)), (MOST, [true, false, true]));
    }
}
