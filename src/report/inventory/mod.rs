//! The kinds that the report lists one by one, and which of their fields it shows.

pub(super) mod builtin;
pub(super) mod gateway;
pub(super) mod karpenter;

use serde_json::Value;

use super::projection::Shape::{Objects, TextMap};
use super::projection::{Field, Record, field, project, scrub, text};

/// A kind of API object.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kind<'a> {
    pub api_version: &'a str,
    pub name: &'a str,
}

pub(super) const fn kind<'a>(api_version: &'a str, name: &'a str) -> Kind<'a> {
    Kind { api_version, name }
}

impl<'a> Kind<'a> {
    /// Empty for the core group.
    pub(super) fn group(self) -> &'a str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Of the groups that the report reads.
    pub(super) fn is_built_in(self) -> bool {
        ["", "apps", "batch", "networking.k8s.io"].contains(&self.group())
    }
}

/// One array of the report.
pub(super) struct Section {
    pub key: &'static str,
    pub kind: Kind<'static>,
    fields: &'static [&'static [Field]],
}

pub(super) const IDENTITY: &[Field] = &[
    text("Name", "/metadata/name"),
    text("Namespace", "/metadata/namespace"),
    text("UID", "/metadata/uid"),
    field("Labels", "/metadata/labels", TextMap).or_null(),
    field("Annotations", "/metadata/annotations", TextMap).or_null(),
];

const CONDITION: &[Field] = &[
    text("Type", "/type"),
    text("Status", "/status"),
    text("Reason", "/reason"),
    text("Message", "/message"),
    text("LastTransitionTime", "/lastTransitionTime"),
];
const CONDITIONS: Field = field("Conditions", "/status/conditions", Objects(CONDITION));

impl Section {
    pub(super) fn record(&self, mut object: Value) -> Record {
        scrub(&mut object);
        let mut record = project(IDENTITY, &object);
        // The items of a built-in kind's list do not say what they are.
        record.insert("Kind".into(), self.kind.name.into());
        record.insert("APIVersion".into(), self.kind.api_version.into());
        record.extend(self.fields.iter().flat_map(|fields| project(fields, &object)));
        record
    }
}

/// A record's namespace and name, which is the order of every array.
pub(super) fn identity(record: &Record) -> (&str, &str) {
    let text = |key| record.get(key).and_then(Value::as_str).unwrap_or_default();
    (text("Namespace"), text("Name"))
}
