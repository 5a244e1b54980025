//! Asks the API server whether our credentials may do what the agent does. Nothing is written to find out.

use serde_json::{Value, json};

use crate::decide::doctor::{Finding, Status};
use crate::sources::cluster::{Api, ApiError};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const BLIND_TO_DRA: &str = "does not count pods that lie apart from their DRA devices";

struct Right {
    group: &'static str,
    resource: &'static str,
    verbs: &'static [&'static str],
    severity: Status,
    /// What an agent without it does.
    loss: &'static str,
}

const RIGHTS: [Right; 7] = [
    Right {
        group: "topology.node.k8s.io",
        severity: Status::Problem,
        ..Right::core(
            "noderesourcetopologies",
            &["get", "list", "watch", "create", "update", "patch"],
            "cannot keep its object true",
        )
    },
    Right::core("pods", &["list", "watch"], "cannot tell finished and half-admitted pods from running ones"),
    Right::core("nodes", &["get", "list", "watch"], "cannot follow its Node"),
    Right::core("nodes/configz", &["get"], "does not see settings that the kubelet takes from flags"),
    Right::core("events", &["create"], "cannot report rejected pods, or lasting trouble"),
    Right { group: "resource.k8s.io", ..Right::core("resourceslices", &["list"], BLIND_TO_DRA) },
    Right { group: "resource.k8s.io", ..Right::core("resourceclaims", &["get"], BLIND_TO_DRA) },
];

impl Right {
    const fn core(resource: &'static str, verbs: &'static [&'static str], loss: &'static str) -> Self {
        Self { group: "", resource, verbs, severity: Status::Warning, loss }
    }

    async fn allows(&self, api: &Api, verb: &str, node_name: &str) -> Result<bool, ApiError> {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        // The agent names its node in every request but these.
        let name =
            if resource == "pods" || self.group == "resource.k8s.io" || verb == "create" { "" } else { node_name };
        let asked = json!({
            "group": self.group,
            "resource": resource,
            "subresource": subresource,
            "name": name,
            "verb": verb,
        });
        let answer: Value = api.post(REVIEWS, &json!({"spec": {"resourceAttributes": asked}})).await?;
        Ok(answer["status"]["allowed"] == true)
    }
}

pub(super) async fn lacking(api: &Api, node_name: &str) -> Result<Vec<Finding>, ApiError> {
    let mut findings = Vec::new();
    for right in RIGHTS {
        let mut denied = Vec::new();
        for &verb in right.verbs {
            if !right.allows(api, verb, node_name).await? {
                denied.push(verb);
            }
        }
        if !denied.is_empty() {
            let Right { resource, severity, loss, .. } = right;
            let message = format!("these credentials may not {} {resource}, so an agent {loss}", denied.join(", "));
            let fix = "If they are the agent's, apply its roles again. If not, run this in the agent's pod";
            findings.push(Finding { status: severity, ..Finding::warning("permissions", message, fix) });
        }
    }
    Ok(findings)
}
