//! The kubelet's replies saved as protobuf JSON, which is what grpcurl prints.

use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::PodResourcesSource;
use super::wire::{AllocatableResourcesResponse, ListPodResourcesResponse};
use crate::Error;
use crate::base::input::{self, InputError};
use crate::model::kubelet::{ListedPod, Resources};
use crate::sources::files;

/// A folder with `list.json` and `allocatable.json`. A file that is absent is an empty reply.
pub(crate) struct SavedReplies<'a>(pub &'a Path);

impl SavedReplies<'_> {
    fn read<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, InputError> {
        let path = self.0.join(name);
        let text = files::optional(files::read_text(&path, crate::model::snapshot::LIMIT))?;
        text.map_or_else(|| Ok(T::default()), |text| input::parse_json(&path, &text))
    }
}

impl PodResourcesSource for SavedReplies<'_> {
    async fn list(&mut self) -> Result<Vec<Arc<ListedPod>>, Error> {
        Ok(self.read::<ListPodResourcesResponse>("list.json")?.into())
    }

    async fn allocatable(&mut self) -> Result<Resources, Error> {
        Ok(self.read::<AllocatableResourcesResponse>("allocatable.json")?.into())
    }
}

/// Protobuf JSON writes 64-bit numbers as strings.
pub(super) fn number<'de, D: Deserializer<'de>, T: std::str::FromStr<Err: std::fmt::Display>>(
    from: D,
) -> Result<T, D::Error> {
    input::scalar(from, "a whole number")
}

pub(super) fn numbers<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<i64>, D::Error> {
    #[derive(Deserialize)]
    struct Number(#[serde(deserialize_with = "number")] i64);
    Ok(Vec::<Number>::deserialize(from)?.into_iter().map(|number| number.0).collect())
}
