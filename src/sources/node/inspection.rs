//! A closer look at a node than the kubelet's accounts give. The agent takes one only when it is asked to.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::agent_link::AgentLink;
use super::locate::Place;
use super::reading::Gap;
use super::saved::Saved;
use crate::base::input::{self, InputError};
use crate::model::cluster::Pod;
use crate::model::kubelet::PodName;
use crate::model::locality::Locality;
use crate::model::next_start::NextStart;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{dra, escape};
use crate::sources::host::cgroup::Roots;
use crate::sources::kubelet::{KubeletPaths, next_start};

/// The agent serves the moment of a pod's rejection at this path, followed by `NAMESPACE/NAME`.
pub(crate) const REJECTIONS_ROUTE: &str = "/rejections/";

/// Each takes in the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scrutiny {
    /// What is really free.
    Free,
    /// PCI and DRA devices.
    Devices,
    /// Cpusets, pages, interrupts, and what the kubelet would start from. It takes half a second.
    Everything,
}

impl Scrutiny {
    fn route(self) -> &'static str {
        ["/inspection/free", "/inspection/devices", "/inspection"][self as usize]
    }

    pub(crate) fn at(route: &str) -> Option<Self> {
        [Self::Free, Self::Devices, Self::Everything].into_iter().find(|scrutiny| scrutiny.route() == route)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inspection {
    locality: Locality,
    next_start: Option<NextStart>,
}

impl Inspection {
    /// Of a node whose kubelet runs.
    pub(crate) async fn take(roots: &Roots, kubelet: &KubeletPaths, scrutiny: Scrutiny) -> Result<Self, InputError> {
        let read = [Roots::free_locality, Roots::devices_locality, Roots::whole_locality][scrutiny as usize];
        let locality = roots.in_background(move |roots| Ok(read(roots))).await?;
        let next_start = if scrutiny == Scrutiny::Everything { next_start::read(kubelet, true).await } else { None };
        Ok(Self { locality, next_start })
    }
}

impl Place {
    /// Adds to a snapshot of this place. A saved snapshot has what it was saved with.
    pub(crate) async fn inspect(&self, snapshot: &mut Snapshot, scrutiny: Scrutiny) -> Vec<Gap> {
        let take =
            async |roots: &Roots, kubelet: &KubeletPaths| anyhow::Ok(Inspection::take(roots, kubelet, scrutiny).await?);
        let (inspection, api) = match self {
            Self::Local(local) => (take(&local.host.roots, &local.host.kubelet).await, local.api.as_ref()),
            Self::Remote(remote) => {
                let ask = async { AgentLink::find(&remote.api, &remote.name).await?.get(scrutiny.route()).await };
                let parse = |text: String| Ok(input::parse_json("the agent's inspection".as_ref(), &text)?);
                (ask.await.and_then(parse), Some(&remote.api))
            }
            Self::Saved(saved) => match Saved::sysfs_in(&saved.path).filter(|_| saved.is_fixture()) {
                Some(sysfs) => {
                    (take(&Roots { sysfs, ..saved.roots() }, &KubeletPaths::saved_in(&saved.path)).await, None)
                }
                None => return Vec::new(),
            },
            Self::Cluster(_) => return Vec::new(),
        };
        let mut gaps = Vec::new();
        match inspection {
            Ok(Inspection { locality, next_start }) => {
                (snapshot.locality, snapshot.next_start) = (Some(Arc::new(locality)), next_start.map(Arc::new));
            }
            Err(error) => {
                let errors = vec![format!("{error:#}")];
                snapshot.locality = Some(Arc::new(Locality { errors, ..Locality::default() }));
                gaps.push(Gap::Inspection(error));
            }
        }
        // The cluster is not asked again if it has just failed.
        if let Some((api, pods)) = api.zip(snapshot.pods.as_ref()).filter(|_| scrutiny >= Scrutiny::Devices) {
            match dra::read(api, snapshot).await {
                Ok(dra) => snapshot.dra = Some(Arc::new(dra)).filter(|dra| **dra != Default::default()),
                Err(error) if pods.iter().any(|pod| !pod.spec.resource_claims.is_empty()) => gaps.push(Gap::Dra(error)),
                Err(_) => {}
            }
        }
        gaps
    }

    /// The node as this pod found it when it was rejected, which only its agent remembers.
    pub(crate) async fn rejection_of(&self, pod: &Pod) -> anyhow::Result<Snapshot> {
        let moment = self.last_rejection_of(&pod.name()).await?;
        let is_its_own = moment.rejected.as_ref().is_some_and(|rejected| rejected.metadata.uid == pod.metadata.uid);
        anyhow::ensure!(is_its_own, "the agent remembers only an earlier pod of that name");
        Ok(moment)
    }

    /// The same for whichever pod of this name was rejected last. It may have been deleted since.
    pub(crate) async fn last_rejection_of(&self, pod: &PodName) -> anyhow::Result<Snapshot> {
        let route = format!("{REJECTIONS_ROUTE}{}/{}", escape(&pod.namespace), escape(&pod.name));
        let text = match self {
            Self::Remote(remote) => AgentLink::find(&remote.api, &remote.name).await?.get(&route).await?,
            Self::Local(local) => match (AgentLink::get_here(&route).await, &local.api) {
                (Some(answer), _) => answer?,
                (None, Some(api)) => AgentLink::find(api, &local.host.name).await?.get(&route).await?,
                (None, None) => anyhow::bail!("no agent answers here, and there is no cluster to reach it through"),
            },
            Self::Saved(_) | Self::Cluster(_) => anyhow::bail!("only a live node's agent remembers rejections"),
        };
        Ok(Snapshot::parse("the agent's snapshot".as_ref(), &text)?)
    }
}
