//! `evict`: what eviction would do now, with its arithmetic. It evicts nothing.

use std::collections::BTreeMap;
use std::process::ExitCode;

use serde::Serialize;

use super::eviction_args::PolicyArgs;
use super::output::OutputArgs;
use super::source::SourceArgs;
use super::table::{Cell, Table, Terminal};
use crate::base::text;
use crate::base::units::NodeId;
use crate::decide::eviction::{Borrower, Lending, Lent, Plan, Policy, Preview, STUCK, Spared, Victim, describe, place};
use crate::decide::pressure::{Load, Met, Scope};
use crate::sources::host::cgroup::Depth;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

pub(super) async fn run(Args { output, source, policy }: Args) -> anyhow::Result<ExitCode> {
    let policy = policy.policy(&source.cluster)?;
    let snapshot = source.measured_snapshot(Depth::Pods).await?;
    // For its warnings. Eviction counts in its own way.
    source.ledger(&snapshot);
    let Preview { lending, plan, hold } = Preview::of(&snapshot, &policy)?;
    let hold = hold.map(|hold| hold.to_string());
    let view = View { node: &snapshot.node_name, policy: &policy, lending: &lending, plan: &plan, hold };
    output.output.emit(&view.report(), || view.page(Terminal::detect()))?;
    Ok(ExitCode::SUCCESS)
}

struct View<'a> {
    node: &'a str,
    policy: &'a Policy,
    lending: &'a Lending,
    plan: &'a Plan,
    /// Why nothing is evicted, whatever the figures say.
    hold: Option<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    node: &'a str,
    hold: Option<&'a str>,
    supply: Vec<SupplyRow<'a>>,
    loads: Vec<LoadRow>,
    pods: Vec<PodRow<'a>>,
    victims: Vec<VictimRow<'a>>,
}

#[derive(Serialize)]
struct SupplyRow<'a> {
    zone: NodeId,
    resource: &'a str,
    available: u64,
    shared: u64,
    supply: u64,
}

#[derive(Serialize)]
struct LoadRow {
    scope: String,
    supply: u64,
    used: u64,
    soft: Option<u64>,
    hard: Option<u64>,
    state: &'static str,
}

#[derive(Serialize)]
struct PodRow<'a> {
    namespace: &'a str,
    name: &'a str,
    spared: Option<Spared>,
    /// By scope.
    charges: BTreeMap<String, u64>,
}

#[derive(Serialize)]
struct VictimRow<'a> {
    namespace: &'a str,
    name: &'a str,
    uid: &'a str,
    scope: String,
    frees: u64,
}

