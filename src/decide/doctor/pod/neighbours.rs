//! What an aligned container still shares with others: cores, caches, PCIe roots and interrupts.

use std::collections::BTreeSet;

use crate::base::text::{join, some_of};
use crate::decide::alignment::{Container, Interrupts, Layout};
use crate::decide::doctor::alignment::numa;
use crate::decide::doctor::{Finding, Status};
use crate::decide::ledger::Ledger;
use crate::model::locality::{Interrupt, Locality};
use crate::model::snapshot::Snapshot;

/// Every machine routes some interrupts to every CPU. From this rate on they cost a workload.
const BUSY_PER_SECOND: u64 = 100;
const READ_INTERRUPTS: &str = "Run this on the node or through its agent, with the host's /proc at --procfs";

pub(super) fn findings(container: &Container<'_>, snapshot: &Snapshot, ledger: &Ledger) -> Vec<Finding> {
    let unread = Locality::default();
    let locality = snapshot.locality.as_deref().unwrap_or(&unread);
    let mut findings = Vec::new();
    if !container.cpus.is_empty() {
        findings.extend([cores(container, snapshot), cache(container, snapshot), interrupts(container, locality)]);
        findings.extend(intruders(container, snapshot, ledger));
    }
    findings.extend(pcie(container));
    findings.extend(device_interrupts(container, snapshot, locality));
    findings
}

fn cores(container: &Container<'_>, snapshot: &Snapshot) -> Finding {
    let (name, foreign) = (container.name, container.foreign_threads(&snapshot.machine));
    if snapshot.machine.cores.is_empty() {
        Finding::not_checked("cores", "the machine's cores are not known", "Point --sysfs at the host's /sys")
    } else if foreign.is_empty() {
        Finding::ok("cores", format!("container {name} has whole cores"))
    } else {
        let fix = "Ask for a multiple of a core's threads, and set the CPU manager's option full-pcpus-only";
        Finding::warning("cores", format!("container {name} shares cores with whatever runs on CPUs {foreign}"), fix)
    }
}

fn cache(container: &Container<'_>, snapshot: &Snapshot) -> Finding {
    let name = container.name;
    match container.caches(snapshot) {
        None => {
            Finding::not_checked("cache", "the machine's L3 caches are not known", "Point --sysfs at the host's /sys")
        }
        Some((used, needed)) if used > needed => Finding::warning(
            "cache",
            format!("the CPUs of container {name} use {used} L3 caches, and {needed} would hold them"),
            "Set the CPU manager's option prefer-align-cpus-by-uncorecache, and recreate the pod",
        ),
        Some((1, _)) => Finding::ok("cache", format!("the CPUs of container {name} share one L3")),
        Some((used, _)) => {
            Finding::ok("cache", format!("the CPUs of container {name} use {used} L3 caches, and need as many"))
        }
    }
}

/// The kubelet takes new exclusive CPUs from the other containers only at its next reconciliation.
fn intruders(container: &Container<'_>, snapshot: &Snapshot, ledger: &Ledger) -> Option<Finding> {
    let mut names = Vec::new();
    for layout in Layout::all(snapshot, ledger) {
        let others = layout.containers.iter().filter(|other| other.cpus != container.cpus);
        let overlaps = |other: &&Container<'_>| {
            other.real.and_then(|real| real.cpus.as_ref()).is_some_and(|cpus| !cpus.is_disjoint(container.cpus))
        };
        names.extend(others.filter(overlaps).map(|other| format!("{}/{}", layout.holder.pod(), other.name)));
    }
    (!names.is_empty()).then(|| {
        let message =
            format!("other containers may run on the CPUs of container {}: {}", container.name, some_of(names));
        Finding::warning(
            "cpuset",
            message,
            "The kubelet moves them within 10 s of an admission. If this lasts, read its log",
        )
    })
}

