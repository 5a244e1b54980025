//! Reads what `doctor node` judges. A source that fails is a finding, and the others are still tried.

use anyhow::ensure;

use super::cluster::{self, Scope};
use super::{Args, SETTLING_TIME, rights};
use crate::base::text;
use crate::cli::node_args::SourceArgs;
use crate::decide::doctor::{Finding, Status, node};
use crate::decide::ledger::Ledger;
use crate::model::machine::Machine;
use crate::model::nrt::Nrt;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{Api, ApiError, paths};
use crate::sources::error::Cause;
use crate::sources::kubelet::{KubeletClient, KubeletError, KubeletPaths, PodResourcesSource};

pub(super) async fn check(args: &Args) -> anyhow::Result<Vec<Finding>> {
    ensure!(args.selector.is_none(), "--selector picks among the cluster's nodes; use it with `doctor cluster`");
    let source = &args.source;
    if source.from.is_some() {
        let snapshot = source.snapshot().await?;
        return Ok(node::diagnose(&snapshot, &Ledger::of(&snapshot)));
    }
    let mut findings = vec![sysfs(source), socket(&source.node.kubelet_paths()?).await];
    let mut snapshot = None;
    if findings.iter().all(|finding| finding.status != Status::Problem) {
        match read_node(source).await {
            Ok(read) => {
                findings.extend(node::diagnose(&read, &Ledger::of(&read)));
                snapshot = Some(read);
            }
            Err(error) => findings.push(failure("reading", &error, "Correct that, and run this again")),
        }
    }
    match source.cluster.connect().await {
        Ok(api) => {
            if let Err(error) = check_in_cluster(&api, args, snapshot.as_ref(), &mut findings).await {
                findings.push(failure("cluster", &error, "Check the kubeconfig, and that the API server is up"));
            }
        }
        Err(error) if source.cluster.is_explicit() => return Err(error),
        Err(_) => {
            let message = "none was found, so permissions and the published object were not checked";
            findings.push(Finding::warning("cluster", message, "Pass --kubeconfig, or run this in the agent's pod"));
        }
    }
    Ok(findings)
}

/// A cluster that fails is reported by its own check, and must not hide what the kubelet says.
async fn read_node(source: &SourceArgs) -> anyhow::Result<Snapshot> {
    match source.snapshot().await {
        Err(error) if error.is::<ApiError>() => source.snapshot_without_cluster().await,
        read => read,
    }
}

fn failure(check: &'static str, error: &anyhow::Error, usual_fix: &str) -> Finding {
    Finding::from_error(Status::Problem, check, &text::error_chain(&**error), usual_fix)
}

fn sysfs(source: &SourceArgs) -> Finding {
    match Machine::from_sysfs(&source.node.sysfs) {
        Ok(machine) => Finding::ok("sysfs", format!("NUMA nodes {}", text::join(machine.nodes.keys(), ","))),
        Err(error) => failure("sysfs", &error.into(), "Point --sysfs at the host's /sys"),
    }
}

async fn socket(paths: &KubeletPaths) -> Finding {
    let mut client = KubeletClient::new(&paths.socket);
    match async { client.allocatable().await.and(client.list().await) }.await {
        Ok(_) => Finding::ok("socket", format!("the kubelet answers at {}", paths.socket.display())),
        Err(error) if matches!(error.cause(), Cause::Kubelet(KubeletError::RateLimited)) => Finding::warning(
            "socket",
            error.to_string(),
            "Find the client that polls it hardest, and slow that one down",
        ),
        Err(error) => failure("socket", &error.into(), "Read the kubelet's log"),
    }
}

async fn check_in_cluster(
    api: &Api,
    args: &Args,
    snapshot: Option<&Snapshot>,
    findings: &mut Vec<Finding>,
) -> anyhow::Result<()> {
    let name = args.source.node.node_name();
    let lacking = rights::lacking(api, &name).await?;
    let has_all = lacking.is_empty();
    findings.extend(lacking);
    if has_all {
        findings.push(Finding::ok("permissions", "these credentials have every right that the agent needs"));
    }
    match check_object(api, &name, args, snapshot, findings).await {
        // The missing right has been named.
        Err(error) if !has_all && error.downcast_ref().is_some_and(ApiError::is_forbidden) => Ok(()),
        checked => checked,
    }
}

async fn check_object(
    api: &Api,
    name: &str,
    args: &Args,
    snapshot: Option<&Snapshot>,
    findings: &mut Vec<Finding>,
) -> anyhow::Result<()> {
    for finding in cluster::check(api, Scope::Node(name), args, snapshot).await? {
        if !findings.iter().any(|known| known.message == finding.message) {
            findings.push(Finding { nodes: Vec::new(), ..finding });
        }
    }
    let compare = async |snapshot: &Snapshot| {
        let object: Option<Nrt> = api.find(&paths::nrt(name)).await?;
        anyhow::Ok(object.and_then(|object| node::wrong_figures(&Ledger::of(snapshot), &object)))
    };
    if let Some(snapshot) = snapshot
        && compare(snapshot).await?.is_some()
    {
        tokio::time::sleep(SETTLING_TIME).await;
        findings.extend(compare(&read_node(&args.source).await?).await?);
    }
    Ok(())
}
