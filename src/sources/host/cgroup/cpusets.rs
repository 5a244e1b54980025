//! What each container's cgroup really allows, and where its pages are.

use super::hierarchy::Hierarchy;
use super::{layout, tree};
use crate::base::input::InputError;
use crate::base::units::MEMORY;
use crate::model::locality::{Cpuset, Locality};

/// Fills in `cpusets` and `pod_hugepages`.
pub(super) fn read(hierarchy: &Hierarchy, locality: &mut Locality) -> Result<(), InputError> {
    for all_pods in tree::pod_roots(hierarchy)? {
        for (uid, pod) in tree::pod_groups(hierarchy, &all_pods)? {
            locality.pod_hugepages.insert(uid, hierarchy.hugepage_totals(&pod)?);
            for name in hierarchy.children(&pod)? {
                if let Some(id) = layout::container_id(&name) {
                    locality.cpusets.insert(id.to_owned(), cpuset(hierarchy, &format!("{pod}/{name}"))?);
                }
            }
        }
    }
    Ok(())
}

fn cpuset(hierarchy: &Hierarchy, group: &str) -> Result<Cpuset, InputError> {
    let mut pages = hierarchy.hugepages(group)?;
    if let Some(zones) = hierarchy.zones(group)? {
        pages.insert(MEMORY.to_owned(), zones.into_iter().map(|(id, memory)| (id, memory.anon)).collect());
    }
    pages.values_mut().for_each(|zones| zones.retain(|_, bytes| *bytes > 0));
    Ok(Cpuset { cpus: hierarchy.effective_cpus(group)?, numa_nodes: hierarchy.effective_zones(group)?, pages })
}
