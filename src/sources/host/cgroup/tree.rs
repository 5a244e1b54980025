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
        let pods = read_pods(&tree, &path, depth)?;
        cgroups.all_pods = Some(AllPods { path, counters, pods });
    }
    if depth == Depth::Everything {
        let pods_path = cgroups.all_pods.as_ref().map(|all| all.path.as_str());
        read_host(&tree, "", pods_path, &mut cgroups.host)?;
        cgroups.processes = processes::in_root(&tree, &roots.procfs)?;
    }
    Ok(cgroups)
}

/// A change of driver leaves the old tree behind, so the fuller one wins.
fn find_all_pods(tree: &Hierarchy) -> Result<Option<(String, Counters)>, InputError> {
    let mut found = Vec::new();
    for path in pod_roots(tree)? {
        found.extend(tree.counters(&path)?.map(|counters| (path, counters)));
    }
    Ok(found.into_iter().max_by_key(|(_, counters)| counters.memory.anon))
}

/// The groups that hold all pods. The kubelet's `cgroupRoot` moves them down.
pub(super) fn pod_roots(tree: &Hierarchy) -> Result<Vec<String>, InputError> {
    let (mut parents, mut found) = (vec![String::new()], Vec::new());
    for _ in 0..MAX_LEVELS {
        for parent in std::mem::take(&mut parents) {
            for name in tree.children(&parent)? {
                if layout::holds_all_pods(&name) {
                    found.push(join(&parent, &name));
                } else if !layout::is_unit(&name) {
                    parents.push(join(&parent, &name));
                }
            }
        }
        if !found.is_empty() {
            break;
        }
    }
    Ok(found)
}

/// The UID and path of each pod under one of those.
pub(super) fn pod_groups(tree: &Hierarchy, root: &str) -> Result<Vec<(String, String)>, InputError> {
    let classes = tree.children(root)?.into_iter().filter(|name| layout::is_qos_class(name));
    let mut groups = Vec::new();
    for parent in classes.map(|class| join(root, &class)).chain([root.to_owned()]) {
        groups.extend(
            tree.children(&parent)?.iter().filter_map(|name| Some((layout::pod_uid(name)?, join(&parent, name)))),
        );
    }
    Ok(groups)
}

fn read_pods(tree: &Hierarchy, root: &str, depth: Depth) -> Result<BTreeMap<String, PodGroup>, InputError> {
    let mut pods = BTreeMap::new();
    for (uid, path) in pod_groups(tree, root)? {
        let Some(counters) = tree.counters(&path)? else { continue };
        let mut pod = PodGroup { counters, cpus: tree.effective_cpus(&path)?, ..PodGroup::default() };
        if depth == Depth::Everything {
            read_containers(tree, &path, &mut pod)?;
        }
        pods.insert(uid, pod);
    }
    Ok(pods)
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
