//! RTE's two conditions on its own pod. Its DaemonSet has them as readiness gates, so without them no pod is ever Ready.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::agent::state::Shared;
use crate::agent::task::{Context, Task};
use crate::agent::trouble::Area;
use crate::model::kubelet::PodName;
use crate::sources::cluster::{Api, ApiError, Backoff, paths};

/// A trouble this short, such as one rate-limited call, is not worth two writes and an unready pod.
const BLIP: Duration = Duration::from_secs(3);

#[derive(Debug, PartialEq, Eq)]
struct Condition {
    name: &'static str,
    /// The reason and message that it has when false.
    failure: (&'static str, &'static str),
}

const FETCHED: Condition =
    Condition { name: "PodresourcesFetched", failure: ("ScanFailed", "the node cannot be read; see the log") };
const UPDATED: Condition =
    Condition { name: "NodeTopologyUpdated", failure: ("UpdateFailed", "the object cannot be published; see the log") };

pub(super) struct Conditions(pub PodName);

#[async_trait]
impl Task for Conditions {
    async fn run(&self, Context { shared, cluster, .. }: &Context) -> anyhow::Result<()> {
        let Some(cluster) = cluster else { return Ok(()) };
        let (pod, path) = (&self.0, paths::pod(&self.0));
        let mut rounds = shared.state.subscribe();
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
        let mut written = Vec::new();
        loop {
            let wanted = known_conditions(shared);
            if wanted == written {
                rounds.changed().await?;
                continue;
            }
            match write(&cluster.api, &path, &wanted).await {
                Ok(()) => {
                    shared.troubles.lose("pod conditions", None::<&str>);
                    backoff.reset();
                    written = wanted;
                }
                Err(error) => {
                    // The kubelet writes the same status, most of all while the pod starts.
                    if !error.is_conflict() {
                        let loss =
                            format!("cannot set the conditions of the pod {pod}, so it may not become Ready: {error}");
                        shared.troubles.lose("pod conditions", Some(loss));
                    }
                    written.clear();
                    tokio::time::sleep(backoff.next()).await;
                }
            }
        }
    }
}

/// A condition is left out until its step has either worked or failed for a while.
fn known_conditions(shared: &Shared) -> Vec<(Condition, bool)> {
    let state = shared.state.borrow();
    let steps = [(FETCHED, Area::Scan, state.reading.is_some()), (UPDATED, Area::Publish, state.has_published)];
    let judge = |(condition, area, has_worked)| {
        let is_failing = shared.troubles.has_lasted(area, BLIP);
        (is_failing || has_worked).then_some((condition, !is_failing))
    };
    steps.into_iter().filter_map(judge).collect()
}

/// RTE's role allows `update` on the status, and not `patch`.
async fn write(api: &Api, path: &str, wanted: &[(Condition, bool)]) -> Result<(), ApiError> {
    let mut pod: Value = api.get(path).await?;
    let Some(status) = pod.get_mut("status").and_then(Value::as_object_mut) else { return Ok(()) };
    let present = status.get("conditions").and_then(Value::as_array).cloned().unwrap_or_default();
    let merged = merge(present.clone(), wanted, &jiff::Timestamp::now().strftime("%FT%TZ").to_string());
    if merged != present {
        status.insert("conditions".into(), merged.into());
        api.put::<serde::de::IgnoredAny>(&format!("{path}/status"), &pod).await?;
    }
    Ok(())
}

fn merge(mut conditions: Vec<Value>, wanted: &[(Condition, bool)], now: &str) -> Vec<Value> {
    for (Condition { name, failure: (reason, message) }, holds) in wanted {
        let mut fresh = match holds {
            true => json!({"type": name, "status": "True"}),
            false => json!({"type": name, "status": "False", "reason": reason, "message": message}),
        };
        fresh["lastTransitionTime"] = now.into();
        match conditions.iter_mut().find(|present| present["type"] == *name) {
            Some(present) if present["status"] == fresh["status"] => {}
            Some(present) => *present = fresh,
            None => conditions.push(fresh),
        }
    }
    conditions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_condition_that_changes_gets_a_new_time() {
        let kubelets = json!({"type": "Ready", "status": "False"});
        let first = merge(vec![kubelets.clone()], &[(FETCHED, true), (UPDATED, true)], "then");
        let second = merge(first.clone(), &[(FETCHED, true), (UPDATED, false)], "now");

        assert_eq!(second[..2], [kubelets, first[1].clone()]);
        assert_eq!([&second[2]["reason"], &second[2]["lastTransitionTime"]], ["UpdateFailed", "now"]);
    }
}
