//! YAML and JSON as Kubernetes' own programs read them: by YAML 1.1, where a repeated key's last value wins.

use std::cell::Cell;
use std::fmt;
use std::path::Path;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, MergeKeyPolicy, NonFiniteFloatPolicy};

use super::input::InputError;

/// Keys and values in one file. A value takes up to 700 bytes in memory, so a limit on the file's size is not enough.
const MOST_NODES: usize = 2_000_000;
const MERGE: &str = "<<";

thread_local! {
    /// What is left of `MOST_NODES`. The parsers' entry points for several documents pass no state of ours.
    static NODES_LEFT: Cell<usize> = const { Cell::new(0) };
}

/// The documents of a text, without the empty ones, as kubectl reads them.
pub(crate) fn all(path: &Path, text: &str) -> Result<Vec<Value>, InputError> {
    let documents = match json(text, usize::MAX) {
        Some(stream) => stream.map_err(|error| InputError::malformed(path, error))?,
        None => serde_saphyr::from_multiple_with_options(text, options()).map_err(|error| yaml_error(path, error))?,
    };
    Ok(documents.into_iter().map(|Node(value)| value).filter(|document| !document.is_null()).collect())
}

/// The first document, as the kubelet reads its configuration. What follows is not looked at.
pub(crate) fn first(path: &Path, text: &str) -> Result<Value, InputError> {
    let document = match json(text, 1) {
        Some(stream) => stream.map_err(|error| InputError::malformed(path, error))?.pop(),
        None => {
            let first = serde_saphyr::read_with_options(&mut text.as_bytes(), options()).next();
            first.transpose().map_err(|error| yaml_error(path, error))?
        }
    };
    Ok(document.map_or(Value::Null, |Node(value)| value))
}

/// Up to `most` objects of a JSON stream, or `None` if the text is YAML. Either way a new count of nodes begins.
fn json(text: &str, most: usize) -> Option<serde_json::Result<Vec<Node>>> {
    NODES_LEFT.set(MOST_NODES);
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut objects = Vec::new();
    let read = serde_json::Deserializer::from_str(text).into_iter().take(most).try_for_each(|object| {
        objects.push(object?);
        Ok(())
    });
    // YAML can start with a brace too. kubectl takes it for that unless two JSON objects have come.
    if read.as_ref().is_err_and(|error: &serde_json::Error| !error.is_data()) && objects.len() < 2 {
        NODES_LEFT.set(MOST_NODES);
        return None;
    }
    Some(read.map(|()| objects))
}

/// The parser's own budget bounds nesting (64 levels) and what aliases expand to. `Node` counts the rest.
pub(crate) fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        legacy_octal_numbers: true,
        ignore_binary_tag_for_string: true,
        bom_inside_document_as_content: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        budget: serde_saphyr::budget! {
            max_documents: MOST_NODES,
            max_events: 4 * MOST_NODES,
            max_nodes: 2 * MOST_NODES,
            max_aliases: MOST_NODES,
            max_merge_keys: MOST_NODES,
            enforce_alias_anchor_ratio: false,
        },
    }
}

pub(crate) fn yaml_error(path: &Path, error: serde_saphyr::Error) -> InputError {
    InputError::malformed(path, error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
}

/// A value, counted as it is made.
struct Node(Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Builder.deserialize(deserializer).map(Self)
    }
}

struct Builder;

impl<'de> DeserializeSeed<'de> for Builder {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        let over = || de::Error::custom(format!("it is over the limit of {MOST_NODES} keys and values for one file"));
        NODES_LEFT.set(NODES_LEFT.get().checked_sub(1).ok_or_else(over)?);
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(entry) = entries.next_entry_seed(Self, Self)? {
            match entry {
                // Against YAML's rule, Go's parser lets a merge replace the keys that are written above it.
                (key, Value::Object(merged)) if key == MERGE => map.extend(merged),
                (key, Value::Array(merged)) if key == MERGE => {
                    for each in merged.into_iter().rev() {
                        map.extend(Map::deserialize(each).map_err(de::Error::custom)?);
                    }
                }
                (Value::Object(_) | Value::Array(_), _) => return Err(de::Error::custom("a key must be a word")),
                (Value::String(key), value) => _ = map.insert(key, value),
                (key, value) => _ = map.insert(key.to_string(), value),
            }
        }
        Ok(map.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(Self).transpose()).collect()
    }

    /// Go writes 3.0 as 3, so it can fill a field for whole numbers.
    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(if number as i64 as f64 == number { (number as i64).into() } else { number.into() })
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Vec<Value>, String> {
        all("f".as_ref(), text).map_err(|error| error.to_string())
    }

    #[test]
    fn where_yaml_1_2_differs_kubectls_reading_holds() {
        for (text, expected) in [
            ("a: [yes, Off, 010, 0x1F, 1_000, 3.0]", json!({"a": [true, false, 8, 31, 1000, 3]})),
            ("{a: 1, a: 2, on: 3, 0x10: 4}", json!({"a": 2, "true": 3, "16": 4})),
            ("{a: 1, <<: [{a: 2, b: 2}, {a: 3, c: 3}], b: 4}", json!({"a": 2, "b": 4, "c": 3})),
        ] {
            assert_eq!(read(text), Ok(vec![expected]), "{text}");
        }
    }

    #[test]
    fn many_documents_are_read_in_either_notation() {
        assert_eq!(read(&"{\"a\": 1}\n".repeat(2000)).unwrap().len(), 2000);
        assert_eq!(read(&"{\"a\": 1}\n---\n".repeat(2000)).unwrap().len(), 2000);
    }

    #[test]
    fn what_follows_the_first_document_may_be_anything() {
        for text in ["a: 1\n---\na: [", "{\"a\": 1}\n---\na: 2", "# note\n---\na: 1\n...\n"] {
            assert_eq!(first("f".as_ref(), text).unwrap(), json!({"a": 1}), "{text}");
        }
    }

    #[test]
    fn what_would_fill_the_memory_or_the_stack_is_refused() {
        let wide = format!("{{\"a\": [{}0]}}", "0,".repeat(MOST_NODES));
        assert!(read(&wide).unwrap_err().contains("over the limit of 2000000 keys and values"));
        assert!(read(&format!("{}0{}", "{\"a\":".repeat(5000), "}".repeat(5000))).is_err());
        assert!(read(&format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(5000))).is_err());
    }
}
