//! Where `top` gets its view: the cluster's objects, one node's agent, this node, or a file.

use anyhow::ensure;

use super::view::{NodeView, Requested, View};
use super::{Args, page};
use crate::base::text;
use crate::cli::source::{SourceArgs, doubts};
use crate::cli::survey::{Row, Surveyed};
use crate::cli::table::Terminal;
use crate::decide::doctor::Stale;
use crate::decide::ledger::Ledger;
use crate::sources::cluster::{Nodes, Selection};
use crate::sources::node::{self, Breadth, Fetched, Place, Reading, Scrutiny, Use};

pub(super) struct Source<'a> {
    args: &'a SourceArgs,
    pub place: Place,
    pub selection: Selection,
}

impl<'a> Source<'a> {
    pub(super) async fn choose(Args { source: args, nodes, .. }: &'a Args) -> anyhow::Result<Self> {
        let breadth = if nodes.selector.is_some() { Breadth::Cluster } else { Breadth::ClusterElseNode };
        let place = args.locate(breadth).await?;
        if matches!(place, Place::Cluster(_)) {
            args.refuse_overrides()?;
            args.typed.refuse(&["namespace", "node-name"], "on a whole cluster")?;
        }
        Ok(Self { args, place, selection: nodes.selection() })
    }

    pub(super) async fn read(&self) -> anyhow::Result<View> {
        match &self.place {
            Place::Cluster(api) => {
                let nodes = Nodes::list(api, &self.selection).await?;
                ensure!(
                    nodes.has_crd,
                    "this cluster has no NodeResourceTopology CRD; install the numawatch agent, which brings it"
                );
                Ok(self.overview(&Surveyed::take(api, nodes, |_| Requested::default()).await?, |row| row.stale))
            }
            Place::Remote(remote) => match node::fetch(remote, Use::Zones).await? {
                Fetched::Agent(reading) => self.detailed(*reading).await,
                Fetched::Object(nodes, no_agent) => {
                    self.args.refuse_overrides()?;
                    let mut view = self
                        .overview(&Surveyed::take(&remote.api, nodes, |_| Requested::default()).await?, |row| {
                            row.stale
                        });
                    view.warnings.insert(0, format!("pods are not shown: {no_agent:#}"));
                    Ok(view)
                }
            },
            place => self.detailed(place.read(Use::Zones).await?).await,
        }
    }

    pub(super) fn page(&self, view: &View, terminal: Terminal) -> String {
        match self.place {
            Place::Cluster(_) => page::cluster(&view.nodes, terminal),
            _ => view.nodes.iter().map(|node| page::node(node, terminal)).collect(),
        }
    }

    pub(super) fn overview(
        &self,
        surveyed: &Surveyed<Requested>,
        mut staleness: impl FnMut(&Row<'_, Requested>) -> Option<Stale>,
    ) -> View {
        let view = |row: Row<'_, Requested>| match &row.facts.object {
            Some(object) => {
                let known = row.facts.node.as_deref().filter(|_| surveyed.survey.knows_pods);
                let stale = staleness(&row).map(|why| why.to_string());
                NodeView { stale, ..NodeView::from_object(object).with_totals(known.map(|node| (node, row.tally))) }
            }
            None => NodeView::without_object(row.name),
        };
        let nodes: Vec<NodeView> = surveyed.rows().map(view).collect();
        let warning = match self.selection {
            Selection::Labelled(_) if nodes.is_empty() => Some("no node matches --selector"),
            _ if nodes.iter().all(|node| node.zones.is_empty()) => {
                Some("no zones are published; `numawatch doctor` says why")
            }
            _ => surveyed.survey.caveat(),
        };
        let is_blind = !surveyed.survey.knows_pods || !surveyed.survey.knows_nodes;
        let blind = is_blind.then_some("what shared pods request is not shown, as that takes the Nodes and the pods");
        let unreadable =
            surveyed.rows().filter(|row| row.facts.object.as_ref().is_some_and(|each| each.unreadable().is_some()));
        let unreadable = Some(text::some_of(unreadable.map(|row| row.name))).filter(|names| !names.is_empty());
        let unreadable = unreadable.map(|names| format!("amounts that cannot be read are left out, on {names}"));
        View { nodes, warnings: warning.into_iter().chain(blind).map(str::to_owned).chain(unreadable).collect() }
    }

    async fn detailed(&self, mut reading: Reading) -> anyhow::Result<View> {
        reading.gaps.extend(self.place.inspect(&mut reading.snapshot, Scrutiny::Devices).await);
        let (snapshot, mut warnings) = self.args.settle(&self.place, reading)?;
        let ledger = Ledger::of(&snapshot);
        warnings.extend(doubts(&snapshot, &ledger));
        if snapshot.pods.is_none() || snapshot.node.is_none() {
            warnings.push("what shared pods request is not shown, as there was no API server to ask".to_owned());
        }
        let node = NodeView::from_ledger(&snapshot, &ledger, self.args.cluster.namespace.as_deref());
        let measured = snapshot.cgroups.as_ref().map(|cgroups| cgroups.zones.clone()).unwrap_or_default();
        Ok(View { nodes: vec![node.with_use(&measured)], warnings })
    }
}
