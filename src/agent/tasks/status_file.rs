//! The fingerprint status file: which pods went into the last fingerprint.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use async_trait::async_trait;

use crate::agent::reading::Reading;
use crate::agent::task::{Context, Task};
use crate::agent::trouble::Area;
use crate::decide::nrt::fingerprint;
use crate::sources::whole_file;

pub(crate) struct StatusFile(pub PathBuf);

#[async_trait]
impl Task for StatusFile {
    /// A failed write is tried again after each scan.
    async fn run(&self, Context { shared, .. }: &Context) -> anyhow::Result<()> {
        let mut state = shared.state.subscribe();
        let mut written: Option<Arc<Reading>> = None;
        while state.changed().await.is_ok() {
            let Some(reading) = state.borrow_and_update().reading.clone() else { continue };
            if written.as_ref().is_some_and(|written| written.rendered.fingerprinted == reading.rendered.fingerprinted)
                && self.0.exists()
            {
                written = Some(reading);
                continue;
            }
            let outcome = self.write(&reading).await;
            written = outcome.is_ok().then_some(reading);
            if outcome.is_err() {
                shared.metrics.count_error("status_file");
            }
            shared.troubles.set(Area::StatusFile, outcome.err().map(|error| format!("{error:#}")));
        }
        Ok(())
    }
}

impl StatusFile {
    pub(crate) async fn write(&self, reading: &Reading) -> anyhow::Result<()> {
        let record = fingerprint::status_record(&reading.snapshot.node_name, &reading.rendered.fingerprinted);
        save(&self.0, record).await
    }
}

pub(super) async fn save(path: &Path, text: String) -> anyhow::Result<()> {
    let target = path.to_owned();
    let written = tokio::task::spawn_blocking(move || whole_file::replace(&target, &text)).await?;
    written.with_context(|| format!("cannot write the status file {}", path.display()))
}
