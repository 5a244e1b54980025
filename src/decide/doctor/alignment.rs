//! Whether a running pod lies in as few zones as it could: as the kubelet granted it, and as the kernel has it.

use std::collections::{BTreeMap, BTreeSet};

use super::manager::Manager;
use super::{Finding, Status};
use crate::base::text::{self, join, some_of};
use crate::base::units::{MEMORY, NodeId};
use crate::decide::alignment::{Container, Layout, Split};
use crate::decide::ledger::Ledger;
use crate::model::cluster::Phase;
use crate::model::kubelet::TopologyPolicy;
use crate::model::snapshot::Snapshot;

const READ_CGROUPS: &str = "Run this on the node or through its agent, with the host's cgroups at --cgroup-root";

/// Names each misaligned pod of the node, and no other. So a check that could not be made is one finding for all.
pub(super) fn of_node(snapshot: &Snapshot, ledger: &Ledger) -> Vec<Finding> {
    let (mut findings, mut unread) = (Vec::new(), BTreeMap::<_, (BTreeSet<_>, _)>::new());
    for layout in Layout::all(snapshot, ledger) {
        // A pod that has yet to start has no cgroup, and a snapshot that was not inspected was not meant to tell.
        let is_running = layout.holder.object.as_ref().is_some_and(|pod| pod.status.phase == Phase::Running);
        for finding in (Aligned { layout: &layout, snapshot, ledger }).findings() {
            if finding.status == Status::Problem {
                findings.push(finding);
            } else if finding.is_not_checked() && is_running && snapshot.locality.is_some() {
                unread.entry(finding.check).or_insert((BTreeSet::new(), finding.fix)).0.insert(layout.holder.pod());
            }
        }
    }
    for (check, (pods, fix)) in unread {
        let what = format!("the {check} of {} of the running pods; `doctor pod` says why", pods.len());
        findings.push(Finding::not_checked(check, what, fix.unwrap_or_default()));
    }
    if findings.iter().all(|finding| finding.check != "alignment") {
        findings.push(Finding::ok("alignment", "the kubelet has spread no pod over more zones than it needs"));
    }
    findings
}

/// Such as `NUMA 0,1`.
pub(super) fn numa<'a>(zones: impl IntoIterator<Item = &'a NodeId>) -> String {
    format!("NUMA {}", join(zones, ","))
}

pub(super) struct Aligned<'a> {
    pub layout: &'a Layout<'a>,
    pub snapshot: &'a Snapshot,
    pub ledger: &'a Ledger,
}

