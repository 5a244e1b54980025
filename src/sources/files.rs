//! Reads files from outside, within a size limit and in the encodings that people save.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;

use crate::base::input::{InputError, MIB, overlay, parse_documents};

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
