//! Karpenter's node pools, claims and classes.

use serde_json::Value;

use super::{CONDITIONS, Section, kind};
use crate::report::projection::Shape::{FilledObjects, Object, Objects, TextMap, Texts, Verbatim};
use crate::report::projection::{Field, field, text};

const BUDGET: &[Field] = &[text("Nodes", "/nodes"), text("Schedule", "/schedule"), text("Duration", "/duration")];
const DISRUPTION: &[Field] = &[
    text("ConsolidationPolicy", "/consolidationPolicy"),
    text("ConsolidateAfter", "/consolidateAfter"),
    field("Budgets", "/budgets", Objects(BUDGET)),
];
const CLASS_REF: &[Field] = &[text("Group", "/group"), text("Kind", "/kind"), text("Name", "/name")];
const REQUIREMENT: &[Field] = &[text("Key", "/key"), text("Operator", "/operator"), field("Values", "/values", Texts)];
const SELECTOR_TERM: &[Field] = &[
    text("ID", "/id"),
    text("Name", "/name"),
    text("Alias", "/alias"),
    text("Owner", "/owner"),
    field("Tags", "/tags", TextMap),
];

const fn requirements(pointer: &'static str) -> Field {
    field("Requirements", pointer, FilledObjects(REQUIREMENT)).or(|| Value::Array(Vec::new()))
}

/// Karpenter is installed if one of these is served.
pub(in crate::report) const CORE: [Section; 2] = [
    Section {
        key: "NodePools",
        kind: kind("karpenter.sh/v1", "NodePool"),
        fields: &[&[
            field("Weight", "/spec/weight", Verbatim).or_null(),
            field("Limits", "/spec/limits", TextMap).or_null(),
            field("Disruption", "/spec/disruption", Object(DISRUPTION)).or_null(),
            field("NodeClassRef", "/spec/template/spec/nodeClassRef", Object(CLASS_REF)).or_null(),
            requirements("/spec/template/spec/requirements"),
            CONDITIONS,
        ]],
    },
    Section {
        key: "NodeClaims",
        kind: kind("karpenter.sh/v1", "NodeClaim"),
        fields: &[&[
            text("NodePool", "/metadata/labels/karpenter.sh~1nodepool"),
            field("NodeClassRef", "/spec/nodeClassRef", Object(CLASS_REF)).or_null(),
            requirements("/spec/requirements"),
            text("ProviderID", "/status/providerID"),
            text("NodeName", "/status/nodeName"),
            CONDITIONS,
        ]],
    },
];

pub(in crate::report) const AWS_CLASSES: Section = Section {
    key: "EC2NodeClasses",
    kind: kind("karpenter.k8s.aws/v1", "EC2NodeClass"),
    fields: &[&[
        text("Role", "/spec/role"),
        text("InstanceProfile", "/spec/instanceProfile"),
        text("AMIFamily", "/spec/amiFamily"),
        field("Tags", "/spec/tags", TextMap),
        field("SubnetSelectorTerms", "/spec/subnetSelectorTerms", FilledObjects(SELECTOR_TERM)),
        field("SecurityGroupSelectorTerms", "/spec/securityGroupSelectorTerms", FilledObjects(SELECTOR_TERM)),
        field("AMISelectorTerms", "/spec/amiSelectorTerms", FilledObjects(SELECTOR_TERM)),
        CONDITIONS,
    ]],
};
