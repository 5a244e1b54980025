//! Offers the supply as extended resources of the Node, where the scheduler looks for them.
//!
//! The kubelet fails a pod whose extended resource falls short, even a running one after a restart. It overlooks a
//! resource that the Node lacks altogether. So a figure is never lowered below the requests, and is removed to stop.

use std::time::Instant;

use tracing::{info, warn};

use crate::agent::cluster_view::ClusterView;
use crate::decide::eviction::published::has_moved;
use crate::decide::eviction::reclaimed::request;
use crate::decide::eviction::usage::total;
use crate::decide::eviction::{Lending, Lent, Names, Settings};
use crate::model::cluster::Node;
use crate::sources::cluster::{Api, ApiError, set_capacity};

/// That command acts on every Node.
pub(super) const IF_LEFT_ADVERTISED: &str = "If you are removing all agents, run `numawatch unadvertise`";

pub(super) struct Advertiser<'a> {
    cluster: &'a ClusterView,
    node_name: &'a str,
    settings: &'a Settings,
    /// No write that can wait is made before this.
    next_write: Instant,
    /// Since when the supply has been unknown.
    blind_since: Option<Instant>,
}

impl<'a> Advertiser<'a> {
    pub(super) fn new(cluster: &'a ClusterView, node_name: &'a str, settings: &'a Settings) -> Self {
        Self { cluster, node_name, settings, next_write: Instant::now(), blind_since: None }
    }

    /// Without figures the Node is left as it is for one interval, since most such gaps are short.
    pub(super) async fn update(&mut self, lending: Option<&Lending>) -> Result<(), String> {
        let (now, interval) = (Instant::now(), self.settings.update_interval);
        self.blind_since = lending.is_none().then(|| self.blind_since.unwrap_or(now));
        let Some(node) = self.cluster.node().filter(|_| self.blind_since.is_none_or(|since| now >= since + interval))
        else {
            return Ok(());
        };
        let offers = Lent::BOTH.map(|lent| self.offer(lent, &node, lending));
        if !offers.iter().any(|offer| offer.is_urgent() || offer.has_moved() && now >= self.next_write) {
            return Ok(());
        }
        let wanted = offers.map(|offer| offer.wanted());
        let written = write(&self.cluster.api, self.node_name, &self.settings.policy.names, wanted).await;
        written.map_err(|error| format!("cannot advertise the reclaimed resources on the Node: {error}"))?;
        self.next_write = now + interval;
        match wanted {
            [None, None] => info!("withdrew the reclaimed resources, since their supply is unknown"),
            [millicpu, memory] => info!(millicpu, memory, "advertised the reclaimed resources"),
        }
        Ok(())
    }

    pub(super) async fn stop(self) {
        match write(&self.cluster.api, self.node_name, &self.settings.policy.names, [None; 2]).await {
            Ok(()) => info!("withdrew the reclaimed resources"),
            Err(error) => warn!("cannot withdraw the reclaimed resources: {error}. {IF_LEFT_ADVERTISED}"),
        }
    }

    fn offer(&self, lent: Lent, node: &Node, lending: Option<&Lending>) -> Offer {
        let (policy, pods) = (&self.settings.policy, self.cluster.pods.borrow());
        let bound = pods.objects().into_iter().flatten().filter(|pod| !pod.is_finished());
        Offer {
            lent,
            advertised: node.status.capacity.get(policy.resource(lent)).map(|amount| amount.value()),
            supply: lending.and_then(|lending| lending.node_total(&lending.lendable, lent)),
            bound: total(bound.map(|pod| request(pod, policy, lent))),
        }
    }
}

/// Takes both resources off a Node. The pods that have them keep running.
async fn write(api: &Api, node_name: &str, names: &Names, amounts: [Option<u64>; 2]) -> Result<(), ApiError> {
    let amounts: Vec<_> = Lent::BOTH.map(|lent| names.of(lent)).into_iter().zip(amounts).collect();
    set_capacity(api, node_name, &amounts).await
}

#[derive(Clone, Copy, Debug)]
struct Offer {
    lent: Lent,
    advertised: Option<u64>,
    supply: Option<u64>,
    /// What the node's pods have requested.
    bound: u64,
}

impl Offer {
    fn wanted(&self) -> Option<u64> {
        self.supply.map(|supply| supply.max(self.bound))
    }

    /// Running pods are at risk, the scheduler sees room where there is none (as after an eviction),
    /// or it sees nothing (as after the old agent of a rolling update has stopped).
    fn is_urgent(&self) -> bool {
        let is_full = self.wanted().is_none_or(|wanted| wanted == self.bound);
        self.advertised.map_or(self.supply.is_some(), |old| old < self.bound || is_full && Some(old) != self.wanted())
    }

    fn has_moved(&self) -> bool {
        self.wanted().is_some_and(|new| self.advertised.is_none_or(|old| has_moved(self.lent, old, new)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is wanted, and whether that is urgent or just worth a write.
    fn judged(advertised: Option<u64>, supply: Option<u64>, bound: u64) -> (Option<u64>, bool, bool) {
        let offer = Offer { lent: Lent::Cpu, advertised, supply, bound };
        (offer.wanted(), offer.is_urgent(), offer.has_moved())
    }

    #[test]
    fn the_supply_is_advertised_and_a_wobble_is_not() {
        assert_eq!(judged(None, Some(8000), 0), (Some(8000), true, true));
        assert_eq!(judged(Some(8000), Some(7500), 1000), (Some(7500), false, false));
        assert_eq!(judged(Some(8000), Some(7000), 1000), (Some(7000), false, true));
    }

    #[test]
    fn never_less_than_the_requests_and_no_room_on_a_full_node() {
        assert_eq!(judged(Some(5000), Some(1000), 5000), (Some(5000), false, false));
        assert_eq!(judged(Some(5000), Some(1000), 4900), (Some(4900), true, false));
        assert_eq!(judged(Some(0), Some(8000), 1), (Some(8000), true, true));
    }

    #[test]
    fn an_unknown_supply_is_withdrawn_and_not_set_to_zero() {
        assert_eq!(judged(Some(5000), None, 1000), (None, true, false));
        assert_eq!(judged(None, None, 1000), (None, false, false));
    }
}
