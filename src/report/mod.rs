//! The cluster workload report, in the format of Fairwinds' workloads plugin.
//!
//! `collect` and `source` talk to the API server; everything else is pure.

mod amount;
mod collect;
mod controllers;
mod image_use;
mod images;
mod inventory;
mod manifests;
mod nodes;
mod owners;
mod pod;
mod projection;
mod sizing;
mod source;
mod workload;
mod zones;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

pub(crate) use collect::{Options, collect};
pub(crate) use controllers::Controller;
pub(crate) use nodes::NodeSummary;
use projection::Record;
pub(crate) use source::Progress;
pub(crate) use zones::Topology;

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Report {
    pub server_version: String,
    creation_time: Timestamp,
    pub source_name: String,
    source_type: &'static str,
    pub nodes: Vec<NodeSummary>,
    namespaces: Vec<Value>,
    pub namespace_counts: Vec<NamespaceCounts>,
    pub controllers: Vec<Controller>,
    pub images: Vec<images::Image>,
    /// Ingresses, services and volume claims.
    #[serde(flatten)]
    pub inventory: Sections,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub karpenter: Option<Sections>,
    #[serde(rename = "GatewayAPI", skip_serializing_if = "Option::is_none")]
    pub gateway_api: Option<GatewayApi>,
    /// The lists that the server refused, with its reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unlisted: BTreeMap<String, String>,
}

/// Arrays by their key. A list that was refused has none.
pub(crate) type Sections = BTreeMap<&'static str, Vec<Record>>;

#[derive(Debug, Serialize)]
pub(crate) struct GatewayApi {
    #[serde(flatten)]
    pub standard: Sections,
    #[serde(rename = "KGateway", skip_serializing_if = "Option::is_none")]
    pub kgateway: Option<Sections>,
}

#[derive(Debug, Serialize)]
pub(crate) struct NamespaceCounts {
    #[serde(rename = "Name")]
    pub name: String,
    /// By key, such as `PodCount`. A kind whose list was refused has none.
    #[serde(flatten)]
    pub counts: BTreeMap<&'static str, usize>,
}
