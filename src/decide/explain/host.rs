//! The bill from cgroups, which can name what runs outside pods.
//!
//! A service is billed its anonymous memory only. Its cache is charged to whoever touched a page first, so that is pooled.

use std::collections::BTreeMap;

use super::bill::Draft;
use super::measured::Workloads;
use super::{Bill, Evidence, Kind, Resource, capacity};
use crate::model::cgroups::{Cgroups, Counters, Memory, Process};

const KUBELETS: [&str; 2] = ["kubelet", "snap.microk8s.daemon-kubelite"];
const RUNTIMES: [&str; 9] = [
    "containerd",
    "containerd-shim",
    "crio",
    "conmon",
    "docker",
    "dockerd",
    "cri-docker",
    "runtime",
    "snap.microk8s.daemon-containerd",
];
pub(super) const ROOT_PROCESSES: &str = "processes in the root cgroup";

pub(super) fn bill(resource: Resource, cgroups: &Cgroups, workloads: &Workloads) -> Option<Bill> {
    let total = workloads.node.of(resource)?;
    let mut draft = Draft::new(resource);
    workloads.bill(&mut draft, |used| used.of(resource));
    if resource == Resource::Cpu {
        bill_services(&mut draft, cgroups, |group| group.cpu.nanocores.map(i128::from));
        return Some(draft.close(total, Kind::Kernel, "kernel threads, interrupts and root cgroup processes"));
    }
    draft.itemise(&workloads.parts());
    let root = &cgroups.root;
    let pods = cgroups.all_pods.as_ref().map(|all| all.counters.clone()).unwrap_or_default();
    let below_root = bill_services(&mut draft, cgroups, |group| Some(group.memory.anon.into()));
    match &cgroups.processes {
        Some(processes) => bill_processes(&mut draft, processes),
        None => draft.add(Kind::Process, ROOT_PROCESSES, i128::from(root.memory.anon) - below_root),
    }
    bill_files(&mut draft, root.memory, pods.memory);
    // Pods' figures include kernel memory. The root's does only where the node is itself a container, as in kind.
    let in_total = root.usage.saturating_sub(root.memory.anon).saturating_sub(root.memory.file).min(root.kernel);
    draft.add(Kind::Kernel, "kernel", i128::from(in_total) - i128::from(pods.kernel));
    Some(draft.close(total, Kind::Unexplained, "unexplained"))
}

/// Bills each cgroup outside the pods for what its children do not hold, and returns all that the root's children hold.
pub(super) fn bill_services(draft: &mut Draft, cgroups: &Cgroups, figure: impl Fn(&Counters) -> Option<i128>) -> i128 {
    let mut in_children = BTreeMap::<&str, i128>::new();
    for (path, group) in cgroups.host.iter().chain(cgroups.all_pods.iter().map(|all| (&all.path, &all.counters))) {
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
        *in_children.entry(parent).or_default() += figure(group).unwrap_or(0);
    }
    for (path, amount) in cgroups.host.iter().filter_map(|(path, group)| Some((path.as_str(), figure(group)?))) {
        let unit = path.rsplit('/').next().unwrap_or(path);
        match (in_children.get(path), role(unit.trim_end_matches(".service"), unit)) {
            (Some(below), _) => draft.add(Kind::Service, format!("rest of {path}"), amount - below),
            (None, Some((kind, name))) => draft.add(kind, name, amount),
            (None, None) => draft.add(Kind::Service, path, amount),
        }
    }
    in_children.get("").copied().unwrap_or(0)
}

fn bill_processes(draft: &mut Draft, processes: &[Process]) {
    let mut by_name = BTreeMap::<&str, Vec<&Process>>::new();
    for process in processes {
        by_name.entry(&process.name).or_default().push(process);
    }
    for (name, alike) in by_name {
        let label = match alike.as_slice() {
            [only] => format!("{name} (pid {})", only.pid),
            many => format!("{name} ({} processes)", many.len()),
        };
        let (kind, label) = role(name, name).unwrap_or((Kind::Process, label));
        draft.add(kind, label, alike.iter().map(|process| i128::from(process.anon)).sum());
    }
}

/// The files in memory that no pod is charged for.
pub(super) fn bill_files(draft: &mut Draft, root: Memory, pods: Memory) {
    let outside = |figure: fn(Memory) -> u64| i128::from(figure(root)) - i128::from(figure(pods));
    let tmpfs = outside(|memory| memory.shmem);
    draft.add(Kind::Tmpfs, "tmpfs", tmpfs);
    draft.add(
        Kind::PageCache,
        "page cache",
        outside(|memory| memory.file) - outside(|memory| memory.inactive_file) - tmpfs,
    );
}

fn role(program: &str, shown_as: &str) -> Option<(Kind, String)> {
    if KUBELETS.contains(&program) {
        return Some((Kind::Kubelet, "kubelet".to_owned()));
    }
    RUNTIMES.contains(&program).then(|| (Kind::Runtime, format!("runtime ({shown_as})")))
}

pub(super) fn beside(cgroups: &Cgroups, evidence: &Evidence) -> BTreeMap<&'static str, i128> {
    let slab = cgroups.zones.values().map(|zone| i128::from(zone.slab)).sum();
    let lines = [
        ("inactiveCache", cgroups.root.memory.inactive_file.into()),
        ("slab", slab),
        ("hugepages", capacity::hugepages(evidence)),
    ];
    lines.into_iter().filter(|(_, bytes)| *bytes > 0).collect()
}

pub(super) fn gaps(cgroups: &Cgroups) -> impl Iterator<Item = String> {
    let no_pods = "no cgroup for pods (kubepods) was found, so pods, if any run here, are billed as services";
    let no_pids =
        "the root cgroup's processes are one line, as the host's PIDs are hidden; run on the node itself to name them";
    [(cgroups.all_pods.is_none(), no_pods), (cgroups.processes.is_none(), no_pids)]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, gap)| gap.to_owned())
}
