//! One cgroup's counters. All that differs between v1 and v2 is here.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::files::{KernelFile, subfolders};
use crate::base::input::InputError;
use crate::base::units::{CpuSet, NodeId};
use crate::model::cgroups::{Counters, Cpu, Memory, Version};
use crate::model::locality::Bytes;
use crate::sources::host::files::numbered;

/// A mounted cgroup tree. Groups are named by their path in it, and the root by the empty one.
pub(super) struct Hierarchy {
    pub version: Version,
    /// On v1 each controller has a tree of its own, with the same paths.
    memory: PathBuf,
    cpu: PathBuf,
    cpuset: PathBuf,
    hugetlb: PathBuf,
    page_bytes: u64,
    /// A kernel built without NUMA has no `memory.numa_stat`, and all its memory is in zone 0.
    has_numa: bool,
}

impl Hierarchy {
    pub(super) fn open(root: &Path, page_bytes: u64, has_numa: bool) -> Result<Self, InputError> {
        if root.join("cgroup.controllers").exists() {
            return Ok(Self {
                version: Version::V2,
                memory: root.into(),
                cpu: root.into(),
                cpuset: root.into(),
                hugetlb: root.into(),
                page_bytes,
                has_numa,
            });
        }
        let mounts = subfolders(root)?;
        let tree_of = |controller: &str| {
            let shared = mounts.iter().find(|mount| mount.split(',').any(|name| name == controller));
            root.join(shared.map_or(controller, String::as_str))
        };
        if !tree_of("memory").is_dir() {
            return Err(InputError::malformed(
                root,
                "no cgroups are mounted here; point --cgroup-root at the host's /sys/fs/cgroup",
            ));
        }
        Ok(Self {
            version: Version::V1,
            memory: tree_of("memory"),
            cpu: tree_of("cpuacct"),
            cpuset: tree_of("cpuset"),
            hugetlb: tree_of("hugetlb"),
            page_bytes,
            has_numa,
        })
    }

    /// The names of the groups directly below one.
    pub(super) fn children(&self, group: &str) -> Result<Vec<String>, InputError> {
        subfolders(&self.memory.join(group))
    }

    pub(super) fn root_counters(&self) -> Result<Counters, InputError> {
        let problem = "the memory controller is off, so there is no `memory.stat`; boot with cgroup_enable=memory";
        self.counters("")?.ok_or_else(|| InputError::malformed(&self.memory, problem))
    }

    /// `None` if the group is gone, or its memory is not accounted apart from its parent's.
    pub(super) fn counters(&self, group: &str) -> Result<Option<Counters>, InputError> {
        let Some(stat) = self.memory_file(group, "memory.stat")? else { return Ok(None) };
        let memory = self.memory_by_kind(&stat)?;
        let usage_file = self.pick("memory.usage_in_bytes", "memory.current");
        let usage = match self.memory_file(group, usage_file)? {
            Some(file) => file.only_number()?,
            // v2's true root has no such file, and this is what the kubelet takes for it.
            None if group.is_empty() => memory.anon.saturating_add(memory.file),
            None => return Ok(None),
        };
        let zones = if self.has_numa { self.zones(group)? } else { Some([(NodeId(0), memory)].into()) };
        let cpu = Cpu { nanoseconds: self.cpu_nanoseconds(group)?, nanocores: None };
        Ok(Some(Counters { usage, kernel: self.kernel(group, &stat)?, memory, zones, cpu }))
    }

    pub(super) fn effective_cpus(&self, group: &str) -> Result<Option<CpuSet>, InputError> {
        self.id_list(group, self.pick("cpuset.effective_cpus", "cpuset.cpus.effective"))
    }

    pub(super) fn effective_zones(&self, group: &str) -> Result<Option<BTreeSet<NodeId>>, InputError> {
        let ids = self.id_list(group, self.pick("cpuset.effective_mems", "cpuset.mems.effective"))?;
        Ok(ids.map(|ids| ids.iter().map(NodeId).collect()))
    }

    fn id_list(&self, group: &str, name: &str) -> Result<Option<CpuSet>, InputError> {
        KernelFile::read(self.cpuset.join(group).join(name))?.map(|file| file.id_list()).transpose()
    }

    pub(super) fn memory_file(&self, group: &str, name: &str) -> Result<Option<KernelFile>, InputError> {
        KernelFile::read(self.memory.join(group).join(name))
    }

    fn pick<T>(&self, v1: T, v2: T) -> T {
        match self.version {
            Version::V1 => v1,
            Version::V2 => v2,
        }
    }

