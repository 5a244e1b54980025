//! Writes the kernel's files for a made-up node, in either cgroup version.

use std::fs;

use super::{Depth, Roots};
use crate::model::cgroups::{Cgroups, Version};
use crate::sources::platform::USUAL_PAGE_BYTES;

pub(crate) const MI: u64 = 1 << 20;

/// One cgroup's figures in Mi: usage, anon, file, shmem, inactive file, kernel.
pub(crate) type Figures = [u64; 6];

pub(crate) struct FakeNode {
    folder: tempfile::TempDir,
    version: Version,
}

impl FakeNode {
    /// A node with one empty zone and no cgroups yet.
    pub(crate) fn new(version: Version) -> Self {
        let node = Self { folder: tempfile::tempdir().unwrap(), version };
        if version == Version::V2 {
            node.write("cgroup/cgroup.controllers", "cpuset cpu memory\n");
        }
        node.zone(0, [0; 4]);
        node
    }

    pub(crate) fn roots(&self) -> Roots {
        let under = |name| self.folder.path().join(name);
        Roots { cgroup: under("cgroup"), procfs: under("proc"), sysfs: under("sys"), page_bytes: USUAL_PAGE_BYTES }
    }

    pub(crate) fn read(&self) -> Cgroups {
        self.roots().read(Depth::Everything).unwrap()
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// The root is the empty path. Its usage is what a kernel would show, whatever is passed.
    pub(crate) fn group(&self, path: &str, figures: Figures) -> &Self {
        let [usage, anon, file, shmem, inactive, kernel] = figures.map(|mebibytes| mebibytes * MI);
        if self.version == Version::V1 {
            let stat = format!(
                "rss 0\ntotal_cache {file}\ntotal_rss {anon}\ntotal_shmem {shmem}\ntotal_inactive_file {inactive}\n"
            );
            let usage = if path.is_empty() { anon + file } else { usage };
            return self
                .memory_file(path, "memory.stat", stat)
                .memory_file(path, "memory.usage_in_bytes", format!("{usage}\n"))
                .memory_file(path, "memory.kmem.usage_in_bytes", format!("{kernel}\n"));
        }
        if !path.is_empty() {
            self.memory_file(path, "memory.current", format!("{usage}\n"));
        }
        let stat = format!(
            "anon {anon}\nfile {file}\nkernel {kernel}\nslab 4096\nsock 0\nshmem {shmem}\ninactive_file {inactive}\n"
        );
        self.memory_file(path, "memory.stat", stat)
    }

    pub(crate) fn memory_file(&self, path: &str, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let tree = if self.version == Version::V1 { "cgroup/memory" } else { "cgroup" };
        self.write(&format!("{tree}/{path}/{name}"), content)
    }

    /// Puts a group's anonymous memory, in Mi, on zones 0 and 1.
    pub(crate) fn spread(&self, path: &str, anon: [u64; 2]) -> &Self {
        let [n0, n1] = anon.map(|mebibytes| mebibytes * MI);
        let [p0, p1] = [n0, n1].map(|bytes| bytes / USUAL_PAGE_BYTES);
        let stat = match self.version {
            Version::V1 => format!("anon=0 N0=0 N1=0\nhierarchical_anon={} N0={p0} N1={p1}\n", p0 + p1),
            Version::V2 => format!("anon N0={n0} N1={n1}\ninactive_anon N0={n0} N1={n1}\n"),
        };
        self.memory_file(path, "memory.numa_stat", stat)
    }

    pub(crate) fn cpu(&self, path: &str, milliseconds: u64) -> &Self {
        match self.version {
            Version::V1 => self
                .write(&format!("cgroup/cpu,cpuacct/{path}/cpuacct.usage"), format!("{}\n", milliseconds * 1_000_000)),
            Version::V2 => self.write(
                &format!("cgroup/{path}/cpu.stat"),
                format!("usage_usec {}\nuser_usec 0\n", milliseconds * 1000),
            ),
        }
    }

    /// A zone of 4Gi with CPUs 2 × id and the next. Figures in Mi: anon, file, shmem, inactive file.
    pub(crate) fn zone(&self, id: u32, figures: [u64; 4]) -> &Self {
        let [anon, file, shmem, inactive] = figures;
        let lines = [
            ("MemTotal", 4096),
            ("MemFree", 4096 - anon - file),
            ("Inactive(anon)", anon + shmem),
            ("Inactive(file)", inactive),
            ("FilePages", file),
            ("AnonPages", anon),
            ("Shmem", shmem),
            ("Slab", 40),
        ];
        let meminfo = lines.map(|(key, mebibytes)| format!("Node {id} {key}: {:>12} kB\n", mebibytes * 1024)).concat();
        let folder = format!("sys/devices/system/node/node{id}");
        self.write(&format!("{folder}/meminfo"), meminfo)
            .write(&format!("{folder}/cpulist"), format!("{}-{}\n", 2 * id, 2 * id + 1))
    }

    /// The root cgroup's processes, as PID, name and Mi. A kernel thread comes with them.
    pub(crate) fn processes(&self, processes: &[(u32, &str, u64)]) -> &Self {
        let mut pids = "2\n".to_owned();
        for (pid, name, anon) in processes {
            self.write(
                &format!("proc/{pid}/status"),
                format!("Name:\t{name}\nVmRSS:\t 1 kB\nRssAnon:\t {} kB\n", anon * 1024),
            );
            pids += &format!("{pid}\n");
        }
        self.write("proc/2/status", "Name:\tkthreadd\n").memory_file("", "cgroup.procs", pids)
    }
}
