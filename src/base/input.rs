//! Reading files from outside: size limits, encodings, JSON and YAML, and errors that name the file.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Deserializer;
use serde::de::{self, DeserializeOwned};
use serde_json::Value;

pub(crate) const MIB: usize = 1 << 20;
/// The limit for a configuration file: ours, the kubelet's or a peer's.
pub(crate) const CONFIG_LIMIT: usize = MIB;

#[derive(Debug, thiserror::Error)]
pub(crate) enum InputError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is over the limit of {} for such a file; check that it is the right one", path.display(), crate::base::text::bytes(*limit as u64))]
    TooLarge { path: PathBuf, limit: usize },
    #[error("{}: {problem}", path.display())]
    Malformed { path: PathBuf, problem: String },
}

impl InputError {
    pub(crate) fn unreadable(path: &Path, cause: io::Error) -> Self {
        Self::Unreadable { path: path.to_owned(), cause }
    }

    pub(crate) fn malformed(path: &Path, problem: impl Display) -> Self {
        Self::Malformed { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Unreadable { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}

/// Turns "no such file" into `None`, and leaves other errors as they are.
pub(crate) fn optional<T>(result: Result<T, InputError>) -> Result<Option<T>, InputError> {
    match result {
        Err(error) if error.is_absent() => Ok(None),
        other => other.map(Some),
    }
}

/// A file's text without its byte order mark. The path `-` is standard input.
pub(crate) fn read_text(path: &Path, limit: usize) -> Result<String, InputError> {
    let mut bytes = Vec::new();
    let cap = limit as u64 + 1;
    let read = if path == Path::new("-") {
        io::stdin().take(cap).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| {
            bytes.reserve_exact(file.metadata()?.len().min(cap) as usize);
            file.take(cap).read_to_end(&mut bytes)
        })
    };
    read.map_err(|cause| InputError::unreadable(path, cause))?;
    if bytes.len() > limit {
        return Err(InputError::TooLarge { path: path.to_owned(), limit });
    }
    decode(bytes).ok_or_else(|| InputError::malformed(path, "this is not text; save it as UTF-8"))
}

/// UTF-16 is what PowerShell's `>` writes.
fn decode(bytes: Vec<u8>) -> Option<String> {
    let utf16 = |body: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = body.as_chunks();
        char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok().filter(|_| odd.is_empty())
    };
    match bytes.as_slice() {
        [0xFF, 0xFE, body @ ..] => utf16(body, u16::from_le_bytes),
        [0xFE, 0xFF, body @ ..] => utf16(body, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, body @ ..] => String::from_utf8(body.to_vec()).ok(),
        _ => String::from_utf8(bytes).ok(),
    }
}

/// Parses JSON; an error names the field, line and column.
pub(crate) fn parse_json<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, InputError> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut parser).map_err(|error| InputError::malformed(path, error))?;
    parser.end().map_err(|error| InputError::malformed(path, error))?;
    Ok(value)
}

/// Reads a typed value out of a parsed document; an error names the field.
pub(crate) fn from_value<T: DeserializeOwned>(path: &Path, value: Value) -> Result<T, InputError> {
    serde_path_to_error::deserialize(value).map_err(|error| InputError::malformed(path, error))
}

/// How all YAML is parsed. The parser's own budget bounds nesting (64 levels) and alias expansion.
pub(crate) fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! { with_snippet: false, emit_comments: false, strict_booleans: true }
}

/// The documents of a YAML or JSON text, without the empty ones.
pub(crate) fn parse_documents(path: &Path, text: &str) -> Result<Vec<Value>, InputError> {
    if let Ok(document @ Value::Object(_)) = serde_json::from_str(text) {
        return Ok(vec![document]);
    }
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, yaml_options()).map_err(|error| {
        InputError::malformed(path, error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
    })?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// A configuration file's keys. Later documents of the file are merged over earlier ones.
pub(crate) fn read_config(path: &Path) -> Result<Value, InputError> {
    let mut merged = Value::Object(serde_json::Map::new());
    for document in parse_documents(path, &read_text(path, CONFIG_LIMIT)?)? {
        if !document.is_object() {
            return Err(InputError::malformed(path, "expected lines of the form `key: value`"));
        }
        overlay(&mut merged, document);
    }
    Ok(merged)
}

/// Maps merge; anything else, `null` included, replaces what was there.
pub(crate) fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top,
    }
}

/// After [`overlay`], this completes a JSON merge patch.
pub(crate) fn drop_nulls(value: &mut Value) {
    if let Value::Object(keys) = value {
        keys.retain(|_, value| !value.is_null());
        keys.values_mut().for_each(drop_nulls);
    }
}

/// Deserializes a string through `FromStr`, and a bare number or boolean as if it had been quoted.
pub(crate) fn scalar<'de, D, T>(deserializer: D, expected: &'static str) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    struct Scalar<T>(&'static str, std::marker::PhantomData<T>);

    impl<T: FromStr<Err: Display>> de::Visitor<'_> for Scalar<T> {
        type Value = T;
        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
        fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
        fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
        fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
        fn visit_bool<E: de::Error>(self, flag: bool) -> Result<T, E> {
            self.visit_str(&flag.to_string())
        }
    }

    deserializer.deserialize_any(Scalar(expected, std::marker::PhantomData))
}

/// For `deserialize_with`: Go writes an empty list or map as `null`.
pub(crate) fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn config(bytes: impl AsRef<[u8]>) -> Result<Value, InputError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_config(file.path())
    }

    #[test]
    fn files_as_people_save_them_read_alike() {
        let utf16: Vec<u8> = "\u{feff}a: 1\r\nb: [x]\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [
            b"a: 1\nb: [x]".as_slice(),
            b"\xEF\xBB\xBF# note\r\na: 1 # why\r\nb:\r\n- x\r\n",
            b"---\n---\na: 1\n---\nb: [x]\n...\n",
            b"{\n\t\"a\": 1,\n\t\"b\": [\"x\"]\n}",
            &utf16,
        ] {
            assert_eq!(config(saved).unwrap(), json!({"a": 1, "b": ["x"]}));
        }
        assert_eq!(config("a:\n".to_owned() + &"  # note\n".repeat(200) + "  - 1").unwrap(), json!({"a": [1]}));
    }

    #[test]
    fn oversized_deep_and_exploding_files_are_refused() {
        assert!(matches!(config(" ".repeat(CONFIG_LIMIT + 1)), Err(InputError::TooLarge { .. })));
        assert!(config(format!("a: {}{}", "[".repeat(5000), "]".repeat(5000))).is_err());
        let aliases = |level: usize| format!("l{}: &l{0} [{}]\n", level + 1, format!("*l{level},").repeat(9));
        assert!(config("l0: &l0 x\n".to_owned() + &(0..12).map(aliases).collect::<String>()).is_err());
    }

    #[test]
    fn a_syntax_error_names_its_line() {
        assert!(config("a: 1\nb: c: d\n").unwrap_err().to_string().contains("line 2"));
    }
}
