//! Why one zone's figures differ. Pods are blamed only where counting as the peers do gives the published figure.

use super::pods;
use super::{Difference, differ};
use crate::base::units::{self, CPU, NodeId, is_memory};
use crate::decide::ledger::{Holder, Ledger, Standing};
use crate::decide::nrt;
use crate::decide::nrt::PodSet;
use crate::model::kubelet::Resources;
use crate::model::nrt::Counts;
use crate::model::snapshot::Snapshot;

const READ_AT_START: &str = "the peers read this when they start, and it has changed since";

pub(super) struct Account<'a> {
    pub snapshot: &'a Snapshot,
    pub ledger: &'a Ledger,
    pub options: &'a nrt::Options,
    pub unseen: PodSet<'a>,
    pub zone: NodeId,
}

impl Account<'_> {
    pub(super) fn compare(&self, resource: &str, ours: Option<Counts>, theirs: Option<Counts>) -> Vec<Difference> {
        let Some((ours, theirs)) = ours.zip(theirs) else {
            let [our_figure, their_figure] = [ours, theirs].map(|counts| counts.map(|counts| counts.available));
            return Vec::from_iter(differ("available", our_figure, their_figure, || {
                self.absence(resource, ours).into()
            }));
        };
        let differences = [
            differ("capacity", ours.capacity, theirs.capacity, || self.capacity(resource, ours, theirs).into()),
            differ("allocatable", ours.allocatable, theirs.allocatable, || {
                self.unmanaged(resource).unwrap_or(READ_AT_START).into()
            }),
            differ("available", ours.available, theirs.available, || self.available(resource, ours, theirs)),
        ];
        differences.into_iter().flatten().collect()
    }

    fn unmanaged(&self, resource: &str) -> Option<&'static str> {
        if resource == CPU && !self.snapshot.pins_cpus() {
            return Some("the CPU manager is off, so the peers offer no CPUs, and the scheduler turns pods away");
        }
        (is_memory(resource) && !self.snapshot.pins_memory())
            .then_some("the memory manager is off, so the peers list no memory, and the scheduler turns pods away")
    }

    fn absence(&self, resource: &str, ours: Option<Counts>) -> &'static str {
        match ours {
            None => "the zone no longer has it, or the options of this scan leave it out",
            Some(ours) => self.unmanaged(resource).unwrap_or(match ours.allocatable {
                0 => "the zone has some, and the kubelet offers none of it",
                _ => "it is on the exporter's exclude list, or appeared after the exporter started",
            }),
        }
    }

    fn capacity(&self, resource: &str, ours: Counts, theirs: Counts) -> &'static str {
        match resource {
            _ if theirs.capacity != theirs.allocatable || ours.capacity == ours.allocatable => READ_AT_START,
            _ if resource == CPU || is_memory(resource) => "it gives allocatable for capacity; ours is from sysfs",
            _ => "a device that turned unhealthy while in use is still there",
        }
    }

    fn available(&self, resource: &str, ours: Counts, theirs: Counts) -> String {
        let counted = || self.ledger.holders.iter().filter(|holder| self.is_counted(holder));
        let summed = counted().fold(0, |sum: u64, holder| sum.saturating_add(self.listed_amount(holder, resource)));
        let gives_theirs = |used: u64| theirs.allocatable.saturating_sub(used) == theirs.available;
        let is_drained = gives_theirs(self.drained(resource));
        let mut causes = Vec::new();
        if is_drained || gives_theirs(summed) {
            causes.extend((ours.allocatable != theirs.allocatable).then(|| "it follows from allocatable".to_owned()));
            let holders = self.ledger.holders.iter();
            causes.extend(holders.filter_map(|holder| self.cause(holder, resource, !is_drained)));
        }
        if !causes.is_empty() {
            return causes.join("; ");
        }
        let gap = units::amount(resource, ours.available.abs_diff(theirs.available));
        let has_wide_device = |holder: &&Holder| {
            let held = holder.total();
            held.device_groups()
                .any(|(name, _, nodes)| name == resource && nodes.len() > 1 && nodes.contains(&self.zone))
        };
        match counted().find(has_wide_device) {
            _ if theirs.available < ours.available => {
                format!("it shows {gap} in use that no pod holds; most likely a pod has left since it was written")
            }
            Some(holder) => {
                format!("{} holds a device that is on several zones, and NFD charges only one", holder.pod())
            }
            None => format!(
                "it shows {gap} as free that a pod holds; most likely it is older than that pod, or leaves it out"
            ),
        }
    }

    fn cause(&self, holder: &Holder, resource: &str, charges_whole_blocks: bool) -> Option<String> {
        let (pod, total) = (holder.pod(), holder.total());
        let (listed, held) = (self.listed_amount(holder, resource), self.amount(&total, resource));
        let spans_zones = total.memory.iter().any(|block| block.resource == resource && block.nodes.len() > 1);
        match holder.standing {
            _ if held == 0 || !self.options.counts(pod) => None,
            _ if self.unseen.contains(pod) => Some(pods::unseen(pod)),
            Standing::Finished => Some(format!("it counts {pod}, which has finished")),
            Standing::Admitting => Some(format!("it counts {pod}, which is still being admitted")),
            Standing::Live if held > listed => Some(format!(
                "{pod} holds {} beyond its running containers, which the kubelet does not list",
                units::amount(resource, held - listed)
            )),
            Standing::Live => (charges_whole_blocks && spans_zones)
                .then(|| format!("{pod} has a block over several zones, and RTE charges all of it to each")),
        }
    }

    fn is_counted(&self, holder: &Holder) -> bool {
        self.options.counts(holder.pod()) && !self.unseen.contains(holder.pod())
    }

    /// The use by NFD's arithmetic: `List` alone, with a block draining its zones in order.
    fn drained(&self, resource: &str) -> u64 {
        let listed_only = Snapshot { checkpoints: None, pods: None, ..self.snapshot.clone() };
        let ledger = Ledger::counting(&listed_only, |pod| self.options.counts(pod) && !self.unseen.contains(pod));
        let mut counts = ledger.zones.iter().filter(|zone| zone.id == self.zone).flat_map(|zone| zone.counts());
        counts.find(|(name, _)| *name == resource).map_or(0, |(_, counts)| counts.allocatable - counts.available)
    }

    /// A pod's use by RTE's arithmetic: the sum of its listed containers.
    fn listed_amount(&self, holder: &Holder, resource: &str) -> u64 {
        let listed = holder.containers.iter().filter(|holding| !holding.is_init);
        listed.fold(0, |sum, holding| sum.saturating_add(self.amount(&holding.resources, resource)))
    }

    /// How much of this touches the zone.
    fn amount(&self, held: &Resources, resource: &str) -> u64 {
        let machine = &self.snapshot.machine;
        let cpus = held.cpus.iter().filter(|cpu| resource == CPU && machine.node_of_cpu(*cpu) == Some(self.zone));
        let devices = held.device_groups().filter(|(name, _, nodes)| *name == resource && nodes.contains(&self.zone));
        let blocks = held.memory.iter().filter(|block| block.resource == resource && block.nodes.contains(&self.zone));
        blocks.fold(cpus.count() as u64 + devices.map(|(_, ids, _)| ids.len()).sum::<u64>(), |sum, block| {
            sum.saturating_add(block.bytes)
        })
    }
}
