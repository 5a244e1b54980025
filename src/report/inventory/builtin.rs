//! Ingresses, services and volume claims.

use serde_json::Value;

use super::{Section, kind};
use crate::report::projection::Shape::{Computed, Count, Object, Objects, Text, TextMap, Texts, Verbatim};
use crate::report::projection::{Field, Record, field, text};

const LOAD_BALANCER: Field =
    field("LoadBalancer", "/status/loadBalancer/ingress", Objects(&[text("IP", "/ip"), text("Hostname", "/hostname")]));

const BACKEND: &[Field] = &[
    text("ServiceName", "/service/name"),
    field("ServicePort", "/service/port", Computed(port_name_or_number)),
    text("API", "/resource/apiGroup"),
    text("Kind", "/resource/kind"),
    text("Name", "/resource/name"),
];
const PATH: &[Field] = &[
    text("Path", "/path").or_blank(),
    text("PathType", "/pathType"),
    field("Backend", "/backend", Object(BACKEND)).or(|| Record::new().into()),
];
const RULE: &[Field] = &[text("Host", "/host").or_blank(), field("Paths", "/http/paths", Objects(PATH))];
const TLS: &[Field] = &[field("Hosts", "/hosts", Texts), text("SecretName", "/secretName")];

pub(in crate::report) const INGRESSES: Section = Section {
    key: "Ingresses",
    kind: kind("networking.k8s.io/v1", "Ingress"),
    fields: &[&[
        text("IngressClassName", "/spec/ingressClassName"),
        field("Rules", "/spec/rules", Objects(RULE)),
        field("TLS", "/spec/tls", Objects(TLS)),
        field("DefaultBackend", "/spec/defaultBackend", Object(BACKEND)),
        LOAD_BALANCER,
    ]],
};

const PORT: &[Field] = &[
    text("Name", "/name"),
    text("Protocol", "/protocol"),
    field("Port", "/port", Verbatim),
    text("TargetPort", "/targetPort"),
    field("NodePort", "/nodePort", Count),
];

pub(in crate::report) const SERVICES: Section = Section {
    key: "Services",
    kind: kind("v1", "Service"),
    fields: &[&[
        text("Type", "/spec/type"),
        text("ClusterIP", "/spec/clusterIP"),
        field("ClusterIPs", "/spec/clusterIPs", Texts),
        text("ExternalName", "/spec/externalName"),
        field("ExternalIPs", "/spec/externalIPs", Texts),
        field("Selector", "/spec/selector", TextMap),
        field("Ports", "/spec/ports", Objects(PORT)),
        LOAD_BALANCER,
    ]],
};

pub(in crate::report) const VOLUME_CLAIMS: Section = Section {
    key: "PersistentVolumeClaims",
    kind: kind("v1", "PersistentVolumeClaim"),
    fields: &[&[
        // An empty class means "no class", and an absent one "the default class".
        field("StorageClassName", "/spec/storageClassName", Verbatim),
        field("AccessModes", "/spec/accessModes", Texts),
        text("VolumeMode", "/spec/volumeMode"),
        text("VolumeName", "/spec/volumeName"),
        text("RequestStorage", "/spec/resources/requests/storage"),
        text("CapacityStorage", "/status/capacity/storage"),
        text("Phase", "/status/phase"),
    ]],
};

fn port_name_or_number(port: &Value) -> Option<Value> {
    Text.read(&port["name"]).or_else(|| Text.read(&port["number"]))
}
