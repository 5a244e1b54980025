//! The agent's view of its own Node and pods.

use std::sync::Arc;

use tokio::sync::watch::Receiver;

use super::trouble::{Area, Troubles};
use crate::model::cluster::{Node, Pod};
use crate::sources::cluster::{Api, ApiError, Mirror, paths};
use crate::sources::node::reader::Depth;

#[derive(Clone)]
pub(crate) struct ClusterView {
    pub api: Api,
    pub pods: Receiver<Mirror<Pod>>,
    pub node: Receiver<Mirror<Node>>,
}

impl ClusterView {
    pub(super) fn follow(api: Api, node_name: &str) -> Self {
        Self {
            pods: Mirror::follow(&api, paths::pods_on(node_name)),
            node: Mirror::follow(&api, paths::only(paths::NODES, node_name)),
            api,
        }
    }

    /// Waits until each first list has ended, well or badly.
    pub(super) async fn first_answers(&mut self) {
        // These fail only if a follower is gone, and then there is nothing to wait for.
        let _ = self.pods.wait_for(Mirror::has_answered).await;
        let _ = self.node.wait_for(Mirror::has_answered).await;
    }

    /// The Node's status changes when a device plugin goes away, which writes no checkpoint.
    pub(super) async fn changed(&mut self) -> Depth {
        tokio::select! {
            Ok(()) = self.pods.changed() => Depth::Pods,
            Ok(()) = self.node.changed() => Depth::Everything,
            else => std::future::pending().await,
        }
    }

    pub(super) fn pods(&mut self) -> Option<Vec<Arc<Pod>>> {
        self.pods.borrow_and_update().objects().map(|pods| pods.cloned().collect())
    }

    pub(crate) fn node(&self) -> Option<Arc<Node>> {
        self.node.borrow().only().cloned()
    }

    /// Whether a change to a pod reaches us at once.
    pub(crate) fn sees_pods_live(&self) -> bool {
        self.pods.borrow().is_live()
    }

    /// Why the API server cannot be relied on now. A right that we were never given is not an outage.
    pub(super) fn outage(&self) -> Option<Arc<ApiError>> {
        self.pods.borrow().outage().or_else(|| self.node.borrow().outage())
    }

    /// `object_outage` is that of the third watch, the publisher's.
    pub(super) fn report(&self, object_outage: Option<Arc<ApiError>>, troubles: &Troubles) {
        troubles.set(Area::ApiServer, self.outage().or(object_outage));
        troubles.lose("pods", self.pods.borrow().lost_right("pods", "the node is polled each second instead"));
        troubles.lose(
            "nodes",
            self.node.borrow().lost_right("nodes", "the object gets no owner, and configz needs --kubelet-url"),
        );
    }
}
