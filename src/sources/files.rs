//! Reads files from outside, within a size limit and in the encodings that people save.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::documents;
use crate::base::input::{InputError, MIB, overlay};

/// The limit for a configuration file: ours, the kubelet's or a peer's.
pub(crate) const CONFIG_LIMIT: usize = MIB;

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
    // It follows a byte order mark, such as that of the UTF-16 which PowerShell's `>` writes.
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(InputError::malformed(path, "this is not text; save it as UTF-8")),
    }
}

/// What a folder holds, in lexical order.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|cause| InputError::unreadable(folder, cause))?;
    paths.sort();
    Ok(paths)
}

/// The keys of our own configuration file. Later documents are merged over earlier ones.
///
/// This is YAML 1.2, where `off` is a word, and a repeated key is a mistake.
pub(crate) fn read_config(path: &Path) -> Result<Value, InputError> {
    let options = serde_saphyr::options! { with_snippet: false, emit_comments: false, strict_booleans: true };
    let documents = serde_saphyr::from_multiple_with_options(&read_text(path, CONFIG_LIMIT)?, options);
    let mut merged = keys(path, Value::Null)?;
    for document in documents.map_err(|error| documents::yaml_error(path, error))? {
        overlay(&mut merged, keys(path, document)?);
    }
    Ok(merged)
}

/// The keys of the kubelet's or a peer's configuration file, as that program reads them.
pub(crate) fn read_go_config(path: &Path) -> Result<Value, InputError> {
    keys(path, documents::first(path, &read_text(path, CONFIG_LIMIT)?)?)
}

fn keys(path: &Path, document: Value) -> Result<Value, InputError> {
    match document {
        Value::Null => Ok(Value::Object(serde_json::Map::new())),
        Value::Object(_) => Ok(document),
        _ => Err(InputError::malformed(path, "expected lines of the form `key: value`")),
    }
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
