//! The state as an attribute's value. Anyone who may write the object can put anything there.

use std::marker::PhantomData;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{CountedPod, MAX_CPUS, ManagerState, ZoneLayout};
use crate::base::input::is_default;
use crate::base::units::CpuSet;
use crate::model::zone::Mask;

/// Rises only when an older program would misread a newer state. Adding an optional field does not raise it.
const VERSION: u32 = 1;
/// Room for 1,000 pinned pods, and a sixth of what etcd takes for one object.
const MAX_BYTES: usize = 256 << 10;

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
pub(super) trait WithCpus {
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

/// Stops at more CPUs than a machine can have, since each `0-65535` of a damaged list would take 16Ki of memory.
pub(super) fn of_one_machine<'de, D, T, List>(deserializer: D) -> Result<List, D::Error>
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
