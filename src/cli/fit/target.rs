//! What `fit` judges against: one node's snapshot, or the published objects with the API server's pods.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::existing::Existing;
use crate::cli::output;
use crate::cli::source::SourceArgs;
use crate::cli::survey::{Row, Surveyed, Tally};
use crate::decide::admission::Kubelet;
use crate::decide::doctor::Stale;
use crate::decide::fit::{Doubt, Subject, Target};
use crate::decide::ledger::Ledger;
use crate::model::cluster::Pod;
use crate::model::rules::Rules;
use crate::model::snapshot::Snapshot;
use crate::sources::cluster::{self, Api, Member, Nodes, Selection};
use crate::sources::manifest::Workload;
use crate::sources::node::{self, Fetched, Place, Reading, Scrutiny, Use};

pub(super) async fn read(
    source: &SourceArgs,
    place: &Place,
    selection: &Selection,
    existing: Option<&mut Existing>,
) -> anyhow::Result<Target> {
    match place {
        Place::Cluster(api) => {
            source.typed.refuse(&["node-name"], "on a whole cluster")?;
            let nodes = Nodes::list(api, selection).await?;
            ensure!(!nodes.members.is_empty() || matches!(selection, Selection::All), "no node matches --selector");
            let subjects = published(source, api, nodes, existing.as_deref()).await?;
            if subjects.values().all(Option::is_none) {
                bail!("no node has a NodeResourceTopology object; install the numawatch agent, or run this on a node");
            }
            Ok(Target::Cluster(subjects))
        }
        Place::Remote(remote) => match node::fetch(remote, Use::Nothing).await? {
            Fetched::Agent(reading) => observed(source, place, inspected(place, *reading).await, existing),
            Fetched::Object(nodes, no_agent) => {
                remote.must_exist().await?;
                output::warn(format!("going by the node's NRT object: {no_agent:#}"));
                let mut subjects = published(source, &remote.api, nodes, existing.as_deref()).await?;
                subjects.remove(&remote.name).flatten().map(Target::Node).context("the node's object has just gone")
            }
        },
        _ => observed(source, place, inspected(place, place.read(Use::Nothing).await?).await, existing),
    }
}

/// Most pods reach every kubelet unchanged, and cost no request.
pub(super) async fn ask_control_plane(place: &Place, target: &Target, workloads: &mut [Workload]) {
    let depends = |kubelet: &Kubelet| workloads.iter().any(|each| each.pod.depends_on_control_plane(kubelet.rules()));
    if let Some(api) = place.api().filter(|_| target.kubelets().into_iter().any(depends)) {
        let control_plane = cluster::control_plane(api).await;
        workloads.iter_mut().for_each(|workload| workload.pod.control_plane = control_plane.clone());
    }
}

async fn inspected(place: &Place, mut reading: Reading) -> Reading {
    reading.gaps.extend(place.inspect(&mut reading.snapshot, Scrutiny::Free).await);
    reading
}

/// A recorded moment, under the policy and scope that the user names.
pub(super) fn at_rejection(source: &SourceArgs, mut moment: Snapshot) -> Target {
    let config = moment.kubelet_config.as_deref().cloned();
    moment.kubelet_config = source.node.config_locator().overridden(config).map(Arc::new);
    Target::Node(Subject { kubelet: Kubelet::observed(&moment, &Ledger::of(&moment)), doubt: None, locality: None })
}

fn observed(
    source: &SourceArgs,
    place: &Place,
    reading: Reading,
    existing: Option<&mut Existing>,
) -> anyhow::Result<Target> {
    let (snapshot, warnings) = source.settle(place, reading)?;
    if let Some(why) = source.unheeded_config(place, &snapshot)? {
        bail!("{why}");
    }
    warnings.iter().for_each(output::warn);
    let ledger = source.ledger(&snapshot);
    let mut kubelet = Kubelet::observed(&snapshot, &ledger);
    if let Some(existing) = existing {
        existing.find_in(&snapshot, &ledger);
        existing.leave(&mut kubelet);
    }
    let lacks_totals = matches!(place, Place::Remote(_)) && (snapshot.node.is_none() || snapshot.pods.is_none());
    Ok(Target::Node(Subject { kubelet, doubt: lacks_totals.then_some(Doubt::Totals), locality: snapshot.locality }))
}

impl Tally for Option<Kubelet> {
    fn add(&mut self, pod: &Pod) {
        self.iter_mut().for_each(|kubelet| kubelet.add_pods([pod]));
    }
}

/// Every Node by name, with its state if it has an object.
async fn published(
    source: &SourceArgs,
    api: &Api,
    nodes: Nodes,
    existing: Option<&Existing>,
) -> anyhow::Result<BTreeMap<String, Option<Subject>>> {
    source.typed.refuse(&["kubelet-config"], "on a published object")?;
    let (policy, scope) = (source.node.topology_manager_policy, source.node.topology_manager_scope);
    source.standing_overrides(policy.is_some() || scope.is_some()).iter().for_each(output::warn);
    let what_if = |rules: Rules| Rules { policy: policy.or(rules.policy), scope: scope.or(rules.scope), ..rules };
    let start =
        |member: &Member| Some(Kubelet::published_under(member.object.as_deref()?, member.node.clone(), what_if));
    let surveyed = Surveyed::take(api, nodes, start).await?;
    surveyed.survey.caveat().iter().for_each(output::warn);
    let caveats: BTreeSet<_> = surveyed.rows().filter_map(|row| row.tally.as_ref()?.rules().caveat()).collect();
    caveats.iter().for_each(output::warn);

    let subject = |row: &Row<'_, Option<Kubelet>>| {
        let mut kubelet = row.tally.clone()?;
        if surveyed.survey.knows_pods {
            kubelet.add_pods([]);
            existing.iter().for_each(|existing| existing.leave(&mut kubelet));
        }
        let doubt = row.stale.map(Doubt::Stale).or(row.facts.node.is_none().then_some(Doubt::Totals));
        Some(Subject { kubelet, doubt, locality: None })
    };
    let rows = surveyed.rows().filter(|row| row.stale != Some(Stale::NoNode));
    Ok(rows.map(|row| (row.name.to_owned(), subject(&row))).collect())
}
