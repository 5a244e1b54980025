//! The fingerprint status file: which pods went into the last fingerprint.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use super::Shared;
use super::reading::Reading;
use super::trouble::Area;
use crate::decide::nrt::fingerprint;
use crate::sources::whole_file;

/// Runs beside the main loop, so that a slow or full disk delays no publication. A failed write is tried again after each scan.
pub(super) async fn keep_current(path: PathBuf, shared: Arc<Shared>) {
    let mut state = shared.state.subscribe();
    let mut written: Option<Arc<Reading>> = None;
    while state.changed().await.is_ok() {
        let Some(reading) = state.borrow_and_update().reading.clone() else { continue };
        if written.as_ref().is_some_and(|written| written.rendered.fingerprinted == reading.rendered.fingerprinted)
            && path.exists()
        {
            written = Some(reading);
            continue;
        }
        let outcome = write(&path, &reading).await;
        written = outcome.is_ok().then_some(reading);
        if outcome.is_err() {
            shared.metrics.count_error("status_file");
        }
        shared.troubles.set(Area::StatusFile, outcome.err().map(|error| format!("{error:#}")));
    }
}

pub(super) async fn write(path: &Path, reading: &Reading) -> anyhow::Result<()> {
    let record = fingerprint::status_record(&reading.snapshot.node_name, &reading.rendered.fingerprinted);
    save(path, record).await
}

pub(crate) async fn save(path: &Path, text: String) -> anyhow::Result<()> {
    let target = path.to_owned();
    let written = tokio::task::spawn_blocking(move || whole_file::replace(&target, &text)).await?;
    written.with_context(|| format!("cannot write the status file {}", path.display()))
}
