//! What is wrong now. Each trouble is logged once, counted each time, and becomes an Event if it lasts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::{info, warn};

use crate::base::text::printable;
use crate::decide::ledger::Discrepancy;

/// A fault changes its wording as it goes (reset, refused, starting). After the first, only one that stays is logged.
const LASTING_WORDING: Duration = Duration::from_secs(1);
/// Bounds a fault whose wording is never the same twice.
const MOST_MESSAGES: usize = 16;
/// The API server drops an Event after an hour, and the trouble may outlast that.
const EVENT_RENEWAL: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Area {
    /// Reading the node.
    Scan,
    ApiServer,
    Publish,
    /// We go on without one.
    Checkpoint,
    StatusFile,
    Eviction,
    Advertise,
}

impl Area {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Scan => "scan",
            Self::ApiServer => "api_server",
            Self::Publish => "publish",
            Self::Checkpoint => "checkpoint",
            Self::StatusFile => "status_file",
            Self::Eviction => "eviction",
            Self::Advertise => "advertise",
        }
    }

    pub(super) fn event_reason(self) -> &'static str {
        match self {
            Self::Scan => "NodeScanFailing",
            Self::ApiServer => "NodeWatchFailing",
            Self::Publish => "TopologyPublishFailing",
            Self::Checkpoint => "KubeletCheckpointDamaged",
            Self::StatusFile => "StatusFileFailing",
            Self::Eviction => "EvictionHeld",
            Self::Advertise => "AdvertisingFailing",
        }
    }

    /// Whether the published object may be stale while this lasts.
    fn makes_stale(self) -> bool {
        matches!(self, Self::Scan | Self::ApiServer | Self::Publish)
    }
}

#[derive(Debug)]
struct Episode {
    since: Instant,
    latest: String,
    latest_since: Instant,
    said: BTreeSet<String>,
    announced_at: Option<Instant>,
}

impl Episode {
    fn new(now: Instant) -> Self {
        Self { since: now, latest: String::new(), latest_since: now, said: BTreeSet::new(), announced_at: None }
    }

    /// Takes the present wording, and returns whether now is the time to say it.
    fn hear(&mut self, message: &str, now: Instant) -> bool {
        if self.latest != message {
            (self.latest, self.latest_since) = (message.to_owned(), now);
        }
        let is_worth_saying = self.said.is_empty() || now >= self.latest_since + LASTING_WORDING;
        is_worth_saying && self.said.len() < MOST_MESSAGES && self.said.insert(message.to_owned())
    }
}

#[derive(Debug, Default)]
struct Book {
    episodes: BTreeMap<Area, Episode>,
    losses: BTreeSet<&'static str>,
    findings: BTreeSet<Discrepancy>,
}

#[derive(Debug, Default)]
pub(crate) struct Troubles {
    book: Mutex<Book>,
    began: Notify,
}

impl Troubles {
    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records an area's present trouble, or with `None` that it has none.
    pub(crate) fn set(&self, area: Area, trouble: Option<impl Display>) {
        let episodes = &mut self.book().episodes;
        let Some(trouble) = trouble else {
            if let Some(ended) = episodes.remove(&area) {
                info!(area = area.name(), after = ?ended.since.elapsed(), "recovered");
            }
            return;
        };
        let message = printable(&trouble.to_string()).into_owned();
        let is_news = !episodes.values().any(|episode| episode.said.contains(&message));
        let now = Instant::now();
        self.began.notify_one();
        if episodes.entry(area).or_insert_with(|| Episode::new(now)).hear(&message, now) && is_news {
            warn!(area = area.name(), "{message}");
        }
    }

    /// Says once that we carry on without something, or with `None` notes that we have it again.
    pub(crate) fn lose(&self, what: &'static str, consequence: Option<impl Display>) {
        let losses = &mut self.book().losses;
        match consequence {
            Some(consequence) if losses.insert(what) => warn!(lost = what, "{}", printable(&consequence.to_string())),
            None if losses.remove(what) => info!(regained = what, "recovered"),
            _ => {}
        }
    }

    pub(super) fn note_findings(&self, findings: BTreeSet<Discrepancy>) {
        let said = &mut self.book().findings;
        findings.difference(said).for_each(|finding| warn!("{}", printable(&finding.with_fix())));
        *said = findings;
    }

    /// Waits until there is a trouble. It is for one waiter.
    pub(super) async fn any(&self) {
        while self.book().episodes.is_empty() {
            self.began.notified().await;
        }
    }

    pub(crate) fn has_lasted(&self, area: Area, least: Duration) -> bool {
        self.book().episodes.get(&area).is_some_and(|episode| episode.since.elapsed() >= least)
    }

    /// Why the object may be stale, if it may.
    pub(super) fn staleness(&self) -> Option<(Area, String)> {
        self.book()
            .episodes
            .iter()
            .find(|(area, _)| area.makes_stale())
            .map(|(area, episode)| (*area, episode.latest.clone()))
    }

    /// The troubles that have lasted this long and have no recent Event.
    pub(super) fn unannounced(&self, least: Duration) -> Vec<(Area, String)> {
        let is_due = |episode: &Episode| {
            episode.since.elapsed() >= least && episode.announced_at.is_none_or(|at| at.elapsed() >= EVENT_RENEWAL)
        };
        let book = self.book();
        let due = book.episodes.iter().filter(|(_, episode)| is_due(episode));
        due.map(|(area, episode)| (*area, episode.latest.clone())).collect()
    }

    pub(super) fn note_announced(&self, area: Area) {
        if let Some(episode) = self.book().episodes.get_mut(&area) {
            episode.announced_at = Some(Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_trouble_that_lasts_is_announced_and_again_before_its_event_expires() {
        let (troubles, minute) = (Troubles::default(), Duration::from_secs(60));
        troubles.set(Area::Scan, Some("refused"));
        assert_eq!(troubles.unannounced(minute), []);
        tokio::time::advance(minute).await;
        troubles.set(Area::Scan, Some("silent"));
        assert_eq!(troubles.unannounced(minute), [(Area::Scan, "silent".into())]);
        troubles.note_announced(Area::Scan);
        assert_eq!(troubles.unannounced(minute), []);
        tokio::time::advance(EVENT_RENEWAL).await;
        assert_eq!(troubles.unannounced(minute).len(), 1);
    }

    #[test]
    fn the_first_wording_is_said_and_then_only_those_that_stay() {
        let start = Instant::now();
        let mut episode = Episode::new(start);
        let heard = [(0, "reset"), (1, "refused"), (2, "absent"), (3, "cut off"), (4, "cut off"), (5, "cut off")];
        let said =
            heard.into_iter().filter(|(second, message)| episode.hear(message, start + LASTING_WORDING * *second));
        assert_eq!(Vec::from_iter(said), [(0, "reset"), (4, "cut off")]);
    }

    #[test]
    fn a_full_disk_does_not_make_the_object_stale() {
        let troubles = Troubles::default();
        troubles.set(Area::StatusFile, Some("no space"));
        assert_eq!(troubles.staleness(), None);
    }
}
