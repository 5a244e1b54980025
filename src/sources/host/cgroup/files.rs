//! The kernel's small text files. Cgroups come and go while they are read, so a missing file is no error.

use std::path::{Path, PathBuf};

use crate::base::input::{InputError, MIB};
use crate::base::units::{CpuSet, NodeId};
use crate::sources::files;
use crate::sources::platform::is_gone;

/// Room for `/proc/stat` on the largest machines.
const LIMIT: usize = 4 * MIB;

pub(super) struct KernelFile {
    path: PathBuf,
    pub text: String,
}

impl KernelFile {
    pub(super) fn read(path: PathBuf) -> Result<Option<Self>, InputError> {
        match files::read_text(&path, LIMIT) {
            Ok(text) => Ok(Some(Self { path, text })),
            Err(InputError::Unreadable { cause, .. }) if is_gone(&cause) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn number(&self, word: &str) -> Result<u64, InputError> {
        word.trim()
            .parse()
            .map_err(|_| self.malformed(format!("expected a whole number, found \"{:.40}\"", word.trim())))
    }

    /// The number in a file that holds nothing else.
    pub(super) fn only_number(&self) -> Result<u64, InputError> {
        self.number(&self.text)
    }

    /// A file that holds a list such as `0-3,8`.
    pub(super) fn id_list(&self) -> Result<CpuSet, InputError> {
        self.text.trim().parse().map_err(|problem| self.malformed(problem))
    }

    /// A word such as `N1=4096`.
    pub(super) fn cell(&self, word: &str) -> Result<(NodeId, u64), InputError> {
        let cell = word.strip_prefix('N').and_then(|cell| cell.split_once('='));
        let cell = cell.and_then(|(node, count)| Some((NodeId(node.parse().ok()?), count)));
        let (node, count) =
            cell.ok_or_else(|| self.malformed(format!("expected a cell like N0=4096, found \"{word:.40}\"")))?;
        Ok((node, self.number(count)?))
    }

    /// The number that follows `key` on its line.
    pub(super) fn find(&self, key: &str) -> Result<Option<u64>, InputError> {
        let after_key = |line| str::split_ascii_whitespace(line).skip_while(|word| *word != key).nth(1);
        self.text.lines().find_map(after_key).map(|word| self.number(word)).transpose()
    }

    pub(super) fn require(&self, key: &str) -> Result<u64, InputError> {
        self.find(key)?.ok_or_else(|| self.malformed(format!("it has no `{key}` line")))
    }

    /// The sum of those keys that this kernel has.
    pub(super) fn sum(&self, keys: &[&str]) -> Result<u64, InputError> {
        keys.iter().try_fold(0u64, |sum, key| Ok(sum.saturating_add(self.find(key)?.unwrap_or(0))))
    }

    pub(super) fn malformed(&self, problem: impl std::fmt::Display) -> InputError {
        InputError::malformed(&self.path, problem)
    }
}

/// The names of the folders in a folder, in order. Links are not followed.
pub(super) fn subfolders(folder: &Path) -> Result<Vec<String>, InputError> {
    let entries = match folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(entries) => entries,
        Err(cause) if is_gone(&cause) => return Ok(Vec::new()),
        Err(cause) => return Err(InputError::unreadable(folder, cause)),
    };
    let folders = entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut names: Vec<String> = folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}
