//! Reads the kubelet's configuration file and drop-in folder.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::KubeletPaths;
use crate::base::input::{self, InputError};
use crate::model::kubelet::{KubeletConfig, PodLimit};
use crate::sources::files;

/// Drop-in folders may nest. This also ends a loop of links.
const MAX_DROP_IN_DEPTH: usize = 8;

const API_VERSION: &str = "kubelet.config.k8s.io/v1beta1";
const EVICTION_HARD: &str = "evictionHard";
/// The one eviction signal that is taken off the node's allocatable memory.
const MEMORY_SIGNAL: &str = "memory.available";
const DEFAULT_MEMORY_THRESHOLD: &str = "100Mi";

/// The file with its drop-ins over it. `None` if there is neither.
pub(crate) fn read_config(paths: &KubeletPaths) -> Result<Option<KubeletConfig>, InputError> {
    let mut merged = Value::Null;
    let mut config = None;
    for file in in_order(paths)? {
        // No kubelet starts from an empty file, so it is a placeholder or half written, and not "all defaults".
        let has_keys = |keys: &Value| keys.as_object().is_some_and(|keys| !keys.is_empty());
        if let Some(mut keys) = files::optional(files::read_go_config(&file))?.filter(has_keys) {
            if file == paths.config_file {
                default_eviction(&mut keys);
            }
            input::overlay(&mut merged, keys);
            // Checked after each file, so that an error names the one at fault.
            config = Some(from_keys(&file, merged.clone())?);
        }
    }
    Ok(config)
}

/// The file, which may be absent, and then its drop-ins.
pub(super) fn in_order(paths: &KubeletPaths) -> Result<Vec<PathBuf>, InputError> {
    let mut files = vec![paths.config_file.clone()];
    if let Some(folder) = paths.config_dirs.iter().find(|folder| folder.exists()) {
        find_drop_ins(folder, 0, &mut files)?;
    }
    Ok(files)
}

/// One file that must be there, with no drop-ins.
pub(crate) fn read_config_file(path: &Path) -> Result<(KubeletConfig, PodLimit), InputError> {
    let mut keys = files::read_go_config(path)?;
    if keys["kind"].is_null() {
        return Err(InputError::malformed(path, "it lacks `kind: KubeletConfiguration`; give the whole file"));
    }
    default_eviction(&mut keys);
    input::drop_nulls(&mut keys);
    let config = from_keys(path, keys.clone())?;
    if keys["apiVersion"] != API_VERSION {
        return Err(InputError::malformed(path, format!("a kubelet needs `apiVersion: {API_VERSION}` in it")));
    }
    Ok((config, input::from_value(path, keys)?))
}

/// The kubelet fills in its default thresholds as it loads the main file, before any drop-in (`loadConfigFile`).
fn default_eviction(keys: &mut Value) {
    if keys[EVICTION_HARD].is_null() || keys["mergeDefaultEvictionSettings"] == true {
        let mut thresholds = serde_json::json!({MEMORY_SIGNAL: DEFAULT_MEMORY_THRESHOLD});
        if !keys[EVICTION_HARD].is_null() {
            input::overlay(&mut thresholds, keys[EVICTION_HARD].take());
        }
        keys[EVICTION_HARD] = thresholds;
    }
}

/// `keys` have had their defaults, as configz's have.
pub(super) fn from_keys(origin: &Path, mut keys: Value) -> Result<KubeletConfig, InputError> {
    if let Some(kind) = keys["kind"].as_str().filter(|kind| *kind != "KubeletConfiguration") {
        return Err(InputError::malformed(origin, format!("this is a {kind:?}, not a KubeletConfiguration")));
    }
    input::drop_nulls(&mut keys);
    drop_unset(&mut keys);
    let mut config: KubeletConfig = input::from_value(origin, keys)?;
    // In a snapshot, no thresholds at all stands for the defaults. This one is valid, and means nothing.
    if config.eviction_hard.is_empty() {
        config.eviction_hard.insert("nodefs.available".into(), "0%".into());
    }
    Ok(config)
}

/// To the kubelet, an empty string means the default.
fn drop_unset(keys: &mut Value) {
    if let Value::Object(keys) = keys {
        keys.retain(|_, value| value != "");
        keys.values_mut().for_each(drop_unset);
    }
}

fn find_drop_ins(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<(), InputError> {
    if depth > MAX_DROP_IN_DEPTH {
        return Err(InputError::malformed(folder, format!("drop-in folders nest deeper than {MAX_DROP_IN_DEPTH}")));
    }
    for path in files::entries(folder)? {
        if path.is_dir() && !path.is_symlink() {
            find_drop_ins(&path, depth + 1, found)?;
        } else if path.extension().is_some_and(|extension| extension == "conf") {
            found.push(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::kubelet::{Scope, TopologyPolicy};
    use crate::testing::folder;

    fn read(files: &[(&str, &str)]) -> Result<Option<KubeletConfig>, InputError> {
        read_config(&KubeletPaths::under(folder(files).path()))
    }

    #[test]
    fn absent_policy_and_scope_are_none_and_container() {
        let config = read(&[("config.yaml", "kind: KubeletConfiguration\ntopologyManagerScope: ''")]).unwrap().unwrap();
        assert_eq!(
            (config.topology_manager_policy, config.topology_manager_scope),
            (Some(TopologyPolicy::None), Some(Scope::Container))
        );
    }

    #[test]
    fn drop_ins_merge_over_a_json_file_in_lexical_order() {
        let config = read(&[
            ("config.yaml", r#"{"topologyManagerScope": "pod", "cpuManagerPolicyOptions": {"a": "true"}}"#),
            ("config.yaml.d/20-b.conf", "topologyManagerPolicy: restricted\ntopologyManagerScope: null"),
            ("config.yaml.d/10/a.conf", "topologyManagerPolicy: best-effort\ncpuManagerPolicyOptions: {b: 'true'}"),
            ("config.yaml.d/30-ignored.yaml", "topologyManagerPolicy: none"),
        ]);
        let config = config.unwrap().unwrap();
        assert_eq!(
            (config.topology_manager_policy, config.topology_manager_scope),
            (Some(TopologyPolicy::Restricted), Some(Scope::Container))
        );
        assert_eq!(config.cpu_manager_policy_options.len(), 2);
    }

    #[test]
    fn drop_ins_alone_are_a_configuration_and_nothing_is_not() {
        let config = read(&[("kubelet.conf.d/00.conf", "topologyManagerScope: pod")]).unwrap().unwrap();
        assert_eq!(config.topology_manager_scope, Some(Scope::Pod));
        assert_eq!(read(&[]).unwrap(), None);
        assert_eq!(read(&[("config.yaml", "")]).unwrap(), None);
    }

    #[test]
    fn the_main_file_is_read_as_the_kubelet_reads_it() {
        let text = "topologyManagerPolicy: best-effort\ntopologyManagerPolicy: restricted\n\
                    featureGates: {MemoryQoS: yes, NodeSwap: off}\n---\ntopologyManagerScope: pod";
        let plain = "topologyManagerPolicy: restricted\nfeatureGates: {MemoryQoS: true, NodeSwap: false}";
        assert_eq!(read(&[("config.yaml", text)]).unwrap(), read(&[("config.yaml", plain)]).unwrap());
    }

    #[test]
    fn a_bad_value_names_its_file_and_key() {
        let error =
            read(&[("config.yaml", "{}"), ("config.yaml.d/a.conf", "topologyManagerPolicy: strict")]).unwrap_err();
        assert!(error.to_string().contains("a.conf: topologyManagerPolicy: unknown variant `strict`"), "{error}");
    }
}
