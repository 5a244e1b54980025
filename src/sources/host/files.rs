//! The kernel's file formats: numbers, lists and masks, and folders with a number in their name.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::base::input::InputError;
use crate::base::units::CpuSet;
use crate::sources::files::{self, optional};

/// Sixteen pages. The longest real file, a list of every other CPU out of 8192, takes five.
const FILE_LIMIT: usize = 64 << 10;

/// A file's text, or `None` if this kernel has no such file.
pub(super) fn text(path: &Path) -> Result<Option<String>, InputError> {
    // Some kernels end their lists with a NUL byte.
    let padding = |c: char| c.is_whitespace() || c == '\0';
    let text = optional(files::read_text(path, FILE_LIMIT))?;
    Ok(text.map(|text| text.trim_matches(padding).to_owned()))
}

/// Parses a file that may be absent. `expected` tells the user what a malformed one should hold.
pub(super) fn parsed<T>(
    path: &Path,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, InputError> {
    let Some(text) = text(path)? else { return Ok(None) };
    parse(&text).map(Some).ok_or_else(|| {
        let start: String = text.chars().take(40).collect();
        InputError::malformed(path, format!("expected {expected}, but found {start:?}"))
    })
}

pub(super) fn number<T: FromStr>(path: &Path) -> Result<Option<T>, InputError> {
    parsed(path, "a whole number", |text| text.parse().ok())
}

pub(super) fn list(path: &Path) -> Result<Option<CpuSet>, InputError> {
    parsed(path, "a list like 0-3,8", |text| text.parse().ok())
}

/// A set of CPUs, from the first of these files that exists. Old kernels have only the masks.
pub(super) fn cpus(folder: &Path, names: &[&str]) -> Result<Option<CpuSet>, InputError> {
    for name in names {
        let path = folder.join(name);
        let cpus = if name.ends_with("list") {
            list(&path)?
        } else {
            parsed(&path, "a hexadecimal mask like 00ff,0000000f", mask)?
        };
        if cpus.is_some() {
            return Ok(cpus);
        }
    }
    Ok(None)
}

/// A mask is 32-bit words, the highest first.
fn mask(text: &str) -> Option<CpuSet> {
    let mut cpus = CpuSet::default();
    for (base, word) in (0..).step_by(32).zip(text.rsplit(',')) {
        let word = u32::from_str_radix(word, 16).ok()?;
        cpus.extend((0..32).filter(|bit| word >> bit & 1 == 1).map(|bit| base + bit));
    }
    Some(cpus)
}

/// The entries named `<prefix><number><suffix>`, in numeric order. An absent folder has none.
pub(super) fn numbered<N: FromStr + Ord>(
    folder: &Path,
    prefix: &str,
    suffix: &str,
) -> Result<Vec<(N, PathBuf)>, InputError> {
    let unreadable = |cause| InputError::unreadable(folder, cause);
    let mut found = Vec::new();
    for entry in optional(folder.read_dir().map_err(unreadable))?.into_iter().flatten() {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name();
        let digits = name.to_str().and_then(|name| name.strip_prefix(prefix)?.strip_suffix(suffix));
        if let Some(number) = digits.and_then(|digits| digits.parse().ok()) {
            found.push((number, entry.path()));
        }
    }
    found.sort_unstable();
    Ok(found)
}
