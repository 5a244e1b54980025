//! Joins the three accounts of a pod: the kubelet's `List`, its checkpoints, and the API server's object.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::unlisted::{self, Unlisted};
use crate::base::units::is_memory;
use crate::model::cluster::{Container, Phase, Pod};
use crate::model::kubelet::{DeviceIds, ListedPod, Manager, PodName, Resources};
use crate::model::snapshot::Snapshot;

/// One pod's checkpoint entries, by container name.
type Entries = BTreeMap<String, Resources>;

/// A listed pod and all that it holds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Holder {
    listed: Arc<ListedPod>,
    /// The API server's object, if we have it.
    pub object: Option<Arc<Pod>>,
    /// For a pod with no object, the UID of the checkpoint entries that match it.
    matched_uid: Option<String>,
    pub standing: Standing,
    /// The containers that hold something: listed ones first, then init containers.
    pub containers: Vec<Holding>,
    /// What the pod holds as a whole, its containers' share included.
    pub pod_level: Resources,
    /// What its init containers may hold, where a checkpoint is lost.
    pub unlisted: Vec<Unlisted>,
    /// `List` shows it without a device that it asks for.
    lacks_device: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Holding {
    pub container: String,
    pub resources: Resources,
    /// A plain init container, known from the checkpoints alone.
    pub is_init: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Live,
    /// The kubelet is still judging it, and has given it only part of what it asks for, or nothing.
    Admitting,
    /// Kubelets before 1.34 list such a pod with what it once had. The next admission frees that.
    Finished,
}

impl Holder {
    pub(crate) fn pod(&self) -> &PodName {
        &self.listed.pod
    }

    /// Its UID in the kubelet's files, if that could be found.
    pub(crate) fn uid(&self) -> Option<&str> {
        self.object.as_ref().map(|object| object.kubelet_uid()).or(self.matched_uid.as_deref())
    }

    pub(crate) fn is_live(&self) -> bool {
        self.standing == Standing::Live
    }

    /// All that the pod holds, each CPU, device and byte once.
    pub(crate) fn total(&self) -> Resources {
        total([self])
    }

    /// Whether this may be a passing state that a second look, a moment later, would not show.
    pub(crate) fn may_be_in_flux(&self) -> bool {
        match &self.object {
            None => true,
            // `List` takes the active pods and then frees the devices of all others, so it can show a leaving pod without its own.
            Some(object) if object.is_being_deleted() || self.is_live() && self.lacks_device => true,
            // Only the pod's phase will tell that its init containers have given this back.
            Some(_) if self.unlisted.iter().any(|unlisted| is_memory(&unlisted.resource)) => true,
            // The memory manager trims an init container's block only after it has recorded the next container's.
            Some(object) => {
                self.standing == Standing::Finished
                    || !object.is_acknowledged()
                        && self.is_live()
                        && self.containers.iter().any(|holding| holding.is_init)
            }
        }
    }
}

/// CPUs and devices are sets, so shared ones count once. Memory blocks add up.
pub(super) fn total<'a>(holders: impl IntoIterator<Item = &'a Holder>) -> Resources {
    let (mut total, mut devices) = (Resources::default(), BTreeMap::<_, Vec<_>>::new());
    for Holder { containers, pod_level, .. } in holders {
        for held in containers.iter().map(|holding| &holding.resources).chain([pod_level]) {
            total.cpus.extend(held.cpus.iter());
            held.devices.iter().for_each(|(name, ids)| devices.entry(name).or_default().push(ids));
        }
        let of_containers = containers.iter().flat_map(|holding| &holding.resources.memory);
        total.memory.extend(of_containers.filter(|_| pod_level.memory.is_empty()).chain(&pod_level.memory).cloned());
    }
    total.devices = devices.into_iter().map(|(name, parts)| (name.clone(), DeviceIds::union(parts))).collect();
    total
}

pub(super) fn identify(snapshot: &Snapshot) -> Vec<Holder> {
    let no_entries = BTreeMap::new();
    let entries = snapshot.checkpoints.as_ref().map_or(&no_entries, |checkpoints| &checkpoints.pods);
    // Entries that no pod object accounts for: those of dead pods, and of pods that the API has not shown us.
    let mut unclaimed: BTreeMap<&str, &Entries> =
        entries.iter().map(|(uid, entries)| (uid.as_str(), entries)).collect();
    let mut objects: Vec<(&Arc<Pod>, Option<&Entries>)> =
        snapshot.pods.iter().flatten().map(|pod| (pod, unclaimed.remove(pod.kubelet_uid()))).collect();
    objects.sort_by_key(|(pod, _)| (&pod.metadata.namespace, &pod.metadata.name));
    let mut objects = objects.into_iter().peekable();

    let mut listed: Vec<&Arc<ListedPod>> = snapshot.listed.iter().collect();
    listed.sort_by_key(|listed| &listed.pod);
    let identify_one = |listed: &Arc<ListedPod>| {
        while objects.next_if(|(pod, _)| pod.cmp_name(&listed.pod).is_lt()).is_some() {}
        let (object, own) = objects.peek().filter(|(pod, _)| pod.cmp_name(&listed.pod).is_eq()).copied().unzip();
        let own = own.flatten();
        // A manager grants before it saves, so for a moment a dead pod's entry can name what a new pod was just given.
        if !object.is_some_and(|object| is_being_admitted(snapshot, object, listed, own))
            && !own.is_some_and(|own| explains(own, listed))
            && let Some((&uid, &found)) = unclaimed.iter().find(|(_, entries)| explains(entries, listed))
        {
            // An object of this name, if there is one, is then an earlier or a later pod.
            unclaimed.remove(uid);
            return holder(snapshot, listed, None, Some(uid), Some(found));
        }
        holder(snapshot, listed, object, None, own)
    };
    listed.into_iter().map(identify_one).collect()
}

