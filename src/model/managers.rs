//! What the kubelet's CPU, memory and device managers have, and who holds it: all that an exact verdict needs.
//!
//! The ledger makes it and the object carries it, so its serde names are the format that `docs/object.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::rules::Rules;
use super::zone::Mask;
use crate::base::input::is_default;
use crate::base::units::{CpuSet, NodeId};

/// Rises only when an older program would misread a newer state. Adding an optional field does not raise it.
const VERSION: u32 = 1;
/// Room for 1,000 pinned pods, and a sixth of what etcd takes for one object.
const MAX_BYTES: usize = 256 << 10;
/// The most that Linux supports.
pub(crate) const MAX_CPUS: usize = 8192;

/// Bytes by resource name.
pub(crate) type Bytes = BTreeMap<String, u64>;

/// A device's zones: `None` without topology, and empty if it names a node that the machine lacks.
pub(crate) type Place = Option<Mask>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManagerState {
    pub rules: Rules,
    /// By rank.
    #[serde(deserialize_with = "of_one_machine")]
    pub zones: Vec<ZoneLayout>,
    /// `None` with the CPU manager off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu: Option<CpuState>,
    /// `None` with the memory manager off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: Option<MemoryState>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub devices: BTreeMap<String, DeviceState>,
    /// Each admitted pod that a manager has given something.
    #[serde(deserialize_with = "of_one_machine")]
    pub pods: Vec<CountedPod>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gaps: BTreeSet<Gap>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ZoneLayout {
    pub id: NodeId,
    pub cpus: CpuSet,
    /// To each zone, by rank. Empty where the kernel does not say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub distances: Vec<u32>,
}

/// Sockets, cores and caches are in the kubelet's order of ID.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CpuState {
    #[serde(deserialize_with = "of_one_machine")]
    pub sockets: Arc<[CpuSet]>,
    #[serde(deserialize_with = "of_one_machine")]
    pub cores: Arc<[CpuSet]>,
    /// As the CPU manager sees them. Empty if their order is not known.
    #[serde(deserialize_with = "of_one_machine")]
    pub l3: Arc<[CpuSet]>,
    pub allocatable: CpuSet,
    pub free: CpuSet,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MemoryState {
    /// By rank.
    pub zones: Vec<ZoneMemory>,
    /// The hugepage resources that every zone supports, with or without pages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub page_sizes: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ZoneMemory {
    pub allocatable: Bytes,
    #[serde(skip_serializing_if = "is_default")]
    pub held: Bytes,
    /// The zones of the last block put here, which the kubelet calls `cells`. Empty without blocks.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Mask,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeviceState {
    pub places: Vec<DevicesAt>,
    /// Unhealthy ones that nobody holds. No reply says where they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unhealthy: u64,
}

/// Devices in one place are interchangeable, so they are only counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DevicesAt {
    #[serde(default)]
    pub zones: Place,
    /// Healthy ones, and unhealthy ones in use.
    pub known: u64,
    pub healthy: u64,
    pub free: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CountedPod {
    /// As the kubelet knows it. `None` if neither a checkpoint nor the API server has told it.
    #[serde(skip_serializing_if = "is_default")]
    pub uid: Option<Arc<str>>,
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: CpuSet,
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Vec<Block>,
    /// What its init containers give back once they have run.
    #[serde(skip_serializing_if = "is_default")]
    pub init_memory: Vec<Block>,
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<HeldDevices>,
}

/// Memory of one kind, pinned to one or more zones.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Block {
    pub resource: String,
    pub zones: Mask,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct HeldDevices {
    pub resource: String,
    #[serde(default)]
    pub zones: Place,
    pub count: u64,
    /// How many of them will not be free once the pod has gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unhealthy: u64,
}

/// What the state's maker could not find out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Gap {
    #[error("the machine's cores and sockets are not known")]
    Cores,
    #[error("it is not known which zones are bound into a group by memory that spans them")]
    MemoryGroups,
    #[error("it depends on the order in which the kubelet frees the memory of pods that have gone")]
    ReleaseOrder,
    #[error("other pods' init containers may hold {0}, which only the kubelet's checkpoints show")]
    InitContainers(String),
    #[error("some {0} may be in no zone or in several")]
    DevicePlaces(String),
    #[error("the node has more zones than the {} that the kubelet can align", Mask::MAX_ZONES)]
    Zones,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StateError {
    #[error("has version {0}, and this numawatch reads {VERSION}; upgrade it")]
    Version(u32),
    #[error("is larger than {}Ki", MAX_BYTES >> 10)]
    TooLarge,
    #[error("is damaged: {0}")]
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    version: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    too_large: bool,
}

impl ManagerState {
    /// JSON. Past the size limit it says only that, since an object that cannot be stored would go stale.
    pub(crate) fn encode(&self) -> String {
        #[derive(Serialize)]
        struct Encoded<'a> {
            #[serde(flatten)]
            header: Header,
            #[serde(flatten)]
            state: Option<&'a ManagerState>,
        }
        let json = |state: Option<&Self>| {
            let header = Header { version: VERSION, too_large: state.is_none() };
            serde_json::to_string(&Encoded { header, state }).expect("strings and numbers always serialize")
        };
        Some(json(Some(self))).filter(|whole| whole.len() <= MAX_BYTES).unwrap_or_else(|| json(None))
    }

    /// What this returns is safe to index by its masks.
    pub(crate) fn decode(text: &str) -> Result<Self, StateError> {
        let damaged = |error: serde_json::Error| StateError::Damaged(error.to_string().chars().take(200).collect());
        if text.len() > MAX_BYTES {
            return Err(StateError::TooLarge);
        }
        match serde_json::from_str(text).map_err(damaged)? {
            Header { version: VERSION, too_large: false } => {}
            Header { version: VERSION, .. } => return Err(StateError::TooLarge),
            Header { version, .. } => return Err(StateError::Version(version)),
        }
        let state: Self = serde_json::from_str(text).map_err(damaged)?;
        state.flaw().map_or(Ok(state), |flaw| Err(StateError::Damaged(flaw.into())))
    }

    fn flaw(&self) -> Option<&'static str> {
        let count = self.zones.len();
        if !(1..=Mask::MAX_ZONES).contains(&count) || !self.zones.is_sorted_by(|a, b| a.id < b.id) {
            return Some("its zones are missing, too many or out of order");
        }
        let online: CpuSet = self.zones.iter().flat_map(|zone| zone.cpus.iter()).collect();
        let places = || self.devices.values().flat_map(|devices| &devices.places);
        let blocks = self.pods.iter().flat_map(|pod| pod.memory.iter().chain(&pod.init_memory));
        let mut masks = (self.memory.iter().flat_map(|memory| &memory.zones).map(|zone| zone.group))
            .chain(blocks.map(|block| block.zones))
            .chain(places().filter_map(|place| place.zones))
            .chain(self.pods.iter().flat_map(|pod| &pod.devices).filter_map(|held| held.zones));
        if !masks.all(|mask| Mask::first(count).includes(mask)) {
            Some("it names a zone that it lacks")
        } else if self.memory.as_ref().is_some_and(|memory| memory.zones.len() != count)
            || self.zones.iter().any(|zone| ![0, count].contains(&zone.distances.len()))
        {
            Some("its memory or distances are for another number of zones")
        } else if self
            .cpu
            .as_ref()
            .is_some_and(|cpu| !cpu.free.is_subset(&cpu.allocatable) || !cpu.allocatable.is_subset(&online))
            || places().any(|place| place.free > place.healthy || place.healthy > place.known)
        {
            Some("it has more free than there is")
        } else {
            None
        }
    }
}

/// A list's entry that holds CPUs.
trait WithCpus {
    fn cpus(&self) -> &CpuSet;
}

impl WithCpus for CpuSet {
    fn cpus(&self) -> &CpuSet {
        self
    }
}

impl WithCpus for ZoneLayout {
    fn cpus(&self) -> &CpuSet {
        &self.cpus
    }
}

impl WithCpus for CountedPod {
    fn cpus(&self) -> &CpuSet {
        &self.cpus
    }
}

/// Stops at more CPUs than a machine can have, since each `0-65535` of a damaged list would take 256Ki of memory.
fn of_one_machine<'de, D, T, List>(deserializer: D) -> Result<List, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + WithCpus,
    List: From<Vec<T>>,
{
    struct Entries<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de> + WithCpus> Visitor<'de> for Entries<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
            let (mut entries, mut cpus) = (Vec::new(), 0);
            while let Some(entry) = list.next_element::<T>()? {
                cpus += entry.cpus().len();
                if cpus > MAX_CPUS {
                    return Err(A::Error::custom(format!("more than {MAX_CPUS} CPUs")));
                }
                entries.push(entry);
            }
            Ok(entries)
        }
    }
    deserializer.deserialize_seq(Entries(PhantomData)).map(List::from)
}
