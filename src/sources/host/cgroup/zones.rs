//! Each NUMA node's use as a whole: its `meminfo`, and its CPUs' lines of `/proc/stat`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Roots;
use super::files::{KernelFile, subfolders};
use crate::base::input::InputError;
use crate::base::units::NodeId;
use crate::model::cgroups::{Cpu, Memory, Zone};

/// `/proc/stat` counts hundredths of a second on every architecture that Kubernetes runs on.
const TICK_NANOSECONDS: u64 = 10_000_000;
/// user, nice, system, irq and softirq. Guests' time is already part of the first two.
const BUSY_COLUMNS: [usize; 5] = [0, 1, 2, 5, 6];

fn nodes_folder(roots: &Roots) -> PathBuf {
    roots.sysfs.join("devices/system/node")
}

pub(super) fn has_numa(roots: &Roots) -> bool {
    nodes_folder(roots).is_dir()
}

pub(super) fn read(roots: &Roots) -> Result<BTreeMap<NodeId, Zone>, InputError> {
    let busy = busy_time_by_cpu(roots)?;
    let mut zones = BTreeMap::new();
    if !has_numa(roots) {
        if let Some(meminfo) = KernelFile::read(roots.procfs.join("meminfo"))? {
            zones.insert(NodeId(0), zone(&meminfo, busy.values().copied().reduce(u64::saturating_add))?);
        }
        return Ok(zones);
    }
    for name in subfolders(&nodes_folder(roots))? {
        let Some(id) = name.strip_prefix("node").and_then(|id| id.parse().ok()) else { continue };
        let folder = nodes_folder(roots).join(&name);
        let Some(meminfo) = KernelFile::read(folder.join("meminfo"))? else { continue };
        let cpus =
            KernelFile::read(folder.join("cpulist"))?.map(|list| list.id_list()).transpose()?.unwrap_or_default();
        let nanoseconds = cpus.iter().filter_map(|cpu| busy.get(&cpu).copied()).reduce(u64::saturating_add);
        zones.insert(NodeId(id), zone(&meminfo, nanoseconds)?);
    }
    Ok(zones)
}

fn zone(meminfo: &KernelFile, nanoseconds: Option<u64>) -> Result<Zone, InputError> {
    let bytes = |keys: &[&str]| meminfo.sum(keys).map(|kibibytes| kibibytes.saturating_mul(1024));
    let memory = Memory {
        anon: bytes(&["AnonPages:"])?,
        // A node's file has the first; `/proc/meminfo` has the other two in its place.
        file: bytes(&["FilePages:", "Cached:", "Buffers:"])?,
        shmem: bytes(&["Shmem:"])?,
        inactive_file: bytes(&["Inactive(file):"])?,
        unreclaimable: bytes(&["Active(anon):", "Inactive(anon):", "Unevictable:"])?,
    };
    let total = meminfo.require("MemTotal:")?.saturating_mul(1024);
    Ok(Zone {
        total,
        free: bytes(&["MemFree:"])?,
        slab: bytes(&["Slab:"])?,
        memory,
        cpu: Cpu { nanoseconds, nanocores: None },
    })
}

fn busy_time_by_cpu(roots: &Roots) -> Result<BTreeMap<u32, u64>, InputError> {
    let mut busy = BTreeMap::new();
    let Some(stat) = KernelFile::read(roots.procfs.join("stat"))? else { return Ok(busy) };
    for line in stat.text.lines() {
        let mut words = line.split_ascii_whitespace();
        let Some(cpu) = words.next().and_then(|name| name.strip_prefix("cpu")?.parse().ok()) else { continue };
        let mut busy_words = words.enumerate().filter(|(column, _)| BUSY_COLUMNS.contains(column));
        let ticks =
            busy_words.try_fold(0u64, |sum, (_, word)| stat.number(word).map(|ticks| sum.saturating_add(ticks)))?;
        busy.insert(cpu, ticks.saturating_mul(TICK_NANOSECONDS));
    }
    Ok(busy)
}
