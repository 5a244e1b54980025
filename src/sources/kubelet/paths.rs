//! Where the kubelet keeps its files.

use std::path::{Path, PathBuf};

use crate::base::input::InputError;

const DEFAULT_ROOT: &str = "/var/lib/kubelet";

#[derive(Clone, Debug)]
pub(crate) struct KubeletPaths {
    pub root: PathBuf,
    pub socket: PathBuf,
    pub config_file: PathBuf,
    /// The drop-in folders to try; the first that exists is read.
    pub config_dirs: Vec<PathBuf>,
    /// A copy of another node's folder, which must never be mixed with this machine's files.
    is_copy: bool,
}

impl KubeletPaths {
    pub(crate) fn under(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            socket: root.join("pod-resources/kubelet.sock"),
            config_file: root.join("config.yaml"),
            config_dirs: vec![root.join("config.yaml.d"), root.join("kubelet.conf.d")],
            is_copy: false,
        }
    }

    pub(crate) fn saved_in(folder: &Path) -> Self {
        Self { is_copy: true, ..Self::under(folder) }
    }

    /// A path that the user named must exist, or a typing slip would pass for "no configuration".
    pub(crate) fn with_config(mut self, file: Option<PathBuf>, folder: Option<PathBuf>) -> Result<Self, InputError> {
        for named in file.iter().chain(&folder) {
            named.metadata().map_err(|cause| InputError::unreadable(named, cause))?;
        }
        if let Some(file) = file {
            self.config_dirs[0] = file.with_added_extension("d");
            self.config_file = file;
        }
        Ok(Self { config_dirs: folder.map_or(self.config_dirs, |folder| vec![folder]), ..self })
    }

    /// What a kubelet serves, unless it is given a certificate or asks the cluster for one.
    pub(crate) fn certificate(&self) -> PathBuf {
        self.left_behind("pki/kubelet.crt")
    }

    pub(crate) fn device_plugins(&self) -> PathBuf {
        self.left_behind("device-plugins")
    }

    /// The kubelet's `--root-dir` does not move these, so they may be under the default root.
    fn left_behind(&self, name: &str) -> PathBuf {
        let under_root = self.root.join(name);
        if self.is_copy || under_root.exists() { under_root } else { Path::new(DEFAULT_ROOT).join(name) }
    }
}
