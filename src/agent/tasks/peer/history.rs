//! The history of fingerprints that numaresources-operator's tools collect from `PFP_STATUS_DUMP`.

use std::collections::VecDeque;
use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::json;

use crate::agent::task::{Context, Task};
use crate::agent::tasks::status_file;
use crate::decide::nrt::fingerprint;

const MOST_RECORDS: usize = 10;

pub(super) struct History {
    pub folder: PathBuf,
}

#[async_trait]
impl Task for History {
    /// Adds a record for each new set of pods. A failed write is tried again after each scan.
    async fn run(&self, Context { node_name, shared, .. }: &Context) -> anyhow::Result<()> {
        let path = self.folder.join(node_name.replace(['.', '/'], "_"));
        let mut state = shared.state.subscribe();
        let mut records = VecDeque::new();
        let (mut last_pods, mut is_written) = (None, false);
        while state.changed().await.is_ok() {
            let Some(reading) = state.borrow_and_update().reading.clone() else { continue };
            let pods = &reading.rendered.fingerprinted;
            if last_pods.as_ref() != Some(pods) {
                let record = fingerprint::status_record(&reading.snapshot.node_name, pods);
                // Kept as text: ten parsed lists of a full node's pods would take ten times the memory.
                let fields = record.strip_suffix('}').unwrap_or(&record);
                records.push_back(format!(r#"{fields},"recordTime":{}}}"#, json!(reading.snapshot.taken_at)));
                records.drain(..records.len().saturating_sub(MOST_RECORDS));
                (last_pods, is_written) = (Some(pods.clone()), false);
            }
            if !is_written || !path.exists() {
                let outcome = status_file::save(&path, format!("[{}]", records.make_contiguous().join(","))).await;
                is_written = outcome.is_ok();
                shared.troubles.lose("status history", outcome.err().map(|error| format!("{error:#}")));
            }
        }
        Ok(())
    }
}
