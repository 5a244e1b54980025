//! Asks many nodes about a pod, and remembers the answers: to spare the next replica the work, and to see a "no" turn.
//!
//! No change of an object wakes a pod in the scheduler. A deletion does, but often before the object shows the room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::{Demand, Fleet, Outlook, Slot, Uid};
use crate::model::cluster::Pod;
use crate::model::kubelet::PodName;

/// At 5,000 nodes these take 40 MiB. A pod whose row is dropped is left to the scheduler's own retries.
const MOST_ROWS: usize = 1024;
/// How long the scheduler's watch may be ahead of ours.
const WATCH_LAG: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Sieve {
    /// By demand.
    rows: HashMap<u64, Row>,
    /// Orders questions and turns.
    ticks: u64,
    /// Where the last sample ended.
    sampled: usize,
}

/// A pod that was turned away from some node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sleeper {
    pub name: PodName,
    pub uid: Uid,
}

struct Row {
    demand: Arc<Demand>,
    /// By slot: the node's revision and its answer, if it was ever asked.
    answers: Vec<Option<(u32, Outlook)>>,
    asked: u64,
    sleepers: HashMap<Uid, Sleep>,
    /// The nodes that have turned from barred to not, and when.
    turned: BTreeMap<Slot, u64>,
}

struct Sleep {
    name: PodName,
    asked: u64,
    since: Duration,
}

impl Sieve {
    /// One outlook for each node. If any is barred, the pod will be woken when one turns.
    pub(crate) fn filter(
        &mut self,
        fleet: &mut Fleet,
        pod: &Pod,
        demand: &Arc<Demand>,
        nodes: &[&str],
    ) -> Vec<Outlook> {
        let mut outlooks = self.outlooks(fleet, demand, nodes);
        let (uid, sleep) = (pod.metadata.uid.as_str(), Sleep { name: pod.name(), asked: self.ticks, since: fleet.now });
        let sleepers = &mut self.row(demand).sleepers;
        if outlooks.iter().any(|outlook| outlook.obstacle().is_some()) {
            sleepers.insert(uid.into(), sleep);
        } else {
            sleepers.remove(uid);
        }
        if let Some(unbound) = fleet.unbound_mut(uid) {
            unbound.had_certain_node = outlooks.iter().any(|outlook| outlook.is_certain());
        }
        Outlook::prefer_certain(&mut outlooks);
        outlooks
    }

    /// Cuts the list once it has `enough` good nodes, starting where the last sample ended.
    ///
    /// A scheduler does this itself, to spare its scoring. But it does so before it asks us, and so must be told not to.
    pub(crate) fn sample(&mut self, fleet: &Fleet, demand: Option<&Arc<Demand>>, nodes: &mut Vec<&str>, enough: usize) {
        if nodes.len() <= enough {
            return;
        }
        let start = self.sampled % nodes.len();
        nodes.rotate_left(start);
        self.ticks += 1;
        let (tick, mut row) = (self.ticks, demand.map(|demand| self.row(demand)));
        let mut is_good =
            |name: &str| match row.as_mut().map_or(Outlook::Untouched, |row| row.answer_by_name(fleet, name, tick)) {
                Outlook::Admitted(fit) => fit.is_aligned,
                other => matches!(other, Outlook::Untouched | Outlook::Unwatched),
            };
        let first_spare = (0..nodes.len()).filter(|place| is_good(nodes[*place])).nth(enough);
        nodes.truncate(first_spare.unwrap_or(nodes.len()));
        self.sampled = start + nodes.len();
    }

    pub(crate) fn outlooks(&mut self, fleet: &Fleet, demand: &Arc<Demand>, nodes: &[&str]) -> Vec<Outlook> {
        self.ticks += 1;
        let (tick, row) = (self.ticks, self.row(demand));
        row.asked = tick;
        nodes.iter().map(|name| row.answer_by_name(fleet, name, tick)).collect()
    }

