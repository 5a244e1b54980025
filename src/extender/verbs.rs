//! Filter, prioritize and preempt, which only read.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::state::{Blind, Shared, State};
use super::wire::{Filtered, Preempted, Preemption, Priority, Question, Victim, Victims};
use crate::decide::fleet::{self, Outlook};
use crate::model::cluster::Metadata;
use crate::sources::cluster::ApiError;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unanswered {
    #[error("the request names no nodes; set nodeCacheCapable: true in the scheduler's configuration")]
    NotCacheCapable,
    #[error(transparent)]
    Blind(#[from] Blind),
    #[error("cannot list the disruption budgets: {0}")]
    Budgets(#[from] ApiError),
}

pub(super) fn filter<'a>(shared: &Shared, question: Question<'a>) -> Result<Filtered<'a>, Unanswered> {
    let (pod, mut nodes) = (question.pod, question.node_names.ok_or(Unanswered::NotCacheCapable)?);
    shared.with(|state| {
        let demand = state.fleet.demand_of(&pod);
        if let Some(enough) = shared.tuning.enough_nodes {
            state.sieve.sample(&state.fleet, demand.as_ref(), &mut nodes, enough.get());
        }
        let Some(demand) = demand else {
            return Ok(Filtered { node_names: nodes, ..Filtered::default() });
        };
        state.sight()?;
        let outlooks = state.sieve.filter(&mut state.fleet, &pod, &demand, &nodes);
        let mut reply = Filtered::default();
        for (&node, &outlook) in nodes.iter().zip(&outlooks) {
            match outlook {
                Outlook::Clearing(obstacle) if node == pod.status.nominated_node_name => {
                    reply.failed_nodes.push((node, obstacle));
                }
                Outlook::Clearing(obstacle) | Outlook::Barred(obstacle) => {
                    reply.failed_and_unresolvable_nodes.push((node, obstacle));
                }
                _ => reply.node_names.push(node),
            }
        }
        if reply.node_names.is_empty() {
            shared.metrics.count_unplaced(outlooks.iter().filter_map(|outlook| outlook.obstacle()));
        }
        Ok(reply)
    })
}

pub(super) fn prioritize<'a>(shared: &Shared, question: Question<'a>) -> Result<Vec<Priority<'a>>, Unanswered> {
    let nodes = question.node_names.ok_or(Unanswered::NotCacheCapable)?;
    shared.with(|State { fleet, sieve, .. }| {
        let Some(demand) = fleet.demand_of(&question.pod) else { return Ok(Vec::new()) };
        let outlooks = sieve.outlooks(fleet, &demand, &nodes);
        let scored = nodes.into_iter().zip(fleet::scores(&outlooks, shared.tuning.scoring));
        Ok(scored.map(|(host, score)| Priority { host, score }).collect())
    })
}

pub(super) async fn preempt(shared: &Shared, request: Preemption) -> Result<Preempted, Unanswered> {
    let (pod, sent) = (request.pod, request.node_name_to_meta_victims.ok_or(Unanswered::NotCacheCapable)?);
    let Some(demand) = shared.with(|state| state.fleet.demand_of(&pod)) else {
        return Ok(Preempted { node_name_to_meta_victims: sent });
    };
    let uids = |victims: &Victims| victims.pods.iter().map(|victim| victim.uid.clone()).collect();
    let mut proposals = fleet::Victims::from_iter(sent.iter().map(|(node, victims)| (node.clone(), uids(victims))));
    let preemptor = fleet::Preemptor { uid: &pod.metadata.uid, demand: &demand };
    let mut kept = shared.with(|state| {
        if state.fleet.is_making_room(&pod.status.nominated_node_name, &demand) {
            proposals.clear();
        }
        state.sight().map(|()| state.fleet.sufficient(preemptor, &proposals))
    })?;
    if kept.is_empty() && !proposals.is_empty() {
        // The scheduler does not check the victims that we add against any budget.
        let guarded = namespaces_with_budgets(shared).await?;
        kept =
            shared.with(|state| state.fleet.widened(preemptor, &proposals, |namespace| !guarded.contains(namespace)));
    }
    let victims = |(node, uids): (String, Vec<String>)| {
        let budget_violations = sent.get(&node).map_or(0, |victims| victims.budget_violations);
        (node, Victims { pods: uids.into_iter().map(|uid| Victim { uid }).collect(), budget_violations })
    };
    Ok(Preempted { node_name_to_meta_victims: BTreeMap::from_iter(kept.into_iter().map(victims)) })
}

async fn namespaces_with_budgets(shared: &Shared) -> Result<BTreeSet<String>, ApiError> {
    #[derive(Deserialize)]
    struct Budget {
        metadata: Metadata,
    }
    let budgets: Vec<Budget> = shared.api.list("/apis/policy/v1/poddisruptionbudgets").await?;
    Ok(budgets.into_iter().map(|budget| budget.metadata.namespace).collect())
}
