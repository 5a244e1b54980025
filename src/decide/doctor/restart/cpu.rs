//! `validateState` in `pkg/kubelet/cm/cpumanager/policy_static.go`, 1.32 to 1.36.

use super::{Obstacle, changed_policy};
use crate::base::units::{CPU, CpuSet};
use crate::model::kubelet::KubeletConfig;
use crate::model::machine::Machine;
use crate::model::next_start::CpuState;
use crate::model::rules::{Rules, cpu_option};

pub(super) fn obstacles(
    state: &CpuState,
    machine: &Machine,
    untried: Option<&KubeletConfig>,
    running: Option<&KubeletConfig>,
    is_settled: bool,
) -> Vec<Obstacle> {
    let policy = untried.and_then(|config| {
        changed_policy("cpuManagerPolicy", config.cpu_manager_policy.as_deref(), "none", &state.policy_name)
    });
    let mut found = Vec::from_iter(policy);
    let shared = &state.default_cpu_set;
    let held: CpuSet = state.entries.values().flat_map(|pod| pod.values()).flat_map(CpuSet::iter).collect();
    if state.policy_name != "static" || shared.is_empty() && held.is_empty() {
        return found;
    }
    found.extend(is_full(state).then(|| Obstacle::sure("pods hold every CPU in it, and one must be shared".into())));
    let (online, known) = (super::settings::online(machine), shared | &held);
    let mut note = |cpus: CpuSet, what: &str| {
        found.extend((!cpus.is_empty()).then(|| Obstacle::sure(format!("CPUs {cpus} {what}"))));
    };
    note(&known - &online, "are in it and no longer online");
    if is_settled {
        note(shared & &held, "are in it both as shared and as a container's own");
    }

    let Some(config) = untried.or(running) else { return found };
    let Some(reserved) = reserved(config, machine) else { return found };
    let is_strict = Rules::of(config).has_cpu_option(cpu_option::STRICT_RESERVATION);
    if is_settled {
        note(&(&online - &known) - &reserved, "are online and not in it");
    }
    // A kubelet that runs has passed these two. OpenShift's leaves the reserved CPUs out without the option.
    if untried.is_some() {
        note(&reserved & &held, "are now reserved and a pod holds them");
        if is_strict {
            note(&reserved & shared, "are shared in it and strict-cpu-reservation now keeps them out");
        } else {
            note(&(&reserved & &online) - &known, "are not in it and strict-cpu-reservation is now off");
        }
    }
    found
}

/// Under `strict-cpu-reservation` the kubelet grants its last shared CPU, and then cannot start on what it saved.
pub(super) fn is_full(state: &CpuState) -> bool {
    state.default_cpu_set.is_empty() && !state.entries.is_empty()
}

/// Given only an amount, the kubelet takes the lowest cores. `None` if that runs past the first zone.
pub(crate) fn reserved(config: &KubeletConfig, machine: &Machine) -> Option<CpuSet> {
    if !config.reserved_system_cpus.is_empty() {
        return Some(config.reserved_system_cpus.clone());
    }
    let lists = [&config.kube_reserved, &config.system_reserved];
    let millis =
        lists.iter().filter_map(|list| list.get(CPU)).fold(0u64, |sum, cpus| sum.saturating_add(cpus.millis()));
    let count = usize::try_from(millis.div_ceil(1000)).ok()?;
    let first_zone = &machine.nodes.values().find(|node| !node.cpus.is_empty())?.cpus;
    let lowest = machine.cores.iter().flat_map(CpuSet::iter).filter(|cpu| first_zone.contains(*cpu));
    (count <= first_zone.len()).then(|| lowest.take(count).collect())
}