    /// The most important pod for which a node has turned since it asked. Ask again once it is woken: it may take the room.
    pub(crate) fn next_to_wake(&mut self, fleet: &mut Fleet) -> Option<Sleeper> {
        self.ticks += 1;
        let changed = std::mem::take(&mut fleet.changed);
        let mut due = Vec::new();
        for (id, row) in self.rows.iter_mut().filter(|(_, row)| !row.sleepers.is_empty()) {
            for &slot in &changed {
                if row.answers.get(slot).is_some_and(Option::is_some) {
                    row.answer(fleet, slot, self.ticks);
                }
            }
            due.extend(row.first_due(fleet).map(|(asked, uid)| (Reverse(row.demand.priority()), asked, uid, *id)));
        }
        let (_, _, uid, id) = due.into_iter().min()?;
        Some(Sleeper { name: self.rows.get_mut(&id)?.sleepers.remove(&uid)?.name, uid })
    }

    /// Forgets the pods that have been bound or deleted.
    pub(crate) fn tidy(&mut self, fleet: &Fleet) {
        for row in self.rows.values_mut() {
            row.sleepers.retain(|uid, sleep| {
                fleet.unbound(uid).is_some() || (!fleet.pods.contains_key(uid) && fleet.now < sleep.since + WATCH_LAG)
            });
        }
    }

    pub(crate) fn sleepers(&self, fleet: &Fleet) -> usize {
        self.rows.values().flat_map(|row| row.sleepers.keys()).filter(|uid| fleet.unbound(uid).is_some()).count()
    }

    fn row(&mut self, demand: &Arc<Demand>) -> &mut Row {
        if self.rows.len() >= MOST_ROWS && !self.rows.contains_key(&demand.id) {
            let least_needed = self.rows.iter().min_by_key(|(_, row)| (!row.sleepers.is_empty(), row.asked));
            least_needed.map(|(id, _)| *id).map(|id| self.rows.remove(&id));
        }
        self.rows.entry(demand.id).or_insert_with(|| Row {
            demand: demand.clone(),
            answers: Vec::new(),
            asked: 0,
            sleepers: HashMap::new(),
            turned: BTreeMap::new(),
        })
    }
}

impl Row {
    fn answer_by_name(&mut self, fleet: &Fleet, node: &str, tick: u64) -> Outlook {
        fleet.slots.get(node).map_or(Outlook::Unwatched, |slot| self.answer(fleet, *slot, tick))
    }

    fn answer(&mut self, fleet: &Fleet, slot: Slot, tick: u64) -> Outlook {
        if self.answers.len() <= slot {
            self.answers.reserve_exact(fleet.nodes.len() - self.answers.len());
            self.answers.resize(fleet.nodes.len(), None);
        }
        let (revision, earlier) = (fleet.nodes[slot].revision, self.answers[slot]);
        if let Some((_, outlook)) = earlier.filter(|(judged, _)| *judged == revision) {
            return outlook;
        }
        let outlook = fleet.outlook(slot, &self.demand);
        if outlook.obstacle().is_some() {
            self.turned.remove(&slot);
        } else if earlier.is_some_and(|(_, earlier)| earlier.obstacle().is_some()) && !self.sleepers.is_empty() {
            self.turned.insert(slot, tick);
        }
        self.answers[slot] = Some((revision, outlook));
        outlook
    }

    fn first_due(&mut self, fleet: &Fleet) -> Option<(u64, Uid)> {
        let last_turn = *self.turned.values().max()?;
        let mut overtaken = self.sleepers.iter().filter(|(_, sleep)| sleep.asked < last_turn).peekable();
        if overtaken.peek().is_none() {
            self.turned.clear();
        }
        let waiting = overtaken.filter(|(uid, _)| fleet.unbound(uid).is_some_and(|pod| pod.headed_to.is_none()));
        waiting.map(|(uid, sleep)| (sleep.asked, uid.clone())).min()
    }
}
