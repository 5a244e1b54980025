//! A node as it was saved: a snapshot, or a fixture folder.

use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::local::{Host, measure};
use super::reader::{MachineSource, NodeReader};
use super::reading::{Gap, Reading, Use};
use crate::model::snapshot::{self, Snapshot};
use crate::sources::files;
use crate::sources::host::cgroup::Roots;
use crate::sources::kubelet::{KubeletPaths, SavedReplies};
use crate::sources::platform::USUAL_PAGE_BYTES;

pub(crate) struct Saved {
    pub path: PathBuf,
    /// What to call a fixture folder's node, if not after the folder.
    pub name: Option<String>,
    /// Stands in for a machine that a fixture folder lacks.
    pub host: Host,
}

impl Saved {
    /// Whether the host's sysfs is read.
    pub(crate) fn lacks_machine(&self) -> bool {
        self.is_fixture() && Self::sysfs_in(&self.path).is_none()
    }

    pub(super) fn is_fixture(&self) -> bool {
        self.path.is_dir() && !self.path.join("snapshot.json").is_file()
    }

    /// A fixture folder's own sysfs root. A snapshot has none.
    pub(crate) fn sysfs_in(path: &Path) -> Option<PathBuf> {
        [path.join("sys"), path.to_owned()].into_iter().find(|root| root.join("devices/system").is_dir())
    }

    pub(super) fn roots(&self) -> Roots {
        let path = &self.path;
        Roots {
            cgroup: path.join("sys/fs/cgroup"),
            procfs: path.join("proc"),
            sysfs: path.join("sys"),
            page_bytes: USUAL_PAGE_BYTES,
        }
    }

    pub(super) async fn read(&self, wanted: Use) -> anyhow::Result<Reading> {
        let path = &self.path;
        let reading = if self.is_fixture() {
            self.fixture().await?
        } else {
            let file = if path.is_dir() { path.join("snapshot.json") } else { path.clone() };
            Reading { snapshot: Snapshot::parse(&file, &files::read_text(&file, snapshot::LIMIT)?)?, gaps: Vec::new() }
        };
        let roots = self.roots();
        Ok(if roots.cgroup.is_dir() { reading.with_use(measure(&roots, wanted).await) } else { reading })
    }

    async fn fixture(&self) -> anyhow::Result<Reading> {
        let (folder, sysfs, stand_in) = (&self.path, Self::sysfs_in(&self.path), &self.host.roots.sysfs);
        ensure!(
            sysfs.is_some() || folder.join("allocatable.json").exists(),
            "--from: {} is not a fixture folder; it has no snapshot.json, sys/ or allocatable.json",
            folder.display()
        );
        let gap = (sysfs.is_none() && stand_in == Path::new("/sys")).then(|| Gap::Machine(folder.clone()));
        let machine = MachineSource::Sysfs(sysfs.unwrap_or_else(|| stand_in.clone()));
        let paths = KubeletPaths::saved_in(folder);
        let named_after_folder = || Some(std::path::absolute(folder).ok()?.file_name()?.to_string_lossy().into_owned());
        let name = self.name.clone().or_else(named_after_folder).unwrap_or_else(|| self.host.name.clone());
        let snapshot = NodeReader::new(name, machine, SavedReplies(folder), Some(paths)).read_alone().await?;
        Ok(Reading { snapshot, gaps: Vec::from_iter(gap) })
    }
}
