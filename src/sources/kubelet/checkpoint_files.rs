//! The three checkpoint files, parsed again only when they change. One that is damaged costs only what it knew.

use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::KubeletPaths;
use crate::base::input::{InputError, MIB};
use crate::model::kubelet::{Checkpoints, Manager};

/// Tells one version of a file from the next, as long as the older one is kept open: its inode is then not used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: u64,
    size: u64,
    modified: Option<SystemTime>,
}

impl From<Metadata> for Stamp {
    fn from(file: Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&file);
        #[cfg(not(unix))]
        let inode = 0;
        Self { inode, size: file.len(), modified: file.modified().ok() }
    }
}

/// What was last found at a path.
#[derive(Default)]
enum Seen {
    /// Not read yet, or reading failed and may work next time.
    #[default]
    Unknown,
    Absent,
    Version {
        stamp: Stamp,
        _open: File,
    },
}

#[derive(Default)]
pub(crate) struct CheckpointFiles {
    /// In the order of `NAMES`.
    seen: [Seen; 3],
    /// From the device manager's file alone, which can be large and seldom changes with the other two.
    devices: Checkpoints,
    all: Option<Arc<Checkpoints>>,
}

impl CheckpointFiles {
    pub(crate) const NAMES: [&str; 3] = ["cpu_manager_state", "memory_manager_state", "kubelet_internal_checkpoint"];

    pub(crate) fn paths(kubelet: &KubeletPaths) -> [PathBuf; 3] {
        let [cpu, memory, devices] = Self::NAMES;
        [kubelet.root.join(cpu), kubelet.root.join(memory), kubelet.device_plugins().join(devices)]
    }

    /// `None` if none of the files is there, or we may not read them.
    pub(crate) fn content(&self) -> Option<Arc<Checkpoints>> {
        self.all.clone()
    }

    /// Returns whether the content has changed.
    pub(crate) fn refresh(&mut self, kubelet: &KubeletPaths) -> bool {
        let paths = Self::paths(kubelet);
        let is_current = [0, 1, 2].map(|at| self.seen[at].is_current(&paths[at]));
        if is_current == [true; 3] {
            return false;
        }
        let ([cpu, memory, devices], mut is_allowed) = (&mut self.seen, true);
        if !is_current[2] {
            self.devices = Checkpoints::default();
            is_allowed &= devices.read(&paths[2], Manager::Devices, &mut self.devices);
        }
        let mut all = self.devices.clone();
        is_allowed &= cpu.read(&paths[0], Manager::Cpu, &mut all);
        is_allowed &= memory.read(&paths[1], Manager::Memory, &mut all);
        let all = (is_allowed && !self.seen.iter().all(|seen| matches!(seen, Seen::Absent))).then_some(all);
        let has_changed = all.as_ref() != self.all.as_deref();
        if has_changed {
            self.all = all.map(Arc::new);
        }
        has_changed
    }
}

impl Seen {
    fn is_current(&self, path: &Path) -> bool {
        match (self, path.metadata()) {
            (Self::Version { stamp, .. }, Ok(now)) => *stamp == now.into(),
            (Self::Absent, Err(cause)) => cause.kind() == ErrorKind::NotFound,
            _ => false,
        }
    }

    /// Adds the file's content, or else its damage. Returns false if we may not read it.
    fn read(&mut self, path: &Path, manager: Manager, into: &mut Checkpoints) -> bool {
        // A device ID takes about 50 bytes, and as many again while it is held.
        let limit = if manager == Manager::Devices { 256 * MIB } else { 16 * MIB };
        *self = Self::Unknown;
        let outcome = match File::open(path).and_then(|file| Ok((Stamp::from(file.metadata()?), file))) {
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => return false,
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                *self = Self::Absent;
                Ok(())
            }
            Err(cause) => Err(InputError::unreadable(path, cause)),
            Ok((stamp, _)) if stamp.size > limit as u64 => Err(InputError::TooLarge { path: path.to_owned(), limit }),
            Ok((stamp, file)) => {
                let outcome = into.add(manager, path, std::io::Read::take(&file, stamp.size));
                if !matches!(outcome, Err(InputError::Unreadable { .. })) {
                    *self = Self::Version { stamp, _open: file };
                }
                outcome
            }
        };
        into.damaged.extend(outcome.err().map(|error| (manager, error.to_string())));
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::units::NodeId;
    use crate::testing::folder;

