//! A Node's extended resources.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::json;

use super::{Api, ApiError, paths};

/// `None` takes a resource off. The kubelet would copy the capacity to `allocatable`, but only with its next status.
pub(crate) async fn set_capacity(api: &Api, node_name: &str, amounts: &[(&str, Option<u64>)]) -> Result<(), ApiError> {
    let amounts: BTreeMap<_, _> =
        amounts.iter().map(|(name, amount)| (name, amount.map(|each| each.to_string()))).collect();
    let patch = json!({"status": {"capacity": amounts, "allocatable": amounts}});
    api.patch::<IgnoredAny>(&format!("{}/status", paths::node(node_name)), &patch).await.map(drop)
}