    fn memory_by_kind(&self, stat: &KernelFile) -> Result<Memory, InputError> {
        Ok(Memory {
            anon: stat.require(self.pick("total_rss", "anon"))?,
            file: stat.require(self.pick("total_cache", "file"))?,
            shmem: stat.sum(&[self.pick("total_shmem", "shmem")])?,
            inactive_file: stat.require(self.pick("total_inactive_file", "inactive_file"))?,
            unreclaimable: stat.sum(&self.pick(
                ["total_active_anon", "total_inactive_anon", "total_unevictable"],
                ["active_anon", "inactive_anon", "unevictable"],
            ))?,
        })
    }

    fn kernel(&self, group: &str, stat: &KernelFile) -> Result<u64, InputError> {
        match self.version {
            Version::V1 => {
                self.memory_file(group, "memory.kmem.usage_in_bytes")?.map_or(Ok(0), |file| file.only_number())
            }
            Version::V2 if stat.find("kernel")?.is_some() => stat.sum(&["kernel", "sock"]),
            // The `kernel` line came with Linux 5.18.
            Version::V2 => stat.sum(&["slab", "kernel_stack", "pagetables", "percpu", "sock"]),
        }
    }

    fn cpu_nanoseconds(&self, group: &str) -> Result<Option<u64>, InputError> {
        let Some(file) = KernelFile::read(self.cpu.join(group).join(self.pick("cpuacct.usage", "cpu.stat")))? else {
            return Ok(None);
        };
        match self.version {
            Version::V1 => file.only_number().map(Some),
            Version::V2 => Ok(file.find("usage_usec")?.map(|microseconds| microseconds.saturating_mul(1000))),
        }
    }

    /// v2 writes `anon N0=bytes N1=bytes`; v1 writes `hierarchical_anon=pages N0=pages N1=pages`.
    pub(super) fn zones(&self, group: &str) -> Result<Option<BTreeMap<NodeId, Memory>>, InputError> {
        let Some(file) = self.memory_file(group, "memory.numa_stat")? else { return Ok(None) };
        let mut zones = BTreeMap::<NodeId, Memory>::new();
        let mut has_figures = false;
        for line in file.text.lines() {
            let mut words = line.split_ascii_whitespace();
            let fields = self.fields_fed_by(words.next().and_then(|word| word.split('=').next()).unwrap_or_default());
            for word in words.filter(|_| !fields.is_empty()) {
                let (node, count) = file.cell(word)?;
                let bytes = count.saturating_mul(self.pick(self.page_bytes, 1));
                has_figures = true;
                for field in fields.iter().filter(|_| bytes > 0) {
                    let total = field(zones.entry(node).or_default());
                    *total = total.saturating_add(bytes);
                }
            }
        }
        Ok(has_figures.then_some(zones))
    }

    /// Each size has a file like `hugetlb.2MB.numa_stat`, whose last line is `total=bytes N0=bytes N1=bytes`.
    pub(super) fn hugepages(&self, group: &str) -> Result<Bytes, InputError> {
        let mut pages = Bytes::new();
        for (size, path) in numbered::<String>(&self.hugetlb.join(group), "hugetlb.", "B.numa_stat")? {
            let Some(file) = KernelFile::read(path)? else { continue };
            let cells = file.text.lines().last().unwrap_or_default().split_ascii_whitespace().skip(1);
            let zones = cells.map(|word| file.cell(word)).collect::<Result<_, _>>()?;
            pages.insert(format!("hugepages-{size}i"), zones);
        }
        Ok(pages)
    }

    /// Its bytes of each size, with those that its ended children left behind, which `numa_stat` omits.
    pub(super) fn hugepage_totals(&self, group: &str) -> Result<BTreeMap<String, u64>, InputError> {
        let suffix = if self.version == Version::V1 { "B.usage_in_bytes" } else { "B.current" };
        let mut totals = BTreeMap::new();
        for (size, path) in numbered::<String>(&self.hugetlb.join(group), "hugetlb.", suffix)? {
            let Some(file) = KernelFile::read(path)? else { continue };
            totals.insert(format!("hugepages-{size}i"), file.only_number()?);
        }
        Ok(totals)
    }

    fn fields_fed_by(&self, key: &str) -> &'static [fn(&mut Memory) -> &mut u64] {
        match (self.version, key) {
            (Version::V1, "hierarchical_anon" | "hierarchical_unevictable") => {
                &[|zone| &mut zone.anon, |zone| &mut zone.unreclaimable]
            }
            (Version::V2, "anon") => &[|zone| &mut zone.anon],
            (Version::V2, "file") => &[|zone| &mut zone.file],
            (Version::V2, "shmem") => &[|zone| &mut zone.shmem],
            (Version::V2, "inactive_file") => &[|zone| &mut zone.inactive_file],
            (Version::V2, "active_anon" | "inactive_anon" | "unevictable") => &[|zone| &mut zone.unreclaimable],
            _ => &[],
        }
    }
}
