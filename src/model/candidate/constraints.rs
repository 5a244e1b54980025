//! Which nodes a pod accepts.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::base::input::null_as_default;
use crate::model::cluster::{Expression, Node, Taint};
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
    pub(crate) priority_class_name: Option<String>,
    pub(crate) runtime_class_name: Option<String>,
    pub(crate) os: Option<Os>,
    #[serde(deserialize_with = "null_as_default")]
    topology_spread_constraints: Vec<Value>,
    security_context: Value,
    scheduler_name: Option<String>,
    preemption_policy: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    scheduling_gates: Vec<Value>,
    #[serde(deserialize_with = "null_as_default")]
    volumes: Vec<Value>,
    #[serde(skip)]
    pub uses_host_ports: bool,
    /// The StatefulSet controller adds volumes of its own.
    #[serde(skip)]
    pub has_claim_templates: bool,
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
        is_required(&self.affinity.pod_affinity) || self.repels_pods() || !self.topology_spread_constraints.is_empty()
    }

    pub(crate) fn repels_pods(&self) -> bool {
        is_required(&self.affinity.pod_anti_affinity)
    }

    /// What can keep it off a node, and takes more than the Node to tell.
    pub(crate) fn beyond_the_node(&self) -> Vec<&'static str> {
        let has_volume = |kind: &str| self.volumes.iter().any(|volume| volume[kind].is_object());
        let must_spread =
            self.topology_spread_constraints.iter().any(|rule| rule["whenUnsatisfiable"] != "ScheduleAnyway");
        let all = [
            (is_required(&self.affinity.pod_affinity), "pod affinity"),
            (self.repels_pods(), "pod anti-affinity"),
            (must_spread, "topology spread constraints"),
            (self.uses_host_ports, "host ports"),
            (
                has_volume("persistentVolumeClaim") || has_volume("ephemeral") || self.has_claim_templates,
                "persistent volumes",
            ),
            (has_volume("hostPath"), "hostPath volumes"),
            (self.is_gated(), "scheduling gates"),
            (self.sets_sysctls(), "sysctls"),
        ];
        all.into_iter().filter_map(|(applies, what)| applies.then_some(what)).collect()
    }

    pub(crate) fn is_gated(&self) -> bool {
        !self.scheduling_gates.is_empty()
    }

    pub(crate) fn has_empty_dir(&self) -> bool {
        self.volumes.iter().any(|volume| volume["emptyDir"].is_object())
    }

    pub(crate) fn scheduler(&self) -> &str {
        self.scheduler_name.as_deref().unwrap_or("default-scheduler")
    }

    pub(crate) fn may_preempt(&self) -> bool {
        self.preemption_policy.as_deref() != Some("Never")
    }

    pub(crate) fn sets_sysctls(&self) -> bool {
        self.security_context["sysctls"].as_array().is_some_and(|sysctls| !sysctls.is_empty())
    }
}

fn is_required(pod_affinity: &Value) -> bool {
    !pod_affinity["requiredDuringSchedulingIgnoredDuringExecution"].is_null()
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
