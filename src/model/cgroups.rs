//! Real use, by cgroup and by zone. Memory is in bytes throughout, whatever unit the kernel wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId};

/// One reading of a node's real use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Cgroups {
    pub version: Version,
    pub root: Counters,
    pub zones: Zones,
    /// `None` where the kubelet keeps no cgroup for pods, which is not the same as running none.
    #[serde(skip_serializing_if = "is_default")]
    pub all_pods: Option<AllPods>,
    /// The cgroups outside `all_pods`, down to services and scopes, by path: `system.slice/kubelet.service`.
    #[serde(skip_serializing_if = "is_default")]
    pub host: BTreeMap<String, Counters>,
    /// The processes that sit in the root cgroup itself. `None` without a view of the host's PIDs.
    #[serde(skip_serializing_if = "is_default")]
    pub processes: Option<Vec<Process>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Version {
    V1,
    #[default]
    V2,
}

/// The cgroup that holds every pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AllPods {
    pub path: String,
    pub counters: Counters,
    /// By the UID that the kubelet knows, which for a static pod is not its mirror's.
    pub pods: BTreeMap<String, PodGroup>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodGroup {
    pub counters: Counters,
    /// The pod's effective cpuset. The kubelet pins containers, not pods, so this includes others' exclusive CPUs.
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: Option<CpuSet>,
    /// By container ID. The sandbox is among them.
    #[serde(skip_serializing_if = "is_default")]
    pub containers: BTreeMap<String, Counters>,
    /// The zones to which the memory manager confines its containers. Empty if it does not.
    #[serde(skip_serializing_if = "is_default")]
    pub pinned_to: BTreeSet<NodeId>,
}

/// What one cgroup uses, its descendants included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Counters {
    /// The figure that the kubelet starts from. The true root's leaves out `kernel`; all others include it.
    pub usage: u64,
    pub kernel: u64,
    pub memory: Memory,
    /// `None` if `memory.numa_stat` is missing. Zones that hold nothing are left out.
    ///
    /// Cgroup v1 cannot split a zone's page cache, so there `anon` equals `unreclaimable` and the rest is zero.
    #[serde(skip_serializing_if = "is_default")]
    pub zones: Option<BTreeMap<NodeId, Memory>>,
    pub cpu: Cpu,
}

/// User memory by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Memory {
    pub anon: u64,
    /// All page cache, `shmem` and `inactive_file` included.
    pub file: u64,
    /// tmpfs and shared memory.
    pub shmem: u64,
    pub inactive_file: u64,
    /// What the kernel cannot simply drop: its two anonymous lists (which hold `shmem` too) and the unevictable one.
    pub unreclaimable: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cpu {
    /// The counter: all CPU time so far.
    #[serde(skip_serializing_if = "is_default")]
    pub nanoseconds: Option<u64>,
    /// The rate since an earlier reading. `None` without one, and if the counter fell.
    #[serde(skip_serializing_if = "is_default")]
    pub nanocores: Option<u64>,
}

pub(crate) type Zones = BTreeMap<NodeId, Zone>;

/// One NUMA node as a whole, whoever uses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Zone {
    pub total: u64,
    pub free: u64,
    pub slab: u64,
    pub memory: Memory,
    /// The busy time of its CPUs.
    pub cpu: Cpu,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Process {
    pub pid: u32,
    /// The kernel's short name for it, never its arguments.
    pub name: String,
    pub anon: u64,
}

impl Cgroups {
    /// Fills in the CPU rate of everything that both readings have.
    pub(crate) fn with_rates_since(mut self, earlier: &Self, elapsed: Duration) -> Self {
        let rate = |now: &mut Counters, before: &Counters| now.cpu.rate_since(before.cpu, elapsed);
        rate(&mut self.root, &earlier.root);
        in_both(&mut self.zones, &earlier.zones).for_each(|(now, before)| now.cpu.rate_since(before.cpu, elapsed));
        in_both(&mut self.host, &earlier.host).for_each(|(now, before)| rate(now, before));
        if let (Some(now), Some(before)) = (&mut self.all_pods, &earlier.all_pods) {
            rate(&mut now.counters, &before.counters);
            for (now, before) in in_both(&mut now.pods, &before.pods) {
                rate(&mut now.counters, &before.counters);
                in_both(&mut now.containers, &before.containers).for_each(|(now, before)| rate(now, before));
            }
        }
        self
    }
}

fn in_both<'a, K: Ord, V>(
    now: &'a mut BTreeMap<K, V>,
    before: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a mut V, &'a V)> {
    now.iter_mut().filter_map(|(key, value)| Some((value, before.get(key)?)))
}

impl Counters {
    /// The kubelet's working set, which `kubectl top` shows.
    pub(crate) fn working_set(&self) -> u64 {
        self.usage.saturating_sub(self.memory.inactive_file)
    }
}

impl Memory {
    /// The working set without kernel memory, which is how the kubelet counts a whole node.
    pub(crate) fn working_set(&self) -> u64 {
        self.anon.saturating_add(self.file).saturating_sub(self.inactive_file)
    }
}

impl Zone {
    /// `None` if `meminfo` gives only its totals, as a sandbox's does. Kernel memory alone would show as slab.
    pub(crate) fn working_set(&self) -> Option<u64> {
        let is_itemised = self.memory != Memory::default() || self.slab > 0 || self.total == 0;
        is_itemised.then(|| self.memory.working_set())
    }
}

impl Cpu {
    fn rate_since(&mut self, before: Self, elapsed: Duration) {
        let risen = self.nanoseconds.zip(before.nanoseconds).and_then(|(now, before)| now.checked_sub(before));
        self.nanocores = risen
            .and_then(|risen| (u128::from(risen) * 1_000_000_000).checked_div(elapsed.as_nanos())?.try_into().ok());
    }
}
