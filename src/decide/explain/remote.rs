//! The bill from the kubelet's summary or the metrics API, neither of which sees far beyond pods.

use super::bill::Draft;
use super::measured::{Use, Workloads, including};
use super::{Bill, Evidence, Kind, Resource};
use crate::model::cluster::{Phase, Summary};

pub(super) struct Service {
    kind: Kind,
    name: &'static str,
    used: Use,
}

pub(super) fn bill(
    resource: Resource,
    workloads: &Workloads,
    services: &[Service],
    evidence: &Evidence,
) -> Option<Bill> {
    let mut draft = Draft::new(resource);
    workloads.bill(&mut draft, |used| used.of(resource));
    for service in services {
        draft.add(service.kind, service.name, service.used.of(resource).unwrap_or(0));
    }
    // metrics-server drops a whole pod when one of its containers reports zero.
    let running = evidence.active_pods().filter(|pod| pod.status.phase == Phase::Running);
    let unmeasured =
        running.filter(|pod| workloads.pod(pod).and_then(|pod| pod.total(|used| used.of(resource))).is_none());
    let unmeasured: Vec<String> = unmeasured.map(|pod| pod.name().to_string()).collect();
    Some(draft.close(workloads.node.of(resource)?, Kind::NotSeen, including("not seen", &unmeasured)))
}

/// The kubelet and the runtime, unless they would count something twice.
///
/// The summary reports the cgroup that each runs in, and not its path, so an overlap shows only in the sizes.
pub(super) fn services(summary: &Summary, workloads: &Workloads, gaps: &mut Vec<String>) -> Vec<Service> {
    let size = |used: &Use| used.working_set.unwrap_or(0);
    let (node, pods) = (size(&workloads.node), size(&workloads.all_pods));
    let mut services = Vec::<Service>::new();
    for (kind, name) in [(Kind::Kubelet, "kubelet"), (Kind::Runtime, "runtime")] {
        let Some(used) = summary.system_container(name).map(Use::from).filter(|used| used.working_set.is_some()) else {
            gaps.push(format!("the summary has no figure for the {name}, so it is part of \"not seen\""));
            continue;
        };
        if let Some(twin) = services.iter_mut().find(|other| size(&other.used) == size(&used)) {
            twin.name = "kubelet and runtime";
            continue;
        }
        let counted = pods + services.iter().map(|other| size(&other.used)).sum::<i128>();
        let is_the_root = used.is_nearly(&workloads.node);
        // A little over the node is no overlap: all but the node's figure include kernel memory.
        let overflows = size(&used) > (node - counted).max(0) + node / 10;
        if is_the_root || overflows {
            gaps.push(format!("the {name}'s cgroup holds more than the {name}, so it is part of \"not seen\""));
        } else {
            services.push(Service { kind, name, used });
        }
    }
    services
}
