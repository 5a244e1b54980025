//! What each container's cgroup really allows, and where its pages are.

use std::collections::BTreeMap;

use super::hierarchy::Hierarchy;
use super::{layout, tree};
use crate::base::input::InputError;
use crate::base::units::MEMORY;
use crate::model::locality::Cpuset;

pub(super) fn read(hierarchy: &Hierarchy) -> Result<BTreeMap<String, Cpuset>, InputError> {
    let mut cpusets = BTreeMap::new();
    for all_pods in tree::pod_roots(hierarchy)? {
        for (_, pod) in tree::pod_groups(hierarchy, &all_pods)? {
            for name in hierarchy.children(&pod)? {
                if let Some(id) = layout::container_id(&name) {
                    cpusets.insert(id.to_owned(), cpuset(hierarchy, &format!("{pod}/{name}"))?);
                }
            }
        }
    }
    Ok(cpusets)
}

fn cpuset(hierarchy: &Hierarchy, group: &str) -> Result<Cpuset, InputError> {
    let mut pages = hierarchy.hugepages(group)?;
    if let Some(zones) = hierarchy.zones(group)? {
        pages.insert(MEMORY.to_owned(), zones.into_iter().map(|(id, memory)| (id, memory.anon)).collect());
    }
    pages.values_mut().for_each(|zones| zones.retain(|_, bytes| *bytes > 0));
    Ok(Cpuset { cpus: hierarchy.effective_cpus(group)?, numa_nodes: hierarchy.effective_zones(group)?, pages })
}
