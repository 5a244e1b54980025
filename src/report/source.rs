//! Lists kinds by asking discovery where they are, and keeps count of what it was not given.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Context, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::inventory::Kind;
use crate::sources::cluster::{Api, ApiError, escape};

/// The kind being listed, and how many of its objects have arrived.
pub(crate) type Progress = RefCell<(String, usize)>;

pub(super) struct Source<'a> {
    api: &'a Api,
    progress: &'a Progress,
    /// The served API versions of each named group, the preferred one first.
    groups: BTreeMap<String, Vec<String>>,
    resources: BTreeMap<String, Vec<Resource>>,
    /// Narrows the lists of namespaced kinds.
    pub namespace: Option<&'a str>,
    /// Why each of these lists is missing from the report.
    pub unlisted: BTreeMap<String, String>,
}

pub(super) enum Listing<T> {
    Listed(T),
    /// The server has no such kind.
    Absent,
    /// The server has it, and would not list it.
    Refused,
}

#[derive(Clone, Deserialize)]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
}

impl<T: Default> Listing<T> {
    /// An absent kind has no objects. Of a refused one we know nothing.
    pub(super) fn known(self) -> Option<T> {
        match self {
            Self::Listed(objects) => Some(objects),
            Self::Absent => Some(T::default()),
            Self::Refused => None,
        }
    }
}

impl<'a> Source<'a> {
    pub(super) async fn discover(api: &'a Api, progress: &'a Progress) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Groups {
            groups: Vec<Group>,
        }
        #[derive(Deserialize)]
        struct Group {
            name: String,
            versions: Vec<Version>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            group_version: String,
        }
        let served: Groups = api.get_patiently("/apis").await.context("cannot ask the API server what it serves")?;
        let versions = |group: Group| (group.name, group.versions.into_iter().map(|each| each.group_version).collect());
        let mut groups: BTreeMap<_, _> = served.groups.into_iter().map(versions).collect();
        groups.insert(String::new(), vec!["v1".to_owned()]);
        Ok(Self { api, progress, groups, resources: BTreeMap::new(), namespace: None, unlisted: BTreeMap::new() })
    }

    /// Folds a kind's objects into a value.
    pub(super) async fn list<T: DeserializeOwned, S: Default>(
        &mut self,
        kind: Kind<'_>,
        mut each: impl FnMut(&mut S, T),
    ) -> anyhow::Result<Listing<S>> {
        let resource = match self.resource(kind).await {
            Ok(Some(resource)) => resource,
            Ok(None) => return Ok(Listing::Absent),
            Err(error) => return self.refused(kind, kind.name, &error),
        };
        let scope = self.namespace.filter(|_| resource.namespaced).map(|name| format!("/namespaces/{}", escape(name)));
        let path = format!("{}{}/{}", root(kind.api_version), scope.unwrap_or_default(), resource.name);
        self.progress.replace((resource.name.clone(), 0));
        let mut folded = S::default();
        let counted = |object| {
            self.progress.borrow_mut().1 += 1;
            each(&mut folded, object);
        };
        match self.api.for_each(&path, counted).await {
            Ok(_) => Ok(Listing::Listed(folded)),
            Err(error) if error.is_not_found() => Ok(Listing::Absent),
            Err(error) => self.refused(kind, &resource.name, &error),
        }
    }

    /// For a kind without which there is no report.
    pub(super) async fn require<T: DeserializeOwned, S: Default>(
        &mut self,
        kind: Kind<'_>,
        each: impl FnMut(&mut S, T),
    ) -> anyhow::Result<S> {
        match (self.list(kind, each).await?, self.unlisted.first_key_value()) {
            (Listing::Listed(folded), _) => Ok(folded),
            (_, Some((name, why))) => bail!("a report needs the right to list {name} in the whole cluster: {why}"),
            (_, None) => bail!("{} serves no {} objects; is it a Kubernetes cluster?", self.api.server(), kind.name),
        }
    }

    /// An owner reference keeps the version that it was written with, which may be served no longer.
    pub(super) async fn served_version(&mut self, kind: Kind<'_>) -> Option<String> {
        for api_version in self.groups.get(kind.group())?.clone() {
            // An error is left for the list to report.
            if !matches!(self.resource(Kind { api_version: &api_version, ..kind }).await, Ok(None)) {
                return Some(api_version);
            }
        }
        None
    }

    async fn resource(&mut self, kind: Kind<'_>) -> Result<Option<Resource>, ApiError> {
        #[derive(Default, Deserialize)]
        struct Resources {
            resources: Vec<Resource>,
        }
        let is_served =
            self.groups.get(kind.group()).is_some_and(|all| all.iter().any(|each| each == kind.api_version));
        if is_served && !self.resources.contains_key(kind.api_version) {
            let served = match self.api.get_patiently(&root(kind.api_version)).await {
                Err(error) if error.is_not_found() => Resources::default(),
                other => other?,
            };
            self.resources.insert(kind.api_version.to_owned(), served.resources);
        }
        let mut served = self.resources.get(kind.api_version).into_iter().flatten();
        Ok(served.find(|resource| resource.kind == kind.name && !resource.name.contains('/')).cloned())
    }

    /// A broken webhook or extension server is survived like a missing right. Any other failure ends the report.
    fn refused<S>(&mut self, kind: Kind<'_>, resource: &str, error: &ApiError) -> anyhow::Result<Listing<S>> {
        let name = format!("{resource}.{}", kind.group()).trim_end_matches('.').to_owned();
        let is_extension_down = !kind.is_built_in() && !matches!(error, ApiError::Unreachable { .. });
        if !error.is_forbidden() && !is_extension_down {
            bail!("cannot list {name}: {error}");
        }
        self.unlisted.insert(name, error.to_string());
        Ok(Listing::Refused)
    }
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}