impl<'a> View<'a> {
    fn report(&'a self) -> Report<'a> {
        let supply = self.lending.offers.iter().map(|(&(zone, lent), offer)| SupplyRow {
            zone,
            resource: self.policy.resource(lent),
            available: offer.available,
            shared: offer.shared,
            supply: offer.supply(self.policy.share),
        });
        let loads = self.plan.loads.iter().map(|load| LoadRow {
            scope: load.scope.to_string(),
            supply: load.allocatable as u64,
            used: load.used as u64,
            soft: load.soft.map(|line| line as u64),
            hard: load.hard.map(|line| line as u64),
            state: self.state(load),
        });
        let scopes = self.scopes();
        let pods = self.borrowers().map(|borrower| PodRow {
            namespace: &borrower.pod.metadata.namespace,
            name: &borrower.pod.metadata.name,
            spared: borrower.spared,
            charges: scopes.iter().map(|scope| (scope.to_string(), borrower.charge(scope) as u64)).collect(),
        });
        let victims = self.plan.victims.iter().map(|victim @ Victim { borrower, load }| VictimRow {
            namespace: &borrower.pod.metadata.namespace,
            name: &borrower.pod.metadata.name,
            uid: &borrower.pod.metadata.uid,
            scope: load.scope.to_string(),
            frees: victim.frees(),
        });
        Report {
            node: self.node,
            hold: self.hold.as_deref(),
            supply: supply.collect(),
            loads: loads.collect(),
            pods: pods.collect(),
            victims: victims.collect(),
        }
    }

    fn page(&self, terminal: Terminal) -> String {
        let tables = [
            (!self.lending.zones.is_empty()).then(|| self.supply_table()),
            (!self.plan.loads.is_empty()).then(|| self.load_table()),
            self.borrowers().next().map(|_| self.pod_table()),
        ];
        let tables: String = tables.iter().flatten().map(|table| table.render(terminal) + "\n").collect();
        let conclusion = text::join(self.conclusion().iter().map(|line| text::printable(line)), "\n");
        format!("Node: {}\n\n{tables}{conclusion}\n", text::printable(self.node))
    }

    fn supply_table(&self) -> Table {
        let mut table = Table::new([">NUMA", "RESOURCE", ">AVAILABLE", ">SHARE", ">SHARED USE", ">SUPPLY", "JUDGED"]);
        for (&zone, lent) in self.lending.zones.iter().flat_map(|zone| Lent::BOTH.map(|lent| (zone, lent))) {
            let offer = self.lending.offers.get(&(zone, lent));
            let amounts = offer.map(|offer| [offer.available, offer.shared, offer.supply(self.policy.share)]);
            let [available, shared, supply] =
                amounts.map_or(["?"; 3].map(Cell::from), |each| each.map(|amount| lent.show(amount).into()));
            let judged = match lent {
                _ if offer.is_none() => "no: not measured",
                Lent::Cpu => "for the node",
                Lent::Memory if self.lending.guarded.contains(&zone) => "for the node and the zone",
                Lent::Memory => "for the node: no owner is pinned here",
            };
            table.row([
                zone.into(),
                lent.name().into(),
                available,
                self.policy.share.into(),
                shared,
                supply,
                judged.into(),
            ]);
        }
        table
    }

    fn load_table(&self) -> Table {
        let mut table = Table::new(["WHERE", "RESOURCE", ">SUPPLY", ">SOFT", ">HARD", ">CHARGED", "PRESSURE"]);
        for load in &self.plan.loads {
            let amounts = [load.allocatable, load.soft.unwrap_or_default(), load.hard.unwrap_or_default(), load.used];
            let [supply, soft, hard, used] = amounts.map(|amount| self.show(&load.scope, amount as u64).into());
            let resource = self.policy.lent(&load.scope.resource).name();
            table.row([place(&load.scope).into(), resource.into(), supply, soft, hard, used, self.state(load).into()]);
        }
        table
    }

    fn pod_table(&self) -> Table {
        let in_zones: Vec<_> = self.lending.zones.iter().map(|zone| format!(">IN ZONE {zone}")).collect();
        let titles = ["POD", ">PRIORITY", ">CPU", ">MEMORY"].into_iter().chain(in_zones.iter().map(String::as_str));
        let (scopes, mut table) = (self.scopes(), Table::new(titles.chain(["FATE"])));
        for borrower in self.borrowers() {
            let fate = match borrower.spared {
                Some(reason) => format!("protected: {reason}"),
                None if self.plan.victims.iter().any(|victim| victim.borrower == *borrower) => "evict".into(),
                None => "stays".into(),
            };
            let who = [borrower.pod.name().into(), borrower.pod.spec.priority.unwrap_or_default().into()];
            let charges = scopes.iter().map(|scope| Cell::from(self.show(scope, borrower.charge(scope) as u64)));
            table.row(who.into_iter().chain(charges).chain([fate.into()]));
        }
        table
    }

    fn conclusion(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for load in self.plan.loads.iter().filter(|load| load.met() != Met::Not) {
            lines.push(describe(load, self.policy));
            if self.plan.stuck.contains(&load.scope) {
                lines.push(format!("  {STUCK}"));
            }
        }
        for victim in &self.plan.victims {
            let (pod, scope) = (victim.borrower.pod.name(), &victim.load.scope);
            lines.push(format!(
                "Would evict {pod}, which frees {} ({}).",
                self.show(scope, victim.frees()),
                place(scope)
            ));
        }
        if self.plan.victims.is_empty() {
            lines.push(
                self.hold.as_ref().map_or("Would evict nothing.".into(), |why| format!("Would evict nothing: {why}.")),
            );
        }
        lines
    }

    fn borrowers(&self) -> impl Iterator<Item = &'a Borrower> {
        self.lending.borrowers.iter().filter(|borrower| borrower.is_staying())
    }

    /// Where a pod can be charged: the node's CPU and memory, then each zone's memory.
    fn scopes(&self) -> Vec<Scope> {
        let scope = |zone, lent| Scope { zone, resource: self.policy.resource(lent).to_owned() };
        let zones = self.lending.zones.iter().map(|zone| scope(Some(zone.to_string()), Lent::Memory));
        Lent::BOTH.map(|lent| scope(None, lent)).into_iter().chain(zones).collect()
    }

    fn state(&self, load: &Load) -> &'static str {
        match load.met() {
            Met::Not => "none",
            Met::Soft => "soft",
            Met::Hard if self.plan.stuck.contains(&load.scope) => "stuck",
            Met::Hard => "hard",
        }
    }

    fn show(&self, scope: &Scope, amount: u64) -> String {
        self.policy.lent(&scope.resource).show(amount)
    }
}
