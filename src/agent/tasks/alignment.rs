//! Counts the misaligned containers. All of the work is done for a scrape, so a change to the node costs nothing.

use std::collections::BTreeSet;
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
use crate::model::locality::Locality;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::dra;

const RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Alignment {
    shared: OnceLock<Arc<Shared>>,
    places: Mutex<Places>,
    /// A scrape has met a DRA device that `places` was not read for.
    wanted: Notify,
}

/// Where the DRA devices are. A device stays where it is for as long as it is held.
#[derive(Clone, Default)]
struct Places {
    read_for: BTreeSet<DraId>,
    dra: Option<Arc<Dra>>,
    locality: Option<Arc<Locality>>,
}

#[async_trait]
impl Task for Alignment {
    async fn run(&self, Context { node_name, roots, shared, cluster }: &Context) -> anyhow::Result<()> {
        self.shared.get_or_init(|| shared.clone());
        loop {
            self.wanted.notified().await;
            let Some(reading) = shared.state.borrow().reading.clone() else { continue };
            let read = match cluster {
                Some(cluster) => dra::read(&cluster.api, node_name, &[]).await.map(Some),
                None => Ok(None),
            };
            let loss = read.as_ref().err().map(|error| format!("DRA devices are not judged for alignment: {error}"));
            shared.troubles.lose("resourceslices", loss);
            if read.as_ref().is_err_and(|error| !error.is_forbidden()) {
                tokio::time::sleep(RETRY).await;
                continue;
            }
            let locality = roots.in_background(|roots| Ok(roots.devices_locality())).await.ok().map(Arc::new);
            let read_for = claimed(&reading.snapshot).cloned().collect();
            *self.places() = Places { read_for, dra: read.ok().flatten().map(Arc::new), locality };
        }
    }

    /// The series is absent until it is known.
    fn register(&self, registry: &mut Registry, _: Audience) {
        let Some(reading) = self.shared.get().and_then(|shared| shared.state.borrow().reading.clone()) else { return };
        let places = self.places();
        if claimed(&reading.snapshot).any(|id| !places.read_for.contains(id)) {
            return self.wanted.notify_one();
        }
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
}

fn claimed(snapshot: &Snapshot) -> impl Iterator<Item = &DraId> {
    snapshot.listed.iter().flat_map(|pod| &pod.containers).flat_map(|container| &container.claimed)
}
