//! Walks the cgroup tree: finds the pods, and whatever else runs beside them.

use std::collections::BTreeMap;

use super::hierarchy::Hierarchy;
use super::{Depth, Roots, layout, processes, zones};
use crate::base::input::InputError;
use crate::model::cgroups::{AllPods, Cgroups, Counters, PodGroup};

/// How far down to look for the pods and for services. Anything deeper counts with its ancestor.
const MAX_LEVELS: usize = 4;

pub(super) fn read(roots: &Roots, depth: Depth) -> Result<Cgroups, InputError> {
    let tree = Hierarchy::open(&roots.cgroup, roots.page_bytes, zones::has_numa(roots))?;
    let mut cgroups =
        Cgroups { version: tree.version, root: tree.root_counters()?, zones: roots.zones()?, ..Cgroups::default() };
    if let Some((path, counters)) = find_all_pods(&tree)? {
        let mut pods = BTreeMap::new();
        read_pods(&tree, &path, depth, &mut pods)?;
        for class in tree.children(&path)?.iter().filter(|name| layout::is_qos_class(name)) {
            read_pods(&tree, &join(&path, class), depth, &mut pods)?;
        }
        cgroups.all_pods = Some(AllPods { path, counters, pods });
    }
    if depth == Depth::Everything {
        let pods_path = cgroups.all_pods.as_ref().map(|all| all.path.as_str());
        read_host(&tree, "", pods_path, &mut cgroups.host)?;
        cgroups.processes = processes::in_root(&tree, &roots.procfs)?;
    }
    Ok(cgroups)
}

/// The kubelet's `cgroupRoot` moves the pods down. A change of driver leaves the old tree behind, so the fuller one wins.
fn find_all_pods(tree: &Hierarchy) -> Result<Option<(String, Counters)>, InputError> {
    let mut parents = vec![String::new()];
    for _ in 0..MAX_LEVELS {
        let mut found = Vec::new();
        for parent in std::mem::take(&mut parents) {
            for name in tree.children(&parent)? {
                let path = join(&parent, &name);
                if layout::holds_all_pods(&name) {
                    found.extend(tree.counters(&path)?.map(|counters| (path, counters)));
                } else if !layout::is_unit(&name) {
                    parents.push(path);
                }
            }
        }
        if !found.is_empty() {
            return Ok(found.into_iter().max_by_key(|(_, counters)| counters.memory.anon));
        }
    }
    Ok(None)
}

fn read_pods(
    tree: &Hierarchy,
    parent: &str,
    depth: Depth,
    pods: &mut BTreeMap<String, PodGroup>,
) -> Result<(), InputError> {
    for name in tree.children(parent)? {
        let path = join(parent, &name);
        let Some(uid) = layout::pod_uid(&name) else { continue };
        let Some(counters) = tree.counters(&path)? else { continue };
        let mut pod = PodGroup { counters, cpus: tree.effective_cpus(&path)?, ..PodGroup::default() };
        if depth == Depth::Everything {
            read_containers(tree, &path, &mut pod)?;
        }
        pods.insert(uid, pod);
    }
    Ok(())
}

fn read_containers(tree: &Hierarchy, pod_path: &str, pod: &mut PodGroup) -> Result<(), InputError> {
    let open_zones = tree.effective_zones(pod_path)?.unwrap_or_default();
    for name in tree.children(pod_path)? {
        let path = join(pod_path, &name);
        let Some(id) = layout::container_id(&name) else { continue };
        pod.containers.extend(tree.counters(&path)?.map(|counters| (id.to_owned(), counters)));
        pod.pinned_to
            .extend(tree.effective_zones(&path)?.filter(|zones| zones.len() < open_zones.len()).unwrap_or_default());
    }
    Ok(())
}

fn read_host(
    tree: &Hierarchy,
    parent: &str,
    pods_path: Option<&str>,
    host: &mut BTreeMap<String, Counters>,
) -> Result<(), InputError> {
    for name in tree.children(parent)? {
        let path = join(parent, &name);
        if Some(path.as_str()) == pods_path {
            continue;
        }
        let Some(counters) = tree.counters(&path)? else { continue };
        if !layout::is_unit(&name) && path.split('/').count() < MAX_LEVELS {
            read_host(tree, &path, pods_path, host)?;
        }
        host.insert(path, counters);
    }
    Ok(())
}

fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { format!("{parent}/{name}") }
}