/// Whether `List` shows the pod holding something, and all of that is in these entries.
fn explains(entries: &Entries, listed: &ListedPod) -> bool {
    let covers = |entry: &Resources, shown: &Resources| {
        shown.cpus.is_subset(&entry.cpus)
            && shown.memory.iter().all(|block| entry.memory.contains(block))
            && shown.devices.iter().all(|(name, ids)| entry.devices.get(name).is_some_and(|all| ids.is_subset(all)))
    };
    let mut holding = listed.containers.iter().filter(|container| !container.resources.is_empty()).peekable();
    holding.peek().is_some()
        && holding
            .all(|container| entries.get(&container.name).is_some_and(|entry| covers(entry, &container.resources)))
}

fn holder(
    snapshot: &Snapshot,
    listed: &Arc<ListedPod>,
    object: Option<&Arc<Pod>>,
    matched_uid: Option<&str>,
    entries: Option<&Entries>,
) -> Holder {
    let mut pod_level = listed.pod_level.clone();
    let shown = listed.containers.iter().filter(|container| !container.resources.is_empty());
    let mut containers: Vec<Holding> = shown
        .map(|shown| Holding { container: shown.name.clone(), resources: shown.resources.clone(), is_init: false })
        .collect();
    for (name, resources) in entries.into_iter().flatten() {
        if name.is_empty() && pod_level.is_empty() {
            pod_level = resources.clone();
        } else if !name.is_empty() && !listed.containers.iter().any(|container| container.name == *name) {
            containers.push(Holding { container: name.clone(), resources: resources.clone(), is_init: true });
        }
    }
    let standing = match object {
        Some(object) if object.is_finished() => Standing::Finished,
        Some(object) if is_being_admitted(snapshot, object, listed, entries) => Standing::Admitting,
        _ => Standing::Live,
    };
    let mut holder = Holder {
        listed: listed.clone(),
        unlisted: Vec::new(),
        object: object.cloned(),
        matched_uid: matched_uid.map(str::to_owned),
        standing,
        containers,
        pod_level,
        lacks_device: !snapshot.allocatable.devices.is_empty()
            && object
                .is_some_and(|object| any_shown(object, listed, |asks, given| lacks_device(snapshot, asks, given))),
    };
    holder.unlisted = unlisted::of(snapshot, &holder);
    holder
}

fn is_being_admitted(snapshot: &Snapshot, object: &Pod, listed: &ListedPod, entries: Option<&Entries>) -> bool {
    if object.status.phase != Phase::Pending {
        return false;
    }
    let can_be_pinned = snapshot.rules().pins(object.qos(), &object.spec);
    if object.is_acknowledged() {
        // The status may be from before a reboot, after which the kubelet judges each pod anew. But a pod that came
        // before its device's plugin goes without the device until it starts, and holds the rest meanwhile.
        let holds_nothing = listed.containers.iter().all(|container| container.resources.is_empty());
        return any_shown(object, listed, |asks, given| {
            can_be_pinned && lacks_pins(snapshot, asks, given) || holds_nothing && lacks_device(snapshot, asks, given)
        });
    }
    any_shown(object, listed, |asks, given| lacks_something(snapshot, asks, can_be_pinned, given))
        || entries.is_some_and(|entries| awaits_an_init_container(snapshot, object, can_be_pinned, entries))
}

/// `List` cannot show this if the containers that it has ask for nothing. Memory is left out: it is given back early.
fn awaits_an_init_container(snapshot: &Snapshot, object: &Pod, can_be_pinned: bool, entries: &Entries) -> bool {
    let nothing = Resources::default();
    let pins_cpus = can_be_pinned && snapshot.pins_cpus() && !snapshot.lacks_checkpoint(Manager::Cpu);
    object.spec.init_containers.iter().filter(|container| !container.is_sidecar()).any(|container| {
        let given = entries.get(&container.name).unwrap_or(&nothing);
        pins_cpus && container.whole_cpus() > 0 && given.cpus.is_empty()
            || !snapshot.lacks_checkpoint(Manager::Devices) && lacks_device(snapshot, container, given)
    })
}

/// Tests each container that `List` should show, with what it shows for it.
fn any_shown(object: &Pod, listed: &ListedPod, test: impl Fn(&Container, &Resources) -> bool) -> bool {
    let nothing = Resources::default();
    object.spec.lasting_containers().any(|container| {
        let shown = listed.containers.iter().find(|shown| shown.name == container.name);
        test(container, shown.map_or(&nothing, |shown| &shown.resources))
    })
}

/// Whether one of the kubelet's managers owes this container something that it has not been given.
pub(super) fn lacks_something(
    snapshot: &Snapshot,
    container: &Container,
    can_be_pinned: bool,
    given: &Resources,
) -> bool {
    can_be_pinned && lacks_pins(snapshot, container, given) || lacks_device(snapshot, container, given)
}

fn lacks_pins(snapshot: &Snapshot, container: &Container, given: &Resources) -> bool {
    snapshot.pins_cpus() && container.whole_cpus() > 0 && given.cpus.is_empty()
        || snapshot.pins_memory() && given.memory.is_empty()
}

fn lacks_device(snapshot: &Snapshot, container: &Container, given: &Resources) -> bool {
    let mut asked = container.resources.limits.iter().filter(|(_, limit)| !limit.is_zero()).map(|(name, _)| name);
    asked.any(|name| snapshot.allocatable.devices.contains_key(name) && !given.devices.contains_key(name))
}
