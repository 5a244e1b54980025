//! Where RTE's options come from. From weakest to strongest: daemon files, the extra file, flags.
//! The environment fills only what the files left empty, and of two log levels the higher wins.

use std::path::{Path, PathBuf};

use anyhow::bail;
use serde_json::{Map, Value, json};

use super::OPTIONS;
use crate::base::input::InputError;
use crate::cli::dropin::Environment;
use crate::cli::dropin::exclude_file::{Keys, ResourceLists, unknown_key};
use crate::cli::dropin::options::{CommandLine, Options};
use crate::sources::files;

const DEFAULT_ROOT: &str = "/etc/rte";
const VARIABLES: [(&str, &str); 7] = [
    ("NODE_NAME", "hostname"),
    ("TOPOLOGY_MANAGER_POLICY", "topology-manager-policy"),
    ("TOPOLOGY_MANAGER_SCOPE", "topology-manager-scope"),
    ("REFERENCE_CONTAINER_NAME", "reference-container"),
    ("METRICS_PORT", "metrics-port"),
    ("METRICS_ADDRESS", "metrics-ip"),
    ("PFP_STATUS_FILE", "pods-fingerprint-status-file"),
];
/// The keys under `kubelet` in the extra file.
const KUBELET_KEYS: [(&str, &str); 2] =
    [("topologyManagerPolicy", "topology-manager-policy"), ("topologyManagerScope", "topology-manager-scope")];

pub(super) struct Sources {
    pub options: Options,
    pub resource_lists: ResourceLists,
    /// A namespace's pattern and a pod's.
    pub pod_patterns: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

impl Sources {
    pub(super) fn read(line: CommandLine, environment: &Environment) -> anyhow::Result<Self> {
        let mut sources = Self {
            options: Options::new(OPTIONS),
            resource_lists: ResourceLists::new(),
            pod_patterns: Vec::new(),
            warnings: Vec::new(),
        };
        let (root, extra_file) = match line.positional.as_slice() {
            [] => (Path::new(DEFAULT_ROOT), PathBuf::from(line.flags.text("config"))),
            [root] if Path::new(root).is_dir() => (Path::new(root), Path::new(root).join("extra/config.yaml")),
            [root] => {
                let advice = "a boolean flag takes its value after `=`";
                sources.warnings.push(format!("the configuration root {root:?} is not a folder; {advice}"));
                (Path::new(root), PathBuf::new())
            }
            words => bail!("expected at most one configuration root, after the flags, and found {words:?}"),
        };
        sources.read_daemon_files(&root.join("daemon"))?;
        sources.read_extra_file(&extra_file)?;
        for (variable, name) in VARIABLES {
            if let Some(value) = environment.get(variable).filter(|_| sources.options.is_blank(name)) {
                sources.options.set(name, value, variable.to_owned())?;
            }
        }
        let verbosity = sources.options.number("v").max(line.flags.number("v"));
        sources.options.overlay(line.flags);
        sources.options.set("v", &verbosity.to_string(), "-v".into())?;
        Ok(sources)
    }

    /// RTE skips links, and all of the folder if the main file is missing. Reading them would change a running setup.
    fn read_daemon_files(&mut self, folder: &Path) -> anyhow::Result<()> {
        let (main_file, drop_ins) = (folder.join("config.yaml"), folder.join("config.yaml.d"));
        let Some(keys) = files::optional(files::read_go_config(&main_file))? else { return Ok(()) };
        self.take_daemon_keys(&main_file, "", &keys)?;
        let mut files: Vec<PathBuf> =
            drop_ins.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        files.sort();
        for file in files.iter().filter(|file| file.is_file()) {
            if file.is_symlink() {
                self.warnings.push(format!("{} has no effect: RTE skips links there", file.display()));
            } else {
                self.take_daemon_keys(file, "", &files::read_go_config(file)?)?;
            }
        }
        Ok(())
    }

    fn take_daemon_keys(&mut self, file: &Path, prefix: &str, keys: &Value) -> anyhow::Result<()> {
        for (key, value) in keys.as_object().into_iter().flatten() {
            let key = format!("{prefix}{key}");
            match OPTIONS.iter().find(|spec| spec.key == Some(&key)).filter(|_| !value.is_object()) {
                Some(spec) => self.options.set_from_file(spec.name, value, format!("{}: {key}", file.display()))?,
                None if value.is_object() || value.is_null() => {
                    self.take_daemon_keys(file, &format!("{key}."), value)?
                }
                None => self.warnings.push(unknown_key(file, &key)),
            }
        }
        Ok(())
    }

    fn read_extra_file(&mut self, file: &Path) -> anyhow::Result<()> {
        let mut keys = Keys::read(file)?;
        let mut kubelet = Keys::new(file, keys.take("kubelet")?);
        for (key, name) in KUBELET_KEYS {
            self.options.set_from_file(name, &kubelet.take(key)?, format!("{}: kubelet.{key}", file.display()))?;
        }
        self.resource_lists = keys.take("resourceExclude")?;
        let patterns = |entry: Map<String, Value>| {
            let mut entry = Keys::new(file, entry);
            Ok::<_, InputError>((entry.take("namespacePattern")?, entry.take("namePattern")?))
        };
        self.pod_patterns = keys.take::<Vec<_>>("podExclude")?.into_iter().map(patterns).collect::<Result<_, _>>()?;
        self.warnings.extend(kubelet.leftovers().chain(keys.leftovers()));
        Ok(())
    }

    /// The options that are not blank, nested as RTE's `--dump-config` nests them.
    pub(super) fn dump(&self) -> Value {
        let keyed = OPTIONS.iter().filter_map(|spec| Some((spec.key?.to_owned(), spec.name)));
        let kubelet = KUBELET_KEYS.map(|(key, name)| (format!("topologyExporter.{key}"), name));
        let mut dump = Value::Null;
        for (key, name) in keyed.chain(kubelet).filter(|(_, name)| !self.options.is_blank(name)) {
            *key.split('.').fold(&mut dump, |map, step| &mut map[step]) = self.options.value(name);
        }
        if !self.resource_lists.is_empty() {
            dump["resourceMonitor"]["resourceExclude"] = json!(self.resource_lists);
        }
        if !self.pod_patterns.is_empty() {
            let entry =
                |(namespace, name): &(String, String)| json!({"namespacePattern": namespace, "namePattern": name});
            dump["resourceMonitor"]["podExclude"] = self.pod_patterns.iter().map(entry).collect();
        }
        dump
    }
}
