//! Reads what `doctor node` judges. A source that fails is a finding, and the others are still tried.

use std::io::ErrorKind;
use std::path::Path;

use super::{Args, cluster, rights};
use crate::base::text;
use crate::cli::survey::SETTLING_TIME;
use crate::decide::doctor::{Finding, Status, node, restart};
use crate::decide::ledger::Ledger;
use crate::model::machine::Machine;
use crate::model::nrt::Nrt;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{Api, ApiError, Selection, paths};
use crate::sources::error::{Cause, KubeletError};
use crate::sources::kubelet::{KubeletClient, KubeletPaths, Replies, next_start};
use crate::sources::node::{Host, Local, Place, Remote, Scrutiny, Use};

pub(super) async fn check(args: &Args, place: &Place) -> anyhow::Result<Vec<Finding>> {
    match place {
        Place::Local(local) => check_here(args, local).await,
        Place::Remote(remote) => check_through_agent(args, place, remote).await,
        _ => {
            args.source.typed.refuse(&["namespace"], "with --from")?;
            Ok(diagnose(&args.source.inspect(place, Use::Nothing, Scrutiny::Everything).await?))
        }
    }
}

async fn check_here(args: &Args, local: &Local) -> anyhow::Result<Vec<Finding>> {
    // A cluster that fails is reported by its own check, and must not hide what the kubelet says.
    let place = Place::Local(Box::new(Local { needs_cluster: false, ..local.clone() }));
    let mut findings = vec![sysfs(&local.host.roots.sysfs), socket(&local.host.kubelet).await];
    let mut snapshot = None;
    if findings.iter().all(|finding| finding.status != Status::Problem) {
        match args.source.inspect(&place, Use::Nothing, Scrutiny::Everything).await {
            Ok(read) => findings.extend(diagnose(snapshot.insert(read))),
            Err(error) => findings.push(failure("reading", &error, "Correct that, and run this again")),
        }
    }
    if snapshot.is_none() {
        findings.extend(why_it_is_down(&local.host).await);
    }
    let Some(api) = &local.api else {
        let message = "none was found, so permissions, the published object and the pods' cgroups were not checked";
        findings.push(Finding::warning("cluster", message, "Pass --kubeconfig, or run this in the agent's pod"));
        return Ok(findings);
    };
    let subject = Subject { args, place: &place, api, name: &local.host.name, snapshot };
    if let Err(error) = subject.check_rights_and_object(&mut findings).await {
        findings.push(failure("cluster", &error, "Check the kubeconfig, and that the API server is up"));
    }
    Ok(findings)
}

/// Our own rights say nothing of the agent's, so they are not checked.
async fn check_through_agent(args: &Args, place: &Place, remote: &Remote) -> anyhow::Result<Vec<Finding>> {
    remote.must_exist().await?;
    let read = args.source.inspect(place, Use::Nothing, Scrutiny::Everything).await;
    let mut findings = read.as_ref().map_or_else(
        |error| {
            let message = format!("the kubelet was not checked: {error:#}");
            vec![Finding::warning("reading", message, "Run `numawatch doctor` on the node, or in its agent's pod")]
        },
        diagnose,
    );
    Subject { args, place, api: &remote.api, name: &remote.name, snapshot: read.ok() }
        .check_object(&mut findings)
        .await?;
    Ok(findings)
}

/// A kubelet whose socket is closed only to us has started from its files, whatever they seem to say.
async fn why_it_is_down(host: &Host) -> Vec<Finding> {
    let answer = KubeletClient::new(&host.kubelet.socket).list().await;
    let is_running = match answer.as_ref().map_err(crate::Error::cause) {
        Err(Cause::Kubelet(KubeletError::Unreachable { cause, .. })) => cause.kind() == ErrorKind::PermissionDenied,
        _ => true,
    };
    let next = next_start::read(&host.kubelet, is_running).await.zip(Machine::from_sysfs(&host.roots.sysfs).ok());
    next.iter().flat_map(|(next, machine)| restart::diagnose(next, machine, None)).collect()
}

fn diagnose(snapshot: &Snapshot) -> Vec<Finding> {
    node::diagnose(snapshot, &Ledger::of(snapshot))
}

fn failure(check: &'static str, error: &anyhow::Error, usual_fix: &str) -> Finding {
    let (message, fix) = match error.downcast_ref().map(crate::Error::cause) {
        Some(Cause::Kubelet(error)) => (error.to_string(), error.fix()),
        _ => (text::error_chain(&**error), error.downcast_ref().and_then(ApiError::fix)),
    };
    Finding::problem(check, message, fix.unwrap_or(usual_fix))
}

fn sysfs(root: &Path) -> Finding {
    match Machine::from_sysfs(root) {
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

/// A live node in its cluster.
struct Subject<'a> {
    args: &'a Args,
    place: &'a Place,
    api: &'a Api,
    name: &'a str,
    snapshot: Option<Snapshot>,
}

impl Subject<'_> {
    async fn check_rights_and_object(&self, findings: &mut Vec<Finding>) -> anyhow::Result<()> {
        let lacking = rights::lacking(self.api, self.name).await?;
        let has_all = lacking.is_empty();
        findings.extend(lacking);
        if has_all {
            findings.push(Finding::ok("permissions", "these credentials have every right that the agent needs"));
        }
        match self.check_object(findings).await {
            // The missing right has been named.
            Err(error) if !has_all && error.downcast_ref().is_some_and(ApiError::is_forbidden) => Ok(()),
            checked => checked,
        }
    }

    async fn check_object(&self, findings: &mut Vec<Finding>) -> anyhow::Result<()> {
        let selection = Selection::Named(self.name.to_owned());
        for finding in cluster::check(self.api, &selection, self.args, self.snapshot.as_ref()).await? {
            // The kubelet knows better than its object which managers are on.
            let is_known = |known: &Finding| {
                known.message == finding.message || known.check == finding.check && known.check.ends_with("-manager")
            };
            let has_pods = self.snapshot.as_ref().is_some_and(|snapshot| snapshot.pods.is_some());
            let is_covered = has_pods && cluster::ABOUT_THE_NODE.contains(&finding.check);
            if !is_covered && !findings.iter().any(is_known) {
                findings.push(Finding { nodes: Vec::new(), ..finding });
            }
        }
        let compare = async |snapshot: &Snapshot| {
            let object: Option<Nrt> = self.api.find(&paths::nrt(self.name)).await?;
            anyhow::Ok(object.and_then(|object| node::wrong_figures(&Ledger::of(snapshot), &object)))
        };
        if let Some(snapshot) = &self.snapshot
            && compare(snapshot).await?.is_some()
        {
            tokio::time::sleep(SETTLING_TIME).await;
            findings.extend(compare(&self.place.read(Use::Nothing).await?.snapshot).await?);
        }
        Ok(())
    }
}
