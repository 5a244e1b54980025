//! Counts the misaligned containers. All of the work is done for a scrape, so a change to the node costs nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;

use crate::agent::state::Shared;
use crate::agent::task::{Audience, Context, Task};
use crate::decide::alignment::Layout;
use crate::model::dra::{Dra, DraId};
use crate::model::kubelet::DeviceIds;
use crate::model::locality::Locality;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{Api, ApiError, dra};

const RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Alignment {
    shared: OnceLock<Arc<Shared>>,
    places: Mutex<Places>,
    /// A scrape has met a device that `places` was not read for.
    wanted: Notify,
}

/// Where the devices are. A device stays where it is for as long as it is offered or held.
#[derive(Default)]
struct Places {
    locality: Option<Arc<Locality>>,
    /// What the plugins offered when that was read.
    offered: BTreeMap<String, DeviceIds>,
    dra: Option<Arc<Dra>>,
    /// What was claimed when that was read.
    claimed: BTreeSet<(String, DraId)>,
    is_exported: bool,
}

#[async_trait]
impl Task for Alignment {
    async fn run(&self, Context { roots, shared, cluster, .. }: &Context) -> anyhow::Result<()> {
        self.shared.get_or_init(|| shared.clone());
        loop {
            self.wanted.notified().await;
            let Some(reading) = shared.state.borrow().reading.clone() else { continue };
            let snapshot = &reading.snapshot;
            let locality = roots.in_background(|roots| Ok(roots.devices_locality())).await.ok().map(Arc::new);
            {
                let mut places = self.places();
                (places.locality, places.offered) = (locality, snapshot.allocatable.devices.clone());
            }
            let Some(cluster) = cluster.as_ref().filter(|_| self.places().lacks_a_claim(snapshot)) else { continue };
            let read = self.read_dra(&cluster.api, snapshot).await;
            let loss = read.as_ref().err().map(|error| format!("DRA devices are not judged for alignment: {error}"));
            shared.troubles.lose("DRA devices", loss);
            match read {
                Err(error) if !error.is_forbidden() => tokio::time::sleep(RETRY).await,
                read => {
                    let mut places = self.places();
                    (places.dra, places.claimed) = (read.ok().map(Arc::new), claimed(snapshot));
                }
            }
        }
    }

    /// The series is absent until it is first known. A gap after that would reset an alert, so a new device counts
    /// from the next scrape on.
    fn register(&self, registry: &mut Registry, _: Audience) {
        let Some(reading) = self.shared.get().and_then(|shared| shared.state.borrow().reading.clone()) else { return };
        let mut places = self.places();
        if places.lacks_a_plugged_device(&reading.snapshot) || places.lacks_a_claim(&reading.snapshot) {
            self.wanted.notify_one();
            if !places.is_exported {
                return;
            }
        }
        places.is_exported = true;
        let snapshot =
            Snapshot { dra: places.dra.clone(), locality: places.locality.clone(), ..reading.snapshot.clone() };
        let splits =
            Layout::all(&snapshot, &reading.ledger).flat_map(|layout| layout.splits(&snapshot, &reading.ledger));
        let count: usize = splits.map(|split| split.containers.len()).sum();
        let help = "Containers that were granted more zones than they need";
        registry.register("numawatch_misaligned_containers", help, ConstGauge::new(count as i64));
    }
}

impl Alignment {
    fn places(&self) -> MutexGuard<'_, Places> {
        self.places.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn read_dra(&self, api: &Api, snapshot: &Snapshot) -> Result<Dra, ApiError> {
        let allocations = self.places().dra.iter().flat_map(|known| known.allocations.clone()).collect();
        let mut dra = Dra { allocations, ..dra::read_devices(api, &snapshot.node_name).await? };
        dra::update_claims(api, snapshot, &mut dra).await?;
        Ok(dra)
    }
}

impl Places {
    fn lacks_a_plugged_device(&self, snapshot: &Snapshot) -> bool {
        let mut containers = snapshot.listed.iter().flat_map(|pod| &pod.containers);
        containers.any(|each| !each.resources.devices.is_empty()) && self.offered != snapshot.allocatable.devices
    }

    fn lacks_a_claim(&self, snapshot: &Snapshot) -> bool {
        !claimed(snapshot).is_subset(&self.claimed)
    }
}

/// Each DRA device with the UID of a pod that has it.
fn claimed(snapshot: &Snapshot) -> BTreeSet<(String, DraId)> {
    let claimants = dra::claimants(snapshot).into_iter();
    claimants.flat_map(|(pod, each)| each.claimed.iter().map(|id| (pod.metadata.uid.clone(), id.clone()))).collect()
}
