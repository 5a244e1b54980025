//! Puts the pure policy to work on our borrowers, at both levels, and works out who goes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::reclaimed::{Borrower, TAKES_WARNINGS};
use super::usage::LEAST_MEMORY;
use super::{Lent, Policy};
use crate::decide::pressure::{self, Amounts, Load, Met, Metric, Need, Plugin, Rates, Rules, Scope, Supply};

/// Our answers to the policy's questions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    pub(crate) rates: BTreeMap<String, Rates>,
    pub(crate) skip_zero: BTreeSet<String>,
    pub(crate) least_in_zone: f64,
    pub(crate) grace: Option<Duration>,
    pub(crate) toleration: Duration,
}

impl Terms {
    /// With no waiting times.
    pub(crate) fn of(policy: &Policy) -> Self {
        let name = |lent| policy.resource(lent).to_owned();
        Self {
            rates: Lent::BOTH.map(|lent| (name(lent), policy.rates(lent))).into(),
            skip_zero: policy.skip_zero.iter().copied().map(name).collect(),
            least_in_zone: LEAST_MEMORY as f64,
            ..Self::default()
        }
    }
}

impl Rules for Terms {
    type Pod = Borrower;

    fn name<'p>(&self, borrower: &'p Borrower) -> (&'p str, &'p str) {
        (&borrower.pod.metadata.namespace, &borrower.pod.metadata.name)
    }

    fn filter(&self, borrower: &Borrower) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
        Ok(borrower.is_staying())
    }

    fn requests(&self, borrower: &Borrower, zone: Option<&str>) -> Amounts {
        borrower.charges(zone).cloned().unwrap_or_default()
    }

    fn rates(&self, resource: &str) -> Rates {
        self.rates.get(resource).copied().unwrap_or_default()
    }

    fn skips_zero(&self, resource: &str) -> bool {
        self.skip_zero.contains(resource)
    }

    fn may_evict(&self, borrower: &Borrower, scope: &Scope) -> bool {
        borrower.spared.is_none() && (scope.zone.is_none() || borrower.charge(scope) >= self.least_in_zone)
    }

    fn takes_warnings(&self, borrower: &Borrower) -> bool {
        borrower.pod.metadata.annotations.get(TAKES_WARNINGS).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn score(&self, borrower: &Borrower) -> Option<i64> {
        borrower.pod.spec.priority.map(i64::from)
    }

    fn grace(&self) -> Option<Duration> {
        self.grace
    }

    fn toleration(&self) -> Duration {
        self.toleration
    }
}

/// The node's plugin and the zones', both running.
#[derive(Clone, Debug)]
pub(crate) struct Planner {
    pub(crate) node: Plugin<Terms>,
    pub(crate) numa: Plugin<Terms>,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// Worst first.
    pub loads: Vec<Load>,
    /// Hard breaches that would remain if every candidate went. No one is evicted for them.
    pub stuck: BTreeSet<Scope>,
    /// In the order of eviction.
    pub victims: Vec<Victim>,
    pub metrics: Vec<Metric>,
}

#[derive(Clone, Debug)]
pub(crate) struct Victim {
    pub borrower: Borrower,
    /// The breach that it goes for.
    pub load: Load,
}

impl Plan {
    pub(crate) fn hard_breaches(&self) -> usize {
        self.loads.iter().filter(|load| load.met() == Met::Hard).count()
    }
}

impl Victim {
    pub(crate) fn frees(&self) -> u64 {
        self.borrower.charge(&self.load.scope) as u64
    }
}

impl Planner {
    pub(crate) fn new(terms: Terms) -> Self {
        let (mut node, mut numa) = (Plugin::node(terms.clone()), Plugin::numa(terms));
        node.start();
        numa.start();
        Self { node, numa }
    }

    /// Victims are sought only for the breaches that `is_due` accepts.
    pub(crate) fn plan(
        &self,
        supply: &Supply,
        borrowers: &[Borrower],
        is_due: impl Fn(&Scope) -> bool,
    ) -> Result<Plan, pressure::Error> {
        let mut plan = Plan::default();
        for plugin in [&self.node, &self.numa] {
            let verdict = plugin.threshold_met(supply, borrowers)?;
            plan.loads.extend(verdict.loads);
            plan.metrics.extend(verdict.metrics);
        }
        plan.loads.sort_by(Load::worst_first);

        let breaches: Vec<&Load> =
            plan.loads.iter().filter(|load| load.met() == Met::Hard && is_due(&load.scope)).collect();
        let needs = breaches.iter().map(|load| self.need(load, borrowers)).collect::<Result<Vec<_>, _>>()?;
        let hopeless = breaches.iter().zip(&needs).filter(|(_, need)| !need.can_be_met());
        plan.stuck = hopeless.map(|(load, _)| load.scope.clone()).collect();
        let victim =
            |(borrower, need): (&Borrower, usize)| Victim { borrower: borrower.clone(), load: breaches[need].clone() };
        plan.victims = pressure::fewest(&needs).into_iter().map(victim).collect();
        Ok(plan)
    }

    fn need<'b>(&self, load: &Load, borrowers: &'b [Borrower]) -> Result<Need<&'b Borrower>, pressure::Error> {
        let plugin = if load.scope.zone.is_some() { &self.numa } else { &self.node };
        let ranking = plugin.ranking(borrowers, &load.scope)?;
        Ok(Need { used: load.used, line: load.hard.unwrap_or(f64::INFINITY), ranking })
    }
}
