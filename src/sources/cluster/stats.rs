//! Fetches measured use: the kubelet's summary, and the metrics API behind `kubectl top`.

use std::collections::BTreeSet;

use super::{Api, ApiError, escape, paths};
use crate::model::cluster::{Metrics, Summary};

const METRICS_API: &str = "/apis/metrics.k8s.io/v1beta1";

/// Goes through the API server, which takes `get nodes/proxy`.
pub(crate) async fn summary(api: &Api, node_name: &str) -> Result<Summary, ApiError> {
    api.get(&format!("{}/proxy/stats/summary?only_cpu_and_memory=true", paths::node(node_name))).await
}

pub(crate) async fn node_metrics(api: &Api, node_name: &str) -> Result<Metrics, ApiError> {
    api.get(&format!("{METRICS_API}/nodes/{}", escape(node_name))).await
}

/// The API cannot select by node, so this asks for whole namespaces. It also returns those that it could not read.
pub(crate) async fn pod_metrics(api: &Api, namespaces: BTreeSet<&str>) -> (Vec<Metrics>, Vec<(String, ApiError)>) {
    let (mut pods, mut refused) = (Vec::new(), Vec::new());
    for namespace in namespaces {
        let path = format!("{METRICS_API}/namespaces/{}/pods", escape(namespace));
        if let Err(error) = api.for_each(&path, |pod| pods.push(pod)).await {
            refused.push((namespace.to_owned(), error));
        }
    }
    (pods, refused)
}