    const CPU: &str = r#"{"policyName":"static","defaultCpuSet":"0-3","entries":{"u":{"c":"4-7"}},"checksum":1}"#;
    const DEVICES: &str = r#"{"Data":{"PodDeviceEntries":[{"PodUID":"u","ContainerName":"c","ResourceName":"a.com/gpu",
        "DeviceIDs":{"0":["g0"],"1":["g0"],"-1":["g1"]},"AllocResp":"c2VjcmV0"}],"RegisteredDevices":{"a.com/gpu":null}}}"#;
    const DEVICE_FILE: &str = "device-plugins/kubelet_internal_checkpoint";

    fn read(files: &[(&str, &str)]) -> Option<Arc<Checkpoints>> {
        let (folder, mut checkpoints) = (folder(files), CheckpointFiles::default());
        checkpoints.refresh(&KubeletPaths::saved_in(folder.path()));
        checkpoints.content()
    }

    #[test]
    fn the_three_files_merge_by_pod_and_container() {
        let memory = r#"{"policyName":"Static","machineState":{"1":{"numberOfAssignments":1,"memoryMap":{"memory":{"reserved":2}}}},
            "entries":{"u":{"c":[{"numaAffinity":[1],"type":"memory","size":2}]}}}"#;

        let checkpoints =
            read(&[("cpu_manager_state", CPU), ("memory_manager_state", memory), (DEVICE_FILE, DEVICES)]).unwrap();

        let held = json!({"cpus": "4-7", "memory": [{"resource": "memory", "nodes": [1], "bytes": 2}],
            "devices": {"a.com/gpu": {"g0": [0, 1], "g1": []}}});
        assert_eq!(json!(checkpoints.pods), json!({"u": {"c": held}}));
        assert_eq!(checkpoints.memory_held[&NodeId(1)]["memory"], 2);
    }

    #[test]
    fn tallies_that_were_saved_ahead_of_their_block_are_left_out() {
        let memory = r#"{"policyName":"Static","machineState":{"1":{"numberOfAssignments":1,"memoryMap":{"memory":{"reserved":2}}}}}"#;
        assert!(read(&[("memory_manager_state", memory)]).unwrap().memory_held.is_empty());
    }

    #[test]
    fn the_data_string_of_newer_kubelets_wins() {
        let inner = r#"{"policyName":"static","podEntries":{"u":{"cpuSet":"4-7"}}}"#;
        let cpu = json!({"policyName": "static", "data": inner}).to_string();
        assert_eq!(read(&[("cpu_manager_state", &cpu)]).unwrap().pods["u"][""].cpus.len(), 4);
    }

    #[test]
    fn no_files_is_no_checkpoints_and_a_broken_one_is_named_and_costs_no_other() {
        assert_eq!(read(&[]), None);
        for broken in ["", "{}", r#"{"policyName":"sta"#, r#"{"policyName":"static","entries":{"u":{"c":"7-4"}}}"#] {
            let checkpoints = read(&[("cpu_manager_state", broken), (DEVICE_FILE, DEVICES)]).unwrap();
            assert!(checkpoints.damaged[&Manager::Cpu].contains("cpu_manager_state: "));
            assert_eq!((&checkpoints.cpu_policy, checkpoints.pods["u"]["c"].devices.len()), (&None, 1));
        }
    }

    #[test]
    fn a_file_that_is_replaced_at_once_by_one_of_its_size_is_read_again() {
        let (folder, mut files) = (folder(&[("cpu_manager_state", CPU)]), CheckpointFiles::default());
        let (paths, draft) = (KubeletPaths::saved_in(folder.path()), folder.path().join(".draft"));
        assert_eq!([files.refresh(&paths), files.refresh(&paths)], [true, false]);
        for (cpus, is_news) in [("4-5", true), ("4-6", true), ("4-6", false)] {
            for _ in 0..2 {
                std::fs::write(&draft, CPU.replace("4-7", cpus)).unwrap();
                std::fs::rename(&draft, folder.path().join("cpu_manager_state")).unwrap();
            }
            assert_eq!(files.refresh(&paths), is_news);
            assert_eq!(files.content().unwrap().pods["u"]["c"].cpus.to_string(), cpus);
        }
    }
}
