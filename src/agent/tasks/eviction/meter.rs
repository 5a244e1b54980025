//! Measures the node on a thread of its own, and keeps what it takes to turn CPU counters into a steady rate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::agent::Reading;
use crate::base::units::NodeId;
use crate::decide::eviction::{Lent, Settings, Survey};
use crate::model::cgroups::Cgroups;
use crate::sources::host::cgroup::{Depth, Roots};

/// The mean age of the readings in a zone's CPU use, as in a plain average over twice this time.
const CPU_MEMORY: Duration = Duration::from_secs(60);

pub(super) struct Meter {
    roots: Roots,
    settings: Arc<Settings>,
    last: Option<(Cgroups, Instant)>,
    /// Each zone's shared use in millicores.
    averages: BTreeMap<NodeId, f64>,
}

impl Meter {
    pub(super) fn new(roots: &Roots, settings: &Arc<Settings>) -> Self {
        Self { roots: roots.clone(), settings: settings.clone(), last: None, averages: BTreeMap::new() }
    }

    pub(super) async fn survey(&mut self, reading: Arc<Reading>) -> anyhow::Result<Survey> {
        let (earlier, since) = match self.last.take() {
            Some(last) => last,
            None => self.first_counters().await?,
        };
        let (roots, settings) = (self.roots.clone(), self.settings.clone());
        let measure = move || {
            let now = Instant::now();
            let cgroups = roots.read(Depth::Pods)?.with_rates_since(&earlier, now - since);
            anyhow::Ok((Survey::of(&reading.snapshot, Some(&cgroups), &settings.policy)?, cgroups, now))
        };
        let (mut survey, cgroups, now) = tokio::task::spawn_blocking(measure).await??;
        self.last = Some((cgroups, now));
        for ((zone, _), offer) in survey.offers.iter_mut().filter(|((_, lent), _)| *lent == Lent::Cpu) {
            let average = self.averages.entry(*zone).or_insert(offer.shared as f64);
            *average = blend(*average, offer.shared as f64, now - since);
            offer.shared = average.round() as u64;
        }
        Ok(survey)
    }

    async fn first_counters(&self) -> anyhow::Result<(Cgroups, Instant)> {
        let at = Instant::now();
        let cgroups = self.roots.in_background(|roots| roots.read(Depth::Pods)).await?;
        tokio::time::sleep(self.settings.round.min(Duration::from_secs(1))).await;
        Ok((cgroups, at))
    }
}

/// An exponential average that does not depend on how often it is fed.
fn blend(average: f64, reading: f64, span: Duration) -> f64 {
    reading + (average - reading) * (-span.div_duration_f64(CPU_MEMORY)).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_barely_moves_the_average_and_lasting_use_does_at_any_pace() {
        let after = |rounds, seconds| (0..rounds).fold(0.0, |old, _| blend(old, 1000.0, Duration::from_secs(seconds)));
        assert_eq!([after(1, 5), after(24, 5), after(2, 60)].map(f64::round), [80.0, 865.0, 865.0]);
    }
}