/// Only devices of different kinds, such as a GPU and its NIC, talk to each other across the bus.
fn pcie(container: &Container<'_>) -> Option<Finding> {
    let (name, devices) = (container.name, container.devices.iter().filter(|device| !device.is_cpu()));
    let kinds: BTreeSet<&String> = devices.clone().map(|device| &device.resource).collect();
    if kinds.len() < 2 {
        return None;
    }
    let rootless = some_of(devices.clone().filter(|device| device.pcie_root.is_none()).map(|device| &device.id));
    if !rootless.is_empty() {
        let fix = "Compare `lspci -t` on the node with the devices in the container";
        return Some(Finding::not_checked("pcie", format!("no PCI address is known for {rootless}"), fix));
    }
    let roots_of = |kind: &String| -> BTreeSet<&String> {
        devices
            .clone()
            .filter(|device| device.resource == *kind)
            .filter_map(|device| device.pcie_root.as_ref())
            .collect()
    };
    let all: BTreeSet<&String> = kinds.iter().flat_map(|kind| roots_of(kind)).collect();
    Some(if kinds.iter().all(|kind| roots_of(kind) == all) {
        Finding::ok(
            "pcie",
            format!("the {} of container {name} share the PCIe root {}", join(kinds, " and "), join(all, ", ")),
        )
    } else {
        let each = kinds.iter().map(|kind| format!("{kind} under {}", join(roots_of(kind), ", ")));
        Finding::warning(
            "pcie",
            format!("container {name} has {}, so traffic between them crosses the CPU", join(each, " and ")),
            "If they exchange data directly, claim them through DRA with matchAttribute: resource.kubernetes.io/pcieRoot",
        )
    })
}

fn interrupts(container: &Container<'_>, locality: &Locality) -> Finding {
    if locality.interrupts.is_empty() {
        return Finding::not_checked("interrupts", "the machine's interrupts were not read", READ_INTERRUPTS);
    }
    let (name, mut foreign) = (container.name, container.foreign_interrupts(locality));
    foreign.retain(|_, interrupt| interrupt.may_have_fired());
    if foreign.is_empty() {
        return Finding::ok("interrupts", format!("none of others' fires on the CPUs of container {name}"));
    }
    let rate = foreign.values().filter_map(Interrupt::rate).fold(0, u64::saturating_add);
    let finding = Finding::warning(
        "interrupts",
        format!("these land on the exclusive CPUs of container {name}: {}", listed(&foreign)),
        "Write the reserved CPUs to /proc/irq/N/smp_affinity_list, and keep irqbalance off the others with IRQBALANCE_BANNED_CPULIST",
    );
    Finding { status: if rate >= BUSY_PER_SECOND { Status::Problem } else { Status::Warning }, ..finding }
}

fn device_interrupts(container: &Container<'_>, snapshot: &Snapshot, locality: &Locality) -> Option<Finding> {
    const CHECK: &str = "device-interrupts";
    let (name, home) = (container.name, container.cpu_zones(&snapshot.machine));
    let mut devices = container.devices.iter().filter(|device| !device.is_cpu()).peekable();
    if home.is_empty() || devices.peek().is_none() {
        return None;
    }
    let elsewhere = snapshot.machine.nodes.iter().filter(|(zone, _)| !home.contains(zone));
    let elsewhere = elsewhere.flat_map(|(_, node)| node.cpus.iter()).collect();
    let own = container.own_interrupts(locality).into_iter().map(|(number, each)| (number, each.on(&elsewhere)));
    let remote: Interrupts = own.filter(|(_, interrupt)| !interrupt.cpus.is_empty()).collect();
    let unknown = devices.filter(|device| device.pci_address.as_ref().is_none_or(|at| !locality.pci.contains_key(at)));
    Some(match some_of(unknown.map(|device| &device.id)) {
        _ if !remote.is_empty() => {
            let message = format!(
                "container {name} runs on {}, and its devices interrupt another zone: {}",
                numa(&home),
                listed(&remote)
            );
            let finding =
                Finding::warning(CHECK, message, "Write CPUs of its own zone to /proc/irq/N/smp_affinity_list");
            Finding {
                status: if remote.values().any(Interrupt::may_have_fired) { Status::Problem } else { Status::Warning },
                ..finding
            }
        }
        _ if locality.interrupts.is_empty() => {
            Finding::not_checked(CHECK, "the machine's interrupts were not read", READ_INTERRUPTS)
        }
        unknown if !unknown.is_empty() => Finding::not_checked(
            CHECK,
            format!("no PCI device is known for {unknown}"),
            "Look for them in /proc/interrupts on the node",
        ),
        _ => Finding::ok(CHECK, format!("the devices of container {name} interrupt no other zone")),
    })
}

/// The busiest first.
fn listed(interrupts: &Interrupts) -> String {
    let mut sorted: Vec<_> = interrupts.iter().collect();
    sorted.sort_by_key(|(_, interrupt)| std::cmp::Reverse(interrupt.rate()));
    some_of(sorted.into_iter().map(|(number, interrupt @ Interrupt { name, cpus, .. })| {
        let rate = interrupt.rate().map(|rate| format!(" at {rate}/s")).unwrap_or_default();
        format!("IRQ {} on CPU {cpus}{rate}", format!("{number} {name}").trim_end())
    }))
}
