//! Kubernetes Events.

use serde::de::IgnoredAny;
use serde_json::json;

use super::{Api, ApiError, escape};
use crate::model::cluster::Metadata;

/// A warning about a Node or a Pod, as `kubectl describe` shows it.
#[derive(Clone, Debug)]
pub(crate) struct Warning<'a> {
    pub kind: &'static str,
    pub about: &'a Metadata,
    /// The node that reports it.
    pub host: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
}

impl Warning<'_> {
    pub(crate) async fn post(&self, api: &Api) -> Result<(), ApiError> {
        let Metadata { name, namespace, uid, .. } = self.about;
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let event = json!({
            "metadata": {"generateName": "numawatch-"},
            "involvedObject": {"apiVersion": "v1", "kind": self.kind, "namespace": namespace, "name": name, "uid": uid},
            "type": "Warning",
            "reason": self.reason,
            "message": self.message,
            "source": {"component": "numawatch", "host": self.host},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        // Events about an object with no namespace live in `default`.
        let path =
            format!("/api/v1/namespaces/{}/events", escape(if namespace.is_empty() { "default" } else { namespace }));
        api.post::<IgnoredAny>(&path, &event).await.map(drop)
    }
}
