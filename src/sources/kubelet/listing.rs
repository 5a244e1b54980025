//! Decodes `List` replies, each pod only when its bytes are new.
//!
//! The agent lists all pods to learn of one. The kubelet orders them anew each time, so whole replies never compare equal.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use hyper::body::Body;
use prost::Message;

use super::reply::{Fault, Reply, Span};
use super::wire::{self, PodResources};
use crate::model::kubelet::ListedPod;

/// A larger pod has dozens of devices, which also come in a new order each time.
const LARGEST_KEPT: usize = 4096;

/// The small pods of the last reply, by name, each with its bytes.
#[derive(Debug, Default)]
pub(super) struct Listing(Vec<(Box<[u8]>, Arc<ListedPod>)>);

impl Listing {
    pub(super) async fn read(
        &mut self,
        mut reply: Reply<impl Body<Data = Bytes> + Unpin>,
    ) -> Result<Vec<Arc<ListedPod>>, Fault> {
        let (mut small, mut large) = (Vec::new(), Vec::new());
        while let Some(pod) = reply.seek(Span::WHOLE, wire::LIST_PODS, &mut Vec::new()).await? {
            if reply.length(pod) <= LARGEST_KEPT {
                small.push(reply.keep(pod).await?);
            } else {
                large.push(Arc::new(wire::read_pod(&mut reply, pod).await?));
            }
        }
        reply.close().await?;
        self.update(&small)?;
        let mut pods: Vec<_> = self.0.iter().map(|(_, pod)| pod.clone()).collect();
        for pod in large {
            pods.insert(pods.partition_point(|known| known.pod <= pod.pod), pod);
        }
        Ok(pods)
    }

    fn update(&mut self, pods: &[Bytes]) -> Result<(), Fault> {
        let encoded = pods.iter().map(|pod| &**pod);
        let mut new: HashSet<&[u8]> = encoded.clone().collect();
        if new.len() < pods.len() {
            // Two pods can share a name for a moment. The set has lost one, and both must count.
            self.0.clear();
        }
        self.0.retain(|(known, _)| new.remove(&**known));
        if !new.is_empty() {
            for bytes in encoded.filter(|bytes| new.contains(bytes)) {
                self.0.push((bytes.into(), Arc::new(PodResources::decode(bytes)?.translate()?)));
            }
            self.0.sort_by(|(_, a), (_, b)| a.pod.cmp(&b.pod));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::reply::tests::trickling;
    use super::super::wire::ListPodResourcesResponse;
    use super::*;

    /// A pod on CPU 2 is a large one.
    fn pods(pods: &[(u8, i64)]) -> Vec<PodResources> {
        let pod = |&(name, cpu): &(u8, i64)| PodResources {
            name: name.to_string(),
            cpu_ids: vec![cpu; if cpu == 2 { LARGEST_KEPT } else { 1 }],
            ..PodResources::default()
        };
        pods.iter().map(pod).collect()
    }

    #[tokio::main(flavor = "current_thread")]
    async fn read(listing: &mut Listing, listed: &[(u8, i64)]) -> Vec<Arc<ListedPod>> {
        let reply = ListPodResourcesResponse { pod_resources: pods(listed) }.encode_to_vec();
        listing.read(trickling(&reply).await).await.unwrap()
    }

    #[test]
    fn an_unchanged_pod_is_not_decoded_again_and_a_large_one_takes_its_place_by_name() {
        let mut listing = Listing::default();
        let (before, after) = (read(&mut listing, &[(1, 1), (3, 1)]), read(&mut listing, &[(3, 3), (2, 2), (1, 1)]));
        assert!(Arc::ptr_eq(&before[0], &after[0]));
        assert_eq!(Vec::from_iter(after.iter().map(|listed| &listed.pod.name)), ["1", "2", "3"]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn earlier_replies_make_no_difference(
            replies in prop::collection::vec(prop::collection::vec((0..4u8, 0..2i64), 0..6), 1..6),
        ) {
            let mut listing = Listing::default();
            for listed in replies {
                let mut cached = read(&mut listing, &listed);
                let mut plain = Vec::from_iter(pods(&listed).into_iter().map(|pod| Arc::new(pod.translate().unwrap())));
                prop_assert!(cached.is_sorted_by_key(|listed| &listed.pod));
                for listed in [&mut cached, &mut plain] {
                    listed.sort_by_key(|listed| (listed.pod.clone(), listed.pod_level.cpus.first()));
                }
                prop_assert_eq!(cached, plain);
            }
        }
    }
}
