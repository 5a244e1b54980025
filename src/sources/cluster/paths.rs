//! Where the API server keeps the objects that we read.

use super::escape;
use crate::model::kubelet::PodName;

pub(crate) const NODES: &str = "/api/v1/nodes";
pub(crate) const PODS: &str = "/api/v1/pods";
pub(crate) const NRTS: &str = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies";

pub(crate) fn node(name: &str) -> String {
    format!("{NODES}/{}", escape(name))
}

pub(crate) fn pod(pod: &PodName) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", escape(&pod.namespace), escape(&pod.name))
}

pub(crate) fn nrt(node_name: &str) -> String {
    format!("{NRTS}/{}", escape(node_name))
}

/// A list of this one object, which unlike the object can be watched.
pub(crate) fn only(collection: &str, name: &str) -> String {
    format!("{collection}?fieldSelector=metadata.name%3D{}", escape(name))
}

pub(super) fn nodes_labelled(selector: &str) -> String {
    format!("{NODES}?labelSelector={}", escape(selector))
}

pub(crate) fn pods_on(node_name: &str) -> String {
    format!("{PODS}?fieldSelector=spec.nodeName%3D{}", escape(node_name))
}
