//! Decodes `List` replies, each pod only when its bytes are new.
//!
//! The agent lists all pods to learn of one. The kubelet orders them anew each time, so whole replies never compare equal.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use prost::{DecodeError, Message};

use super::wire::PodResources;
use crate::model::kubelet::ListedPod;

/// `ListPodResourcesResponse`, with its pods left encoded.
#[derive(Message)]
pub(super) struct EncodedPods {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pods: Vec<Bytes>,
}

/// The pods of the last reply, by name, each with its bytes.
#[derive(Debug, Default)]
pub(super) struct Listing(Vec<(Box<[u8]>, Arc<ListedPod>)>);

impl Listing {
    pub(super) fn update(&mut self, reply: &EncodedPods) -> Result<Vec<Arc<ListedPod>>, DecodeError> {
        let encoded = reply.pods.iter().map(|pod| &**pod);
        let mut new: HashSet<&[u8]> = encoded.clone().collect();
        if new.len() < reply.pods.len() {
            // Two pods can share a name for a moment. The set has lost one, and both must count.
            self.0.clear();
        }
        self.0.retain(|(known, _)| new.remove(&**known));
        if !new.is_empty() {
            for bytes in encoded.filter(|bytes| new.contains(bytes)) {
                self.0.push((bytes.into(), Arc::new(PodResources::decode(bytes)?.into())));
            }
            self.0.sort_by(|(_, a), (_, b)| a.pod.cmp(&b.pod));
        }
        Ok(self.0.iter().map(|(_, pod)| pod.clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sources::kubelet::wire::ListPodResourcesResponse;

    fn reply(pods: &[(u8, i64)]) -> ListPodResourcesResponse {
        let pod = |&(name, cpu): &(u8, i64)| PodResources {
            name: name.to_string(),
            cpu_ids: vec![cpu],
            ..PodResources::default()
        };
        ListPodResourcesResponse { pod_resources: pods.iter().map(pod).collect() }
    }

    fn update(listing: &mut Listing, pods: &[(u8, i64)]) -> Vec<Arc<ListedPod>> {
        listing.update(&EncodedPods::decode(&*reply(pods).encode_to_vec()).unwrap()).unwrap()
    }

    #[test]
    fn an_unchanged_pod_is_not_decoded_again() {
        let mut listing = Listing::default();
        let (before, after) = (update(&mut listing, &[(1, 1), (2, 2)]), update(&mut listing, &[(2, 3), (1, 1)]));
        assert!(Arc::ptr_eq(&before[0], &after[0]));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn earlier_replies_make_no_difference(
            replies in prop::collection::vec(prop::collection::vec((0..4u8, 0..2i64), 0..6), 1..6),
        ) {
            let mut listing = Listing::default();
            for pods in replies {
                let (mut cached, mut plain) = (update(&mut listing, &pods), Vec::from(reply(&pods)));
                prop_assert!(cached.is_sorted_by_key(|listed| &listed.pod));
                for listed in [&mut cached, &mut plain] {
                    listed.sort_by_key(|listed| (listed.pod.clone(), listed.pod_level.cpus.first()));
                }
                prop_assert_eq!(cached, plain);
            }
        }
    }
}
