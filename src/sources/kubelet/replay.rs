//! The kubelet's replies saved as protobuf JSON, which is what grpcurl prints.

use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::Replies;
use super::wire::{AllocatableResourcesResponse, ListPodResourcesResponse, PodResources};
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

impl Replies for SavedReplies<'_> {
    async fn list(&mut self) -> Result<Vec<Arc<ListedPod>>, Error> {
        let pods = self.read::<ListPodResourcesResponse>("list.json")?.pod_resources.into_iter();
        let mut pods: Vec<_> = pods.map(PodResources::translate).collect::<Result<_, _>>().map_err(Error::other)?;
        pods.sort_by(|a, b| a.pod.cmp(&b.pod));
        Ok(pods.into_iter().map(Arc::new).collect())
    }

    async fn allocatable(&mut self) -> Result<Resources, Error> {
        self.read::<AllocatableResourcesResponse>("allocatable.json")?.translate().map_err(Error::other)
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
