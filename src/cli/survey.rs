//! The cluster's nodes with their pods, for the commands that go by the published objects.

use std::collections::BTreeMap;
use std::time::Duration;

use super::output;
use crate::decide::doctor::{NodeFacts, Stale, Survey};
use crate::model::cluster::Pod;
use crate::model::cluster_snapshot::ClusterSnapshot;
use crate::sources::cluster::{self, Api, Member, Nodes, Selection, is_agent};

/// A difference that does not outlast this was a write on its way.
pub(super) const SETTLING_TIME: Duration = Duration::from_secs(2);
/// With more nodes than this to read again, the whole lists are cheaper.
const MOST_READ_SINGLY: usize = 10;

/// What a command keeps of one node's pods, which are too many to hold.
pub(super) trait Tally {
    fn add(&mut self, pod: &Pod);
}

impl Tally for () {
    fn add(&mut self, _: &Pod) {}
}

pub(super) struct Surveyed<T> {
    pub survey: Survey,
    tallies: BTreeMap<String, T>,
}

pub(super) struct Row<'a, T> {
    pub name: &'a str,
    pub facts: &'a NodeFacts,
    pub stale: Option<Stale>,
    pub tally: &'a T,
}

/// A plan checks the objects against the pods itself, by UID, so this surveys only the agents' pods.
pub(super) async fn whole_cluster(api: &Api) -> anyhow::Result<ClusterSnapshot> {
    let nodes = Nodes::list(api, &Selection::All).await?;
    let (mut saved, agents) = cluster::capture(api, &nodes).await?;
    let mut survey = Survey { knows_pods: true, ..Surveyed::without_pods(nodes, |_| ()).survey };
    agents.iter().for_each(|pod| survey.add(pod, true));
    survey.caveat().iter().for_each(output::warn);
    for (name, facts) in &survey.nodes {
        saved.neglected.extend(survey.neglect(facts).first().map(|why| (name.clone(), why.to_string())));
    }
    // Otherwise each object would be copied.
    drop(survey);
    saved.strip_objects();
    Ok(saved)
}

impl<T: Tally> Surveyed<T> {
    /// Adds the pods, and looks again at each node that seems stale.
    pub(super) async fn take(api: &Api, nodes: Nodes, start: impl Fn(&Member) -> T) -> anyhow::Result<Self> {
        let selection = nodes.selection.clone();
        let mut first = Self::with_pods(api, nodes, &start).await?;
        let unsettled = first.survey.nodes.iter().filter(|(_, facts)| first.survey.may_settle(facts));
        let unsettled: Vec<String> = unsettled.map(|(name, _)| name.clone()).collect();
        let again = match unsettled.len() {
            0 => return Ok(first),
            1..=MOST_READ_SINGLY => unsettled.iter().cloned().map(Selection::Named).collect(),
            _ => vec![selection],
        };
        tokio::time::sleep(SETTLING_TIME).await;
        for selection in again {
            let mut later = Self::with_pods(api, Nodes::list(api, &selection).await?, &start).await?;
            unsettled.iter().for_each(|name| first.replace(name, &mut later));
        }
        Ok(first)
    }

    pub(super) fn without_pods(nodes: Nodes, start: impl Fn(&Member) -> T) -> Self {
        let tallies = nodes.members.iter().map(|(name, member)| (name.clone(), start(member))).collect();
        let facts = |(name, Member { node, object })| (name, NodeFacts { node, object, ..NodeFacts::default() });
        let (knows_nodes, nodes) = (nodes.knows_nodes, nodes.members.into_iter().map(facts).collect());
        Self { survey: Survey { nodes, knows_nodes, ..Survey::default() }, tallies }
    }

    pub(super) fn add(&mut self, pod: &Pod) {
        self.survey.add(pod, is_agent(pod));
        if let Some(tally) = self.tallies.get_mut(&pod.spec.node_name) {
            tally.add(pod);
        }
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Row<'_, T>> {
        self.survey.nodes.iter().zip(self.tallies.values()).map(|((name, facts), tally)| Row {
            name,
            facts,
            stale: self.survey.staleness(facts).first().copied(),
            tally,
        })
    }

    async fn with_pods(api: &Api, nodes: Nodes, start: impl Fn(&Member) -> T) -> anyhow::Result<Self> {
        let selection = nodes.selection.clone();
        let mut surveyed = Self::without_pods(nodes, start);
        surveyed.survey.knows_pods = Nodes::each_pod(api, &selection, |pod| surveyed.add(pod)).await?;
        Ok(surveyed)
    }

    fn replace(&mut self, name: &str, later: &mut Self) {
        if later.survey.knows_pods
            && let Some((now, tally)) = later.survey.nodes.remove(name).zip(later.tallies.remove(name))
            && let Some(facts) = self.survey.nodes.get_mut(name)
        {
            *facts = NodeFacts { is_changing: now.fingerprint() != facts.fingerprint(), ..now };
            self.tallies.insert(name.to_owned(), tally);
        }
    }
}