impl Aligned<'_> {
    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut findings = self.granted();
        for container in &self.layout.containers {
            findings.extend(self.cpuset(container));
            findings.extend(self.pages(container));
        }
        findings
    }

    fn subject(&self, containers: &[&str]) -> String {
        let plural = if containers.len() == 1 { "" } else { "s" };
        format!("{}, container{plural} {}", self.layout.holder.pod(), some_of(containers))
    }

    fn granted(&self) -> Vec<Finding> {
        let splits = self.layout.splits(self.snapshot, self.ledger);
        let mut findings: Vec<Finding> = splits.iter().map(|split| self.split(split)).collect();
        let devices = self.layout.containers.iter().flat_map(|container| &container.devices);
        let unplaced = devices.clone().filter(|device| device.numa_nodes.is_empty() && self.ledger.zones.len() > 1);
        let unplaced = some_of(unplaced.map(|device| format!("{} {}", device.resource, device.id)));
        if !unplaced.is_empty() {
            let fix = "Use a device plugin or DRA driver that reports topology; DRA needs `list` on resourceslices";
            findings.push(Finding::not_checked("alignment", format!("nothing tells the zone of {unplaced}"), fix));
        }
        if self.layout.containers.iter().any(|container| container.has_unread_claims && container.has_own_cpus()) {
            let what = "its DRA claims, which tell whether it only watches over their devices";
            findings.push(Finding::not_checked("alignment", what, "Run this with `get` or `list` on resourceclaims"));
        }
        if self.has_unseen_claims() {
            let fix = "Before Kubernetes 1.34, switch on the kubelet's gate KubeletPodResourcesDynamicResources";
            findings.push(Finding::not_checked("alignment", "the kubelet lists no device for its DRA claims", fix));
        }
        if findings.is_empty() {
            findings.push(Finding::ok("alignment", self.all_is_well()));
        }
        findings
    }

    fn has_unseen_claims(&self) -> bool {
        let Some(pod) = &self.layout.holder.object else { return false };
        let mut allocations = self.snapshot.dra.iter().flat_map(|dra| &dra.allocations);
        !pod.spec.resource_claims.is_empty()
            && !self.layout.containers.iter().flat_map(|container| &container.devices).any(|device| device.dra)
            && !allocations.any(|each| each.admin_access && each.pods.contains(&pod.metadata.uid))
    }

    fn all_is_well(&self) -> String {
        let is_pinned = |container: &Container<'_>| container.has_own_cpus() || !container.memory.is_empty();
        match &self.layout.holder.object {
            _ if self.layout.containers.iter().any(is_pinned) => "it was granted no more zones than it needs".into(),
            Some(pod) => format!("this {:?} pod has no CPU or memory pinned, so it runs in any zone", pod.qos()),
            None => "it has no CPU or memory pinned, so it runs in any zone".into(),
        }
    }

    fn split(&self, Split { containers, home, apart }: &Split<'_>) -> Finding {
        let strays = join(apart.iter().map(|(resource, zones)| format!("{resource} on {}", numa(zones))), " and ");
        let message = format!("{}: {strays} lies apart from the rest, on {}", self.subject(containers), numa(home));
        let devices = self.layout.containers.iter().flat_map(|container| &container.devices);
        let is_dra = devices.filter(|device| device.dra).any(|device| apart.contains_key(&device.resource));
        let fix = match self.snapshot.rules().policy {
            _ if is_dra => {
                "The kubelet aligns nothing to a DRA device. Have the claim select one on that zone, or offer the \
                 device through a device plugin"
            }
            Some(TopologyPolicy::Restricted | TopologyPolicy::SingleNumaNode) => {
                "Check that each device plugin reports its devices' true zones, then recreate the pod"
            }
            _ => {
                "Recreate the pod once `numawatch fit` shows it in fewer zones. With topologyManagerPolicy: \
                 single-numa-node the kubelet rejects such a pod"
            }
        };
        Finding::problem("alignment", message, fix)
    }

    fn cpuset(&self, container: &Container<'_>) -> Option<Finding> {
        let (subject, zones) = (self.subject(&[container.name]), container.memory_zones());
        let real = container.real.cloned().unwrap_or_default();
        let cpus = (!container.cpus.is_empty())
            .then(|| (format!("CPUs {}", container.cpus), real.cpus.map(|cpus| format!("CPUs {cpus}"))));
        let memory = |zones: &BTreeSet<NodeId>| format!("memory of {}", numa(zones));
        let memory = (!zones.is_empty()).then(|| (memory(&zones), real.numa_nodes.as_ref().map(memory)));
        let pairs: Vec<(String, Option<String>)> = cpus.into_iter().chain(memory).collect();
        let wrong = pairs.iter().filter_map(|(granted, real)| {
            let real = real.as_ref().filter(|real| *real != granted)?;
            Some(format!("it was granted {granted} and its cgroup allows {real}"))
        });
        Some(match join(wrong, "; ") {
            _ if pairs.is_empty() => return None,
            wrong if !wrong.is_empty() => Finding::problem(
                "cpuset",
                format!("{subject}: {wrong}"),
                "Find what rewrites cpusets here, such as an NRI plugin or systemd, then recreate the pod",
            ),
            _ if pairs.iter().any(|(_, real)| real.is_none()) => Finding::not_checked(
                "cpuset",
                format!("the cpuset of container {} was not found", container.name),
                READ_CGROUPS,
            ),
            _ => Finding::ok(
                "cpuset",
                format!("the cgroup of container {} allows just what it was granted", container.name),
            ),
        })
    }

    fn pages(&self, container: &Container<'_>) -> Vec<Finding> {
        let (name, home) = (container.name, container.page_zones(&self.snapshot.machine));
        if home.is_empty() {
            return Vec::new();
        }
        let mut findings = Vec::new();
        let stray = |(resource, pages): &(&str, BTreeMap<NodeId, u64>)| {
            join(
                pages
                    .iter()
                    .map(|(zone, bytes)| format!("{} of its {resource} is on NUMA {zone}", text::bytes(*bytes))),
                ", ",
            )
        };
        let strays = join(container.stray_pages(&home).iter().map(stray), ", ");
        if !strays.is_empty() {
            let fix = if container.memory.is_empty() {
                Manager::MEMORY.switch_on()
            } else {
                "Pages stay where they were first touched, so recreate the pod once its cpuset is right".into()
            };
            let message = format!("{}: {strays}, and it belongs on {}", self.subject(&[name]), numa(&home));
            findings.push(Finding::problem("pages", message, fix));
        }
        let kinds: BTreeSet<&str> = container.memory.iter().map(|block| &*block.resource).chain([MEMORY]).collect();
        let unread = kinds.into_iter().filter(|kind| container.real.is_none_or(|real| !real.pages.contains_key(*kind)));
        let unread = join(unread, " and ");
        if !unread.is_empty() {
            let fix = format!("{READ_CGROUPS}. Hugepages need Linux 5.17");
            findings.push(Finding::not_checked("pages", format!("where the {unread} of container {name} lies"), fix));
        }
        if findings.is_empty() {
            findings.push(Finding::ok("pages", format!("those of container {name} are on {}", numa(&home))));
        }
        findings
    }
}
