//! Reads a [`Machine`] from sysfs, counting as cadvisor does, since that is where the kubelet's figures come from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::input::InputError;
use crate::base::units::{CpuSet, NodeId};
use crate::model::machine::{Machine, NumaNode};
use crate::sources::host::files;

const CPUS: &str = "devices/system/cpu";
const NODES: &str = "devices/system/node";

pub(super) fn read(root: &Path) -> Result<Machine, InputError> {
    let online = online_cpus(root)?;
    let mut nodes = nodes(root, &online)?;
    let ids: Vec<NodeId> = nodes.keys().copied().collect();
    for (&id, node) in &mut nodes {
        node.distances = distances(root, id, &ids)?;
    }
    // A CPU that is online but in no node does not exist for the kubelet.
    let in_nodes = nodes.values().flat_map(|node| node.cpus.iter()).collect();
    let cpus = if nodes.is_empty() { online } else { in_nodes };
    if cpus.is_empty() {
        let problem = "no node has an online CPU; check that this is a whole copy of /sys";
        return Err(InputError::malformed(&root.join(NODES), problem));
    }

    let sockets = sockets(root, &cpus)?;
    if nodes.is_empty() {
        // A kernel without NUMA. The kubelet makes a node of each socket, of unknown memory.
        let node = |cpus: &CpuSet| NumaNode { cpus: cpus.clone(), ..NumaNode::default() };
        nodes = sockets.iter().map(|(&id, cpus)| (NodeId(id), node(cpus))).collect();
    }
    let cores = groups(&cpus, |cpu| threads(root, cpu).map(Some))?;
    let l3_groups = groups(&cpus, |cpu| l3_sharers(root, cpu))?;
    let l3_ids = l3_ids(root, &l3_groups)?;
    Ok(Machine { nodes, cores, sockets, l3_groups, l3_ids, has_app_armor: has_app_armor(root) })
}

/// Cores, caches and distances are most of the files, and stay as long as the same CPUs are in the same nodes.
pub(crate) fn refresh(known: &Arc<Machine>, root: &Path) -> Result<Arc<Machine>, InputError> {
    let now = nodes(root, &online_cpus(root)?)?;
    let same_cpus = now.values().zip(known.nodes.values()).all(|(a, b)| a.cpus == b.cpus);
    if now.is_empty() || !now.keys().eq(known.nodes.keys()) || !same_cpus {
        return read(root).map(Arc::new);
    }
    let mut machine = known.clone();
    for ((id, before), now) in known.nodes.iter().zip(now.into_values()) {
        if (before.memory, &before.hugepages) != (now.memory, &now.hugepages) {
            let node = NumaNode { distances: before.distances.clone(), ..now };
            Arc::make_mut(&mut machine).nodes.insert(*id, node);
        }
    }
    Ok(machine)
}

fn cpu_folder(root: &Path, cpu: u32) -> PathBuf {
    root.join(format!("{CPUS}/cpu{cpu}"))
}

fn online_cpus(root: &Path) -> Result<CpuSet, InputError> {
    let folder = root.join(CPUS);
    let online = match files::list(&folder.join("online"))? {
        Some(online) => online,
        None => {
            // Old kernels have a flag for each CPU, and none for a CPU that cannot go offline.
            let mut online = CpuSet::default();
            for (cpu, path) in files::numbered::<u32>(&folder, "cpu", "")? {
                if files::number::<u8>(&path.join("online"))? != Some(0) {
                    online.extend([cpu]);
                }
            }
            online
        }
    };
    if online.is_empty() {
        let problem = "lists no CPU; --sysfs takes the folder that holds `devices`, usually /sys";
        return Err(InputError::malformed(&folder.join("online"), problem));
    }
    Ok(online)
}

/// Every node, without its distances.
fn nodes(root: &Path, online: &CpuSet) -> Result<BTreeMap<NodeId, NumaNode>, InputError> {
    let mut nodes = BTreeMap::new();
    let mut taken = CpuSet::default();
    for (id, folder) in files::numbered(&root.join(NODES), "node", "")? {
        let cpus = &node_cpus(&folder)? & online;
        if !cpus.is_disjoint(&taken) {
            let problem = format!("CPUs {} are in another node too", &cpus & &taken);
            return Err(InputError::malformed(&folder, problem));
        }
        taken.extend(cpus.iter());
        let (memory, hugepages) = (memory(&folder)?, hugepages(&folder)?);
        nodes.insert(NodeId(id), NumaNode { cpus, memory, hugepages, ..NumaNode::default() });
    }
    Ok(nodes)
}

/// These may include offline CPUs.
fn node_cpus(node: &Path) -> Result<CpuSet, InputError> {
    match files::cpus(node, &["cpulist", "cpumap"])? {
        Some(cpus) => Ok(cpus),
        None => Ok(files::numbered(node, "cpu", "")?.into_iter().map(|(cpu, _)| cpu).collect()),
    }
}

fn memory(node: &Path) -> Result<Option<u64>, InputError> {
    files::parsed(&node.join("meminfo"), "a line like `Node 0 MemTotal: 1024 kB`", |text| {
        let (_, rest) = text.split_once("MemTotal:")?;
        let kib = rest.lines().next()?.trim_end().strip_suffix("kB")?;
        kib.trim().parse::<u64>().ok()?.checked_mul(1024)
    })
}

