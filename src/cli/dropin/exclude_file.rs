//! The files that hold the peers' exclude lists: RTE's extra file, and NFD's configuration.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Translation;
use crate::base::input::{self, InputError};
use crate::sources::files;

/// Resource names by node name, with `*` for every node.
pub(super) type ResourceLists = BTreeMap<String, Option<Vec<String>>>;

/// A map whose keys are taken out one by one. Go matches them in any letter case.
pub(super) struct Keys<'a> {
    path: &'a Path,
    rest: serde_json::Map<String, Value>,
}

impl<'a> Keys<'a> {
    /// A file that is not there has no keys.
    pub(super) fn read(path: &'a Path) -> Result<Self, InputError> {
        let document = files::optional(files::read_go_config(path))?;
        Ok(Self::new(path, document.map(|keys| input::from_value(path, keys)).transpose()?.unwrap_or_default()))
    }

    pub(super) fn new(path: &'a Path, rest: serde_json::Map<String, Value>) -> Self {
        Self { path, rest }
    }

    pub(super) fn take<T: DeserializeOwned + Default>(&mut self, key: &str) -> Result<T, InputError> {
        let Some(spelled) = self.rest.keys().find(|spelled| spelled.eq_ignore_ascii_case(key)).cloned() else {
            return Ok(T::default());
        };
        // Parsed under its key, so that an error names the whole path.
        let entry = Value::Object(self.rest.remove_entry(&spelled).into_iter().collect());
        let parsed: BTreeMap<String, Option<T>> = input::from_value(self.path, entry)?;
        Ok(parsed.into_values().flatten().next().unwrap_or_default())
    }

    /// A warning for each key that was not taken.
    pub(super) fn leftovers(self) -> impl Iterator<Item = String> {
        self.rest.into_iter().map(|(key, _)| unknown_key(self.path, &key))
    }
}

pub(super) fn unknown_key(path: &Path, key: &str) -> String {
    format!("{}: {key} has no effect: there is no such key", path.display())
}

impl Translation {
    /// Both peers choose a node's list by `NODE_NAME`, whatever the object is called.
    pub(super) fn exclude_resources(&mut self, lists: &ResourceLists, node_name: Option<&String>) {
        for (node, resources) in lists.iter().filter(|(node, _)| !node.is_empty()) {
            let node = if Some(node) == node_name { "*" } else { node };
            if node == "*" || node_name.is_none() {
                let named = resources.iter().flatten().filter(|resource| !resource.is_empty());
                named.for_each(|resource| self.set("exclude", format!("{node}={resource}")));
            }
        }
    }
}
