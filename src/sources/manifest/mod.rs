//! Finding the pods in Kubernetes manifests.

mod field;
mod finder;
mod knative;
mod kserve;
mod kubevirt;
mod pod;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::input::{self, InputError, MIB};
use crate::base::{documents, text};
use crate::model::candidate::Candidate;
use crate::sources::files;
use field::Field;

const LIMIT: usize = 16 * MIB;
/// Finding a fault's line parses the text again, so only the first few of a file get one.
const LOCATED_DOUBTS: usize = 3;
/// The files that kubectl takes from a folder.
const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// A pod, or one pod template of a workload.
#[derive(Debug)]
pub(crate) struct Workload {
    pub kind: String,
    /// `None` leaves it to whoever applies the file.
    pub namespace: Option<String>,
    pub name: String,
    pub pod: Candidate,
    /// How many such pods it runs at once, at least.
    pub replicas: u32,
    /// What its controller adds that the cluster's settings may change.
    pub assumed: Vec<String>,
}

/// An object that seems to make pods, which could not be worked out.
#[derive(Debug)]
pub(crate) struct Unjudged {
    pub kind: String,
    pub name: String,
    pub why: String,
}

impl Display for Unjudged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} is not judged: {}", self.kind, self.name, self.why)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub workloads: Vec<Workload>,
    pub unjudged: Vec<Unjudged>,
    /// The kinds that make no pods.
    other_kinds: BTreeSet<String>,
}

/// Reads files, folders and `-`, as `kubectl -f` does. It is an error if nothing in them seems to make a pod.
pub(crate) fn read(paths: &[PathBuf], recursive: bool) -> Result<Found, InputError> {
    let mut found = Found::default();
    for path in paths {
        for file in if path.is_dir() { manifests_in(path, recursive)? } else { vec![path.clone()] } {
            found.add(origin(&file), &files::read_text(&file, LIMIT)?)?;
        }
    }
    found.unless_empty(text::some_of(paths.iter().map(|path| origin(path).display())).as_ref())
}

/// A pod from the API server.
pub(crate) fn candidate(pod: &Value) -> anyhow::Result<Candidate> {
    pod::candidate(&Field::root(pod)).map_err(|fault| anyhow::anyhow!("{fault}"))
}

/// Every pod in some YAML or JSON documents.
#[cfg(test)]
pub(crate) fn parse(origin: &Path, text: &str) -> Result<Found, InputError> {
    let mut found = Found::default();
    found.add(origin, text)?;
    found.unless_empty(origin)
}

fn origin(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("standard input") } else { path }
}

/// In lexical order. Like kubectl, it follows no link to a folder.
fn manifests_in(folder: &Path, recursive: bool) -> Result<Vec<PathBuf>, InputError> {
    let mut found = Vec::new();
    for path in files::entries(folder)? {
        if !path.is_dir() && EXTENSIONS.iter().any(|known| path.extension() == Some(known.as_ref())) {
            found.push(path);
        } else if recursive && path.is_dir() && !path.is_symlink() {
            found.extend(manifests_in(&path, true)?);
        }
    }
    Ok(found)
}

impl Found {
    fn add(&mut self, origin: &Path, text: &str) -> Result<(), InputError> {
        let documents = documents::all(origin, text).map_err(|error| match error {
            InputError::Malformed { problem, .. } if text.contains("{{") => unrendered(origin, problem),
            other => other,
        })?;
        let mut doubts = Vec::new();
        for (index, mut document) in documents.into_iter().enumerate() {
            // As `kubectl apply` does.
            input::drop_nulls(&mut document);
            match finder::search(&Field::root(&document), self) {
                Ok(found) => doubts.extend(found.into_iter().map(|doubt| (index, doubt))),
                Err(fault) => {
                    drop(document);
                    return Err(InputError::malformed(origin, fault.located(text, index)));
                }
            }
        }
        for (number, (index, finder::Doubt { kind, name, fault })) in doubts.into_iter().enumerate() {
            let fault = if number < LOCATED_DOUBTS { fault.located(text, index) } else { fault.to_string() };
            self.unjudged.push(Unjudged { kind, name, why: format!("{}: {fault}", origin.display()) });
        }
        Ok(())
    }

    fn unless_empty(self, origin: &Path) -> Result<Self, InputError> {
        if self.workloads.len() + self.unjudged.len() > 0 {
            return Ok(self);
        }
        let only = if self.other_kinds.is_empty() { "" } else { ", only " };
        let kinds = text::some_of(self.other_kinds);
        Err(InputError::malformed(origin, format!("there is no Pod and no workload with a pod template{only}{kinds}")))
    }
}

fn unrendered(origin: &Path, problem: String) -> InputError {
    InputError::malformed(origin, format!("{problem}; if this is a chart, pass the output of `helm template`"))
}
