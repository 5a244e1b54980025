//! Tells the annotations in which tools keep a copy of an object, environment and all, from plain ones.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde_json::Value;

use crate::base::documents;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// How gzip, zip, zlib, zstd and Kubernetes' protobuf begin. Nobody packs a note, so these are not opened.
const PACKED: [&[u8]; 7] =
    [b"\x1f\x8b\x08", b"PK\x03\x04", b"\x78\x01", b"\x78\x9c", b"\x78\xda", b"\x28\xb5\x2f\xfd", b"k8s\0"];
/// Keys that only an object has, or the part of one that holds secrets.
const TELLING_KEYS: [&str; 6] = ["spec", "containers", "initContainers", "stringData", "envFrom", "command"];
/// In base64, anything shorter has no room for a manifest.
const SHORTEST_ENCODED: usize = 32;
/// How many encodings are looked through.
const LAYERS: usize = 4;

pub(super) fn is_copy(name: &str, text: &str) -> bool {
    name == LAST_APPLIED || is_in_text(text, LAYERS)
}

fn is_in_text(text: &str, layers: usize) -> bool {
    let Some(layers) = layers.checked_sub(1) else { return false };
    if !text.contains(':') {
        return decoded(text).is_some_and(|bytes| match str::from_utf8(&bytes) {
            Ok(inner) if !inner.starts_with("k8s\0") => is_in_text(inner, layers),
            _ => is_packed(&bytes),
        });
    }
    if !text.contains(['{', '\n']) {
        return false;
    }
    match documents::all("an annotation".as_ref(), text) {
        Ok(parsed) => parsed.iter().any(|document| is_in(document, layers)),
        // It may have been cut short, or be a diff.
        Err(_) => {
            TELLING_KEYS.iter().any(|key| text.contains(&format!("{key}:")) || text.contains(&format!("{key}\":")))
        }
    }
}

fn is_in(value: &Value, layers: usize) -> bool {
    match value {
        Value::Object(keys) => {
            let has = |key: &str| keys.get(key).is_some_and(|value| value.is_object() || value.is_array());
            let is_patch =
                keys.contains_key("value") && value["path"].as_str().is_some_and(|path| path.starts_with('/'));
            TELLING_KEYS.into_iter().any(has)
                || has("env")
                || has("metadata") && (keys.contains_key("kind") || has("data"))
                || is_patch
                || keys.values().any(|value| is_in(value, layers))
        }
        Value::Array(items) => items.iter().any(|item| is_in(item, layers)),
        Value::String(text) => is_in_text(text, layers),
        _ => false,
    }
}

fn decoded(text: &str) -> Option<Vec<u8>> {
    let digits = text.replace(['\n', '\r', '='], "");
    let bytes = STANDARD_NO_PAD.decode(&digits).or_else(|_| URL_SAFE_NO_PAD.decode(&digits));
    bytes.ok().filter(|_| digits.len() >= SHORTEST_ENCODED)
}

fn is_packed(bytes: &[u8]) -> bool {
    PACKED.iter().any(|start| bytes.starts_with(start))
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;
    use serde_json::json;

    use super::*;

    const JSON: &str = r#"{"metadata":{"name":"a"},"spec":{"containers":[{"env":[{"name":"KEY","value":"x"}]}]}}"#;
    const YAML: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\ndata:\n  key: eA==\n";

    #[test]
    fn a_manifest_is_known_in_any_wrapping() {
        for text in [
            JSON.into(),
            YAML.into(),
            JSON[..60].into(),
            STANDARD.encode(JSON),
            STANDARD.encode(STANDARD.encode(YAML)),
            json!({"previous": JSON}).to_string(),
            json!(JSON).to_string(),
            STANDARD_NO_PAD.encode([&b"\x1f\x8b\x08"[..], &[0xAA; 40]].concat()),
            STANDARD.encode([&b"PK\x03\x04"[..], &[0xAA; 40]].concat()),
            "- type: replace\n  path: /spec/containers/0/env/0/value\n  value: x\n".into(),
        ] {
            assert!(is_copy("any", &text), "{text}");
        }
    }

    #[test]
    fn plain_annotations_are_kept_whatever_their_form() {
        for text in [
            "",
            "see the spec: https://example.com/a",
            "Owned by: team a\nPager: b",
            "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
            r#"[{"name": "sriov", "interface": "net1", "ips": ["10.0.0.1"]}]"#,
            r#"{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "env": "prod"}"#,
            "location / {\n  deny all;\n}",
            "{{ .Values.name }}: x",
        ] {
            assert!(!is_copy("any", text), "{text}");
        }
    }
}
