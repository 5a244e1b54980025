//! Runs the built program, and makes files for it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const TWO_SOCKETS: &str = "sysfs-fixtures/two-sockets";
/// A real kubelet's node with every part: pods, Node, checkpoints, configuration and cgroups.
pub const FULL_SNAPSHOT: &str = "tests/data/snapshot-v1-full.json";

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn numawatch(arguments: &[&str]) -> Outcome {
    numawatch_with(&[], arguments)
}

/// Nothing of the caller's environment gets through, so no test can find a real cluster.
pub fn numawatch_with(variables: &[(&str, &str)], arguments: &[&str]) -> Outcome {
    let program = std::env::var_os("NUMAWATCH_BIN").unwrap_or(env!("CARGO_BIN_EXE_numawatch").into());
    let output = Command::new(program)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env_clear()
        .env("KUBECONFIG", "/nonexistent")
        .envs(variables.iter().copied())
        .args(arguments)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Outcome {
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// Asserts a clean failure whose message has all these parts.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (Some(2), ""), "{}", self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "{part:?} is not in: {}", self.stderr);
        }
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A folder that is removed when the test ends.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn copy_of(fixture: &str) -> Self {
        let scratch = Self::new();
        copy_tree(&in_repository(fixture), scratch.0.path());
        scratch
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    /// Returns the file's whole path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = format!("{}/{name}", self.path());
        fs::write(&path, content).unwrap();
        path
    }
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// The names of the resources that an object's first zone lists.
pub fn resource_names(object: &Value) -> Vec<&str> {
    object["zones"][0]["resources"].as_array().unwrap().iter().map(|each| each["name"].as_str().unwrap()).collect()
}

pub fn attribute<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["attributes"].as_array().unwrap().iter().find(|each| each["name"] == name)?["value"].as_str()
}
