//! The Gateway API, and kgateway's extensions to it.

use serde_json::Value;

use super::{CONDITION, CONDITIONS, Section, kind};
use crate::report::projection::Shape::{
    Computed, Count, FilledObjects, Object, Objects, Text, TextMap, Texts, Verbatim,
};
use crate::report::projection::{Field, field, items, list, project, text};

const VERSION: &str = "gateway.networking.k8s.io/v1";

const REF: &[Field] = &[
    text("Group", "/group"),
    text("Kind", "/kind"),
    text("Name", "/name"),
    text("Namespace", "/namespace"),
    text("SectionName", "/sectionName"),
    field("Port", "/port", Verbatim),
    field("Weight", "/weight", Verbatim),
];
const LISTENER: &[Field] = &[
    text("Name", "/name"),
    text("Protocol", "/protocol"),
    field("Port", "/port", Count),
    text("Hostname", "/hostname"),
    text("TLSMode", "/tls/mode"),
    field("CertificateRefs", "/tls/certificateRefs", FilledObjects(REF)),
];
const ADDRESS: &[Field] = &[text("Type", "/type"), text("Value", "/value")];
const ROUTE_RULE: &[Field] = &[
    field("Matches", "/matches", FilledObjects(&[text("PathType", "/path/type"), text("Path", "/path/value")])),
    field("BackendRefs", "/backendRefs", FilledObjects(REF)),
    field("ExtensionRefs", "/filters", Computed(extension_refs)),
];

pub(in crate::report) const STANDARD: [Section; 3] = [
    Section {
        key: "Gateways",
        kind: kind(VERSION, "Gateway"),
        fields: &[&[
            text("GatewayClassName", "/spec/gatewayClassName"),
            field("Listeners", "/spec/listeners", Objects(LISTENER)),
            field("Addresses", "/status/addresses", FilledObjects(ADDRESS)),
            CONDITIONS,
        ]],
    },
    Section {
        key: "GatewayClasses",
        kind: kind(VERSION, "GatewayClass"),
        fields: &[&[
            text("ControllerName", "/spec/controllerName"),
            field("ParametersRef", "/spec/parametersRef", Object(REF)),
            CONDITIONS,
        ]],
    },
    Section {
        key: "HTTPRoutes",
        kind: kind(VERSION, "HTTPRoute"),
        fields: &[&[
            field("Hostnames", "/spec/hostnames", Texts),
            field("ParentRefs", "/spec/parentRefs", FilledObjects(REF)),
            field("Rules", "/spec/rules", Objects(ROUTE_RULE)),
        ]],
    },
];

const SELECTOR: &[Field] =
    &[text("Group", "/group"), text("Kind", "/kind"), field("MatchLabels", "/matchLabels", TextMap)];
const KGATEWAY_COMMON: &[Field] = &[
    field("TargetRefs", "/spec/targetRefs", FilledObjects(REF)),
    field("TargetSelectors", "/spec/targetSelectors", FilledObjects(SELECTOR)),
    field("SpecFields", "/spec", Computed(spec_fields)),
    text("Type", "/spec/type"),
    field("Conditions", "/status", Computed(own_and_ancestors_conditions)),
];
const BACKEND: &[Field] = &[field(
    "Type",
    "/spec",
    Computed(|spec| type_among(spec, &["aws", "static", "dynamicForwardProxy", "gcp", "priorityGroups"])),
)];
const EXTENSION: &[Field] =
    &[field("Type", "/spec", Computed(|spec| type_among(spec, &["extAuth", "extProc", "rateLimit", "jwt", "oauth2"])))];
const PARAMETERS: &[Field] = &[field("Type", "/spec", Computed(|spec| type_among(spec, &["kube", "selfManaged"])))];
const RESPONSE: &[Field] = &[field("StatusCode", "/spec/status", Count)];

pub(in crate::report) const KGATEWAY: [Section; 8] = [
    kgateway("Backends", "Backend", &[KGATEWAY_COMMON, BACKEND]),
    kgateway("BackendConfigPolicies", "BackendConfigPolicy", &[KGATEWAY_COMMON]),
    kgateway("DirectResponses", "DirectResponse", &[KGATEWAY_COMMON, RESPONSE]),
    kgateway("GatewayExtensions", "GatewayExtension", &[KGATEWAY_COMMON, EXTENSION]),
    kgateway("GatewayParameters", "GatewayParameters", &[KGATEWAY_COMMON, PARAMETERS]),
    kgateway("HTTPListenerPolicies", "HTTPListenerPolicy", &[KGATEWAY_COMMON]),
    kgateway("ListenerPolicies", "ListenerPolicy", &[KGATEWAY_COMMON]),
    kgateway("TrafficPolicies", "TrafficPolicy", &[KGATEWAY_COMMON]),
];

const fn kgateway(key: &'static str, name: &'static str, fields: &'static [&'static [Field]]) -> Section {
    Section { key, kind: kind("gateway.kgateway.dev/v1alpha1", name), fields }
}

fn extension_refs(filters: &Value) -> Option<Value> {
    let extensions = items(filters).filter(|filter| filter["type"] == "ExtensionRef");
    list(extensions.filter_map(|filter| Object(REF).read(&filter["extensionRef"])))
}

/// Only the names: the values can hold credentials.
fn spec_fields(spec: &Value) -> Option<Value> {
    let set = spec.as_object()?.iter().filter(|(_, value)| !value.is_null()).map(|(key, _)| key.as_str());
    list(set.filter(|key| !["targetRefs", "targetSelectors"].contains(key)).map(Value::from))
}

fn type_among(spec: &Value, variants: &[&str]) -> Option<Value> {
    Text.read(&spec["type"]).or_else(|| variants.iter().copied().find(|key| !spec[key].is_null()).map(Value::from))
}

fn own_and_ancestors_conditions(status: &Value) -> Option<Value> {
    let holders = std::iter::once(status).chain(items(&status["ancestors"]));
    list(holders.flat_map(|holder| items(&holder["conditions"])).map(|condition| project(CONDITION, condition).into()))
}
