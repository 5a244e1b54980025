//! Copies chosen fields of an API object into the report, by a table.
//!
//! Custom resources can hold anything, so a value of an unexpected shape counts as unset.

use serde_json::{Map, Value};

use super::manifests;

pub(crate) type Record = Map<String, Value>;

/// One key of the report, and the JSON pointer that it is read from.
pub(super) struct Field {
    key: &'static str,
    pointer: &'static str,
    shape: Shape,
    /// What is written when the value is empty. `None` leaves the key out.
    fallback: Option<fn() -> Value>,
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// A string; a number or boolean becomes one.
    Text,
    Texts,
    TextMap,
    /// An integer, where 0 means unset.
    Count,
    /// Any scalar as it is, even `0` or `""`.
    Verbatim,
    Object(&'static [Field]),
    Objects(&'static [Field]),
    /// Without those of which no field is set.
    FilledObjects(&'static [Field]),
    Computed(fn(&Value) -> Option<Value>),
}

/// A key that is left out when its value is empty.
pub(super) const fn field(key: &'static str, pointer: &'static str, shape: Shape) -> Field {
    Field { key, pointer, shape, fallback: None }
}

pub(super) const fn text(key: &'static str, pointer: &'static str) -> Field {
    field(key, pointer, Shape::Text)
}

impl Field {
    pub(super) const fn or(self, fallback: fn() -> Value) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    pub(super) const fn or_null(self) -> Self {
        self.or(|| Value::Null)
    }

    pub(super) const fn or_blank(self) -> Self {
        self.or(|| "".into())
    }
}

impl Shape {
    /// `None` if the value is empty.
    pub(super) fn read(self, value: &Value) -> Option<Value> {
        match self {
            Self::Text => match value {
                Value::String(text) => (!text.is_empty()).then(|| value.clone()),
                Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
                _ => None,
            },
            Self::Texts => list(items(value).filter_map(|item| Self::Text.read(item))),
            Self::TextMap => {
                let entry = |(key, value): (&String, _)| (key.clone(), Self::Text.read(value).unwrap_or("".into()));
                filled(value.as_object()?.iter().map(entry).collect())
            }
            Self::Count => value.as_i64().filter(|count| *count != 0).map(Value::from),
            Self::Verbatim => (value.is_string() || value.is_number() || value.is_boolean()).then(|| value.clone()),
            Self::Object(fields) => filled(project(fields, value)),
            Self::Objects(fields) => list(items(value).map(|item| project(fields, item).into())),
            Self::FilledObjects(fields) => list(items(value).filter_map(|item| filled(project(fields, item)))),
            Self::Computed(compute) => compute(value),
        }
    }
}

pub(super) fn project(fields: &[Field], object: &Value) -> Record {
    let entry = |field: &Field| {
        let found = object.pointer(field.pointer).and_then(|value| field.shape.read(value));
        Some((field.key.to_owned(), found.or_else(|| Some(field.fallback?()))?))
    };
    fields.iter().filter_map(entry).collect()
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn list(items: impl Iterator<Item = Value>) -> Option<Value> {
    let items: Vec<Value> = items.collect();
    (!items.is_empty()).then(|| items.into())
}

fn filled(record: Record) -> Option<Value> {
    (!record.is_empty()).then(|| record.into())
}

/// Removes the bookkeeping that no report should carry.
pub(super) fn scrub(object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    metadata.remove("managedFields");
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.retain(|name, text| !manifests::is_copy(name, text.as_str().unwrap_or_default()));
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Shape::*;
    use super::*;

    const NAMED: &[Field] = &[text("Name", "/name")];
    const FIELDS: &[Field] = &[
        text("Text", "/a").or_blank(),
        field("Texts", "/a", Texts),
        field("Map", "/a", TextMap).or_null(),
        field("Count", "/a", Count),
        field("Verbatim", "/a", Verbatim),
        field("Filled", "/a", FilledObjects(NAMED)),
    ];

    #[test]
    fn a_value_of_another_shape_is_unset() {
        let projected = |value: Value| Value::from(project(FIELDS, &json!({"a": value})));
        assert_eq!(projected(json!(null)), json!({"Text": "", "Map": null}));
        assert_eq!(projected(json!(0)), json!({"Text": "0", "Map": null, "Verbatim": 0}));
        assert_eq!(projected(json!({"cpu": 8, "x": ""})), json!({"Text": "", "Map": {"cpu": "8", "x": ""}}));
        assert_eq!(
            projected(json!([7, {}, {"name": "n"}])),
            json!({"Text": "", "Map": null, "Texts": ["7"], "Filled": [{"Name": "n"}]})
        );
    }
}
