//! Kubernetes Events.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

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
        self.send(api, json!({"generateName": "numawatch-"}), "").await
    }

    /// A second warning of this reason and key is a conflict.
    pub(crate) async fn post_once(&self, api: &Api, key: &str) -> Result<(), ApiError> {
        self.send(api, self.only_name(key), "").await
    }

    /// A dry run tells this without the right to read Events.
    pub(crate) async fn was_posted_once(&self, api: &Api, key: &str) -> Result<bool, ApiError> {
        match self.send(api, self.only_name(key), "?dryRun=All").await {
            Err(error) if error.is_conflict() => Ok(true),
            other => other.map(|()| false),
        }
    }

    fn only_name(&self, key: &str) -> Value {
        json!({"name": format!("numawatch-{}-{key}", self.reason.to_lowercase())})
    }

    async fn send(&self, api: &Api, metadata: Value, query: &str) -> Result<(), ApiError> {
        let Metadata { name, namespace, uid, .. } = self.about;
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let event = json!({
            "metadata": metadata,
            "involvedObject": {"apiVersion": "v1", "kind": self.kind, "namespace": namespace, "name": name, "uid": uid},
            "type": "Warning",
            "reason": self.reason,
            "message": self.message,
            "source": {"component": "numawatch", "host": self.host},
            "reportingComponent": "numawatch",
            "reportingInstance": self.host,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        // Events about an object with no namespace live in `default`.
        let path = format!(
            "/api/v1/namespaces/{}/events{query}",
            escape(if namespace.is_empty() { "default" } else { namespace })
        );
        api.post::<IgnoredAny>(&path, &event).await.map(drop)
    }
}
