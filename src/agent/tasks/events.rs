//! Tells the cluster of trouble that lasts, by an Event on the Node.

use std::time::Duration;

use async_trait::async_trait;

use crate::agent::task::{Context, Task};
use crate::model::cluster::Metadata;
use crate::sources::cluster::{Api, ApiError, Backoff, Warning};

pub(crate) struct Events {
    /// How long a trouble must last.
    pub after: Duration,
}

#[async_trait]
impl Task for Events {
    async fn run(&self, Context { node_name, shared, cluster, .. }: &Context) -> anyhow::Result<()> {
        let Some(cluster) = cluster else { return Ok(()) };
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(300));
        loop {
            shared.troubles.any().await;
            tokio::time::sleep((self.after / 4).max(Duration::from_millis(100))).await;
            for (area, message) in shared.troubles.unannounced(self.after) {
                let posted = warn_on_node(&cluster.api, node_name, area.event_reason(), &message).await;
                if posted.as_ref().is_err_and(ApiError::is_forbidden) {
                    shared.troubles.lose("events", Some("creating Events is forbidden, so lasting trouble gets none"));
                }
                match posted {
                    Ok(()) => {
                        shared.troubles.note_announced(area);
                        backoff.reset();
                    }
                    Err(_) => tokio::time::sleep(backoff.next()).await,
                }
            }
        }
    }
}

pub(super) async fn warn_on_node(api: &Api, node_name: &str, reason: &str, message: &str) -> Result<(), ApiError> {
    let warning = Warning { kind: "Node", about: &node(node_name), host: node_name, reason, message };
    warning.post(api).await.inspect_err(|error| tracing::debug!("cannot post an Event: {error}"))
}

/// The kubelet gives its Node's name as the UID, and `kubectl describe node` looks for that.
pub(super) fn node(name: &str) -> Metadata {
    Metadata { name: name.into(), uid: name.into(), ..Metadata::default() }
}
