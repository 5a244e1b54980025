//! Which nodes a pod accepts.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::base::input::null_as_default;
use crate::model::cluster::{Node, Taint};
use crate::model::rules::{Gate, Rules};

/// The fields of a pod's spec that matter only before it runs.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Constraints {
    #[serde(deserialize_with = "null_as_default")]
    node_selector: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default")]
    affinity: Affinity,
    #[serde(deserialize_with = "null_as_default")]
    tolerations: Vec<Toleration>,
    pub(super) priority_class_name: Option<String>,
    pub(crate) runtime_class_name: Option<String>,
    pub(crate) os: Option<Os>,
    #[serde(deserialize_with = "null_as_default")]
    topology_spread_constraints: Vec<Value>,
    security_context: Value,
    #[serde(skip)]
    pub uses_host_ports: bool,
    /// The DaemonSet controller adds tolerations for the node's conditions.
    #[serde(skip)]
    pub is_daemon: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Os {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Option<NodeAffinity>,
    pod_affinity: Value,
    pod_anti_affinity: Value,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeAffinity {
    required_during_scheduling_ignored_during_execution: Option<NodeSelector>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    #[serde(default, deserialize_with = "null_as_default")]
    match_expressions: Vec<Expression>,
    #[serde(default, deserialize_with = "null_as_default")]
    match_fields: Vec<Expression>,
}

#[derive(Clone, Debug, Deserialize)]
struct Expression {
    key: String,
    operator: Operator,
    #[serde(default, deserialize_with = "null_as_default")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Toleration {
    #[serde(deserialize_with = "null_as_default")]
    key: String,
    #[serde(deserialize_with = "null_as_default")]
    operator: String,
    #[serde(deserialize_with = "null_as_default")]
    value: String,
    #[serde(deserialize_with = "null_as_default")]
    effect: String,
}

impl Constraints {
    /// What the node fails to match, if anything.
    ///
    /// `GetRequiredNodeAffinity` in `component-helpers/scheduling/corev1/nodeaffinity/nodeaffinity.go`, 1.32 to 1.36.
    pub(crate) fn mismatch(&self, node: &Node) -> Option<String> {
        let labels = &node.metadata.labels;
        if let Some((key, value)) = self.node_selector.iter().find(|(key, value)| labels.get(*key) != Some(value)) {
            return Some(format!("the node lacks the label {key}={value} of its nodeSelector"));
        }
        let required =
            self.affinity.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()?;
        let matches = |term: &Term| {
            term.match_expressions.len() + term.match_fields.len() > 0
                && term.match_expressions.iter().all(|expression| expression.matches(labels.get(&expression.key)))
                && term.match_fields.iter().all(|expression| expression.matches(Some(&node.metadata.name)))
        };
        (!required.node_selector_terms.iter().any(matches))
            .then(|| "the node matches no term of its node affinity".into())
    }

    /// `ToleratesTaint` in `api/core/v1/toleration.go`, 1.32 to 1.36.
    pub(crate) fn tolerates(&self, taint: &Taint, rules: &Rules) -> bool {
        let covers = |toleration: &Toleration| {
            (toleration.effect.is_empty() || toleration.effect == taint.effect)
                && (toleration.key.is_empty() || toleration.key == taint.key)
                && toleration.takes(&taint.value, rules)
        };
        // The API server gives these two to every pod, so that it outlives a short outage.
        let is_outage = matches!(taint.key.as_str(), "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable");
        let is_for_daemons = taint.key.starts_with("node.kubernetes.io/")
            && (taint.key.ends_with("-pressure") || taint.key.ends_with("/unschedulable"));
        self.tolerations.iter().any(covers)
            || (is_outage && taint.effect == "NoExecute")
            || (self.is_daemon && is_for_daemons)
    }

    pub(crate) fn depends_on_other_pods(&self) -> bool {
        let is_required = |rules: &Value| !rules["requiredDuringSchedulingIgnoredDuringExecution"].is_null();
        is_required(&self.affinity.pod_affinity)
            || is_required(&self.affinity.pod_anti_affinity)
            || !self.topology_spread_constraints.is_empty()
    }

    pub(crate) fn sets_sysctls(&self) -> bool {
        self.security_context["sysctls"].as_array().is_some_and(|sysctls| !sysctls.is_empty())
    }
}

impl Toleration {
    fn takes(&self, value: &str, rules: &Rules) -> bool {
        // No plus sign and no leading zero.
        let number = |text: &str| text.parse::<i64>().ok().filter(|number| number.to_string() == text);
        let order =
            || Some(number(value)?.cmp(&number(&self.value)?)).filter(|_| rules.is_on(Gate::COMPARING_TOLERATIONS));
        match self.operator.as_str() {
            "Exists" => true,
            "Gt" => order().is_some_and(Ordering::is_gt),
            "Lt" => order().is_some_and(Ordering::is_lt),
            _ => self.value == value,
        }
    }
}

impl Expression {
    fn matches(&self, label: Option<&String>) -> bool {
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = number(label).zip(number(self.values.first()));
        let is_listed = label.is_some_and(|label| self.values.contains(label));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::Gt => numbers.is_some_and(|(label, bound)| label > bound),
            Operator::Lt => numbers.is_some_and(|(label, bound)| label < bound),
        }
    }
}