fn hugepages(node: &Path) -> Result<BTreeMap<u64, u64>, InputError> {
    let mut pools = BTreeMap::new();
    for (kib, folder) in files::numbered::<u32>(&node.join("hugepages"), "hugepages-", "kB")? {
        let pages = files::number(&folder.join("nr_hugepages"))?;
        pools.extend(pages.map(|pages| (u64::from(kib) * 1024, pages)));
    }
    Ok(pools)
}

/// The kernel writes a column for each online node in ID order, so with sparse IDs a position is not an ID.
fn distances(root: &Path, from: NodeId, nodes: &[NodeId]) -> Result<BTreeMap<NodeId, u32>, InputError> {
    let path = root.join(format!("{NODES}/node{from}/distance"));
    let row = files::parsed(&path, "numbers like `10 21`", |text| {
        text.split_whitespace().map(|column| column.parse().ok()).collect::<Option<Vec<u32>>>()
    })?;
    let Some(row) = row else { return Ok(BTreeMap::new()) };
    let mut columns = nodes.to_vec();
    if row.len() != columns.len() {
        // A node that is offline can keep its column.
        let possible = files::list(&root.join(NODES).join("possible"))?.unwrap_or_default();
        columns = possible.iter().map(NodeId).collect();
    }
    if row.len() != columns.len() {
        let problem = format!("has {} distances, for {} nodes", row.len(), nodes.len());
        return Err(InputError::malformed(&path, problem));
    }
    Ok(columns.into_iter().zip(row).filter(|(to, _)| nodes.contains(to)).collect())
}

/// Splits `cpus` into groups, asking only the lowest CPU of each who else is in it.
fn groups(
    cpus: &CpuSet,
    mut group_of: impl FnMut(u32) -> Result<Option<CpuSet>, InputError>,
) -> Result<Vec<CpuSet>, InputError> {
    let mut groups = Vec::new();
    let mut seen = CpuSet::default();
    for cpu in cpus.iter() {
        if seen.contains(cpu) {
            continue;
        }
        let Some(named) = group_of(cpu)? else { continue };
        let others = named.iter().filter(|&other| cpus.contains(other) && !seen.contains(other));
        let group: CpuSet = others.chain([cpu]).collect();
        seen.extend(group.iter());
        groups.push(group);
    }
    Ok(groups)
}

fn threads(root: &Path, cpu: u32) -> Result<CpuSet, InputError> {
    let names = ["thread_siblings_list", "thread_siblings", "core_cpus_list", "core_cpus"];
    Ok(files::cpus(&cpu_folder(root, cpu).join("topology"), &names)?.unwrap_or_default())
}

fn sockets(root: &Path, cpus: &CpuSet) -> Result<BTreeMap<u32, CpuSet>, InputError> {
    let topology = |cpu| cpu_folder(root, cpu).join("topology");
    let names = ["core_siblings_list", "core_siblings", "package_cpus_list", "package_cpus"];
    let mut sockets = BTreeMap::<u32, CpuSet>::new();
    for group in groups(cpus, |cpu| Ok(Some(files::cpus(&topology(cpu), &names)?.unwrap_or_default())))? {
        let Some(lowest) = group.first() else { continue };
        // Where the firmware does not say, the kernel writes -1.
        let id = files::number::<i32>(&topology(lowest).join("physical_package_id"))?;
        sockets.entry(id.unwrap_or(0).try_into().unwrap_or(0)).or_default().extend(group.iter());
    }
    Ok(sockets)
}

fn l3_sharers(root: &Path, cpu: u32) -> Result<Option<CpuSet>, InputError> {
    l3_folder(root, cpu)?.map_or(Ok(None), |cache| files::cpus(&cache, &["shared_cpu_list", "shared_cpu_map"]))
}

fn l3_ids(root: &Path, groups: &[CpuSet]) -> Result<Vec<u32>, InputError> {
    let id = |cpu| l3_folder(root, cpu)?.map_or(Ok(None), |cache| files::number(&cache.join("id")));
    let ids: Result<Option<_>, _> = groups.iter().filter_map(CpuSet::first).map(id).collect();
    ids.map(Option::unwrap_or_default)
}

fn l3_folder(root: &Path, cpu: u32) -> Result<Option<PathBuf>, InputError> {
    let caches = files::numbered::<u32>(&cpu_folder(root, cpu).join("cache"), "index", "")?;
    // The outermost cache comes last.
    for (_, cache) in caches.into_iter().rev() {
        match files::number::<u8>(&cache.join("level"))? {
            Some(3) => return Ok(Some(cache)),
            Some(..3) => break,
            _ => {}
        }
    }
    Ok(None)
}

/// The file that the kubelet reads. One that we may not read is no reason to give up on the machine.
fn has_app_armor(root: &Path) -> Option<bool> {
    let path = root.join("module/apparmor/parameters/enabled");
    let enabled = files::parsed(&path, "Y or N", |text| Some(text.starts_with('Y'))).ok()?;
    enabled.or(root.join("module").is_dir().then_some(false))
}
