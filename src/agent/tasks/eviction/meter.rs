//! Measures the node on a thread of its own, and keeps what it takes to turn CPU counters into a steady rate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::agent::reading::Reading;
use crate::decide::eviction::{Lending, Settings};
use crate::model::cgroups::{Cgroups, Cpu};
use crate::sources::host::cgroup::{Depth, Roots};

/// The mean age of the readings in a rate of CPU use, as in a plain average over twice this time.
const CPU_MEMORY: Duration = Duration::from_secs(60);

pub(super) struct Meter {
    roots: Roots,
    settings: Arc<Settings>,
    /// With the averages as its rates.
    last: Option<(Cgroups, Instant)>,
}

impl Meter {
    pub(super) fn new(roots: &Roots, settings: &Arc<Settings>) -> Self {
        Self { roots: roots.clone(), settings: settings.clone(), last: None }
    }

    pub(super) async fn measure(&mut self, reading: Arc<Reading>) -> anyhow::Result<Lending> {
        let (earlier, since) = match self.last.take() {
            Some(last) => last,
            None => self.first_counters().await?,
        };
        let (roots, settings) = (self.roots.clone(), self.settings.clone());
        let measure = move || {
            let now = Instant::now();
            let mut cgroups = roots.read(Depth::Pods)?.with_rates_since(&earlier, now - since);
            average_rates(&mut cgroups, &earlier, now - since);
            anyhow::Ok((Lending::of(&reading.snapshot, Some(&cgroups), &settings.policy)?, cgroups, now))
        };
        let (lending, cgroups, now) = tokio::task::spawn_blocking(measure).await??;
        self.last = Some((cgroups, now));
        Ok(lending)
    }

    async fn first_counters(&self) -> anyhow::Result<(Cgroups, Instant)> {
        let at = Instant::now();
        let cgroups = self.roots.in_background(|roots| roots.read(Depth::Pods)).await?;
        tokio::time::sleep(self.settings.round.min(Duration::from_secs(1))).await;
        Ok((cgroups, at))
    }
}

/// Each cgroup has its own average, so that a pod's past use goes with it. A newcomer starts from zero.
fn average_rates(now: &mut Cgroups, before: &Cgroups, span: Duration) -> Option<()> {
    let (all_now, all_before) = now.all_pods.as_mut().zip(before.all_pods.as_ref())?;
    // Without these, the rates are the first.
    before.root.cpu.nanocores.and(all_before.counters.cpu.nanocores)?;
    let average = |now: &mut Cpu, before: Cpu| {
        let old = before.nanocores.unwrap_or_default() as f64;
        now.nanocores = now.nanocores.map(|rate| blend(old, rate as f64, span).round() as u64);
    };
    average(&mut now.root.cpu, before.root.cpu);
    average(&mut all_now.counters.cpu, all_before.counters.cpu);
    for (uid, pod) in &mut all_now.pods {
        average(&mut pod.counters.cpu, all_before.pods.get(uid).map(|pod| pod.counters.cpu).unwrap_or_default());
    }
    Some(())
}

/// An exponential average that does not depend on how often it is fed.
fn blend(average: f64, reading: f64, span: Duration) -> f64 {
    reading + (average - reading) * (-span.div_duration_f64(CPU_MEMORY)).exp()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parsed;

    #[test]
    fn a_pods_past_use_goes_with_it_and_does_not_pass_for_the_systems() {
        let busy = |pod: &str, nanocores: u64| -> Cgroups {
            let counters = json!({"cpu": {"nanocores": nanocores}});
            parsed(json!({"root": counters, "allPods": {"counters": counters, "pods": {pod: {"counters": counters}}}}))
        };
        let mut now = busy("new", 1000);
        average_rates(&mut now, &busy("gone", 8000), Duration::from_secs(5));
        let all_pods = now.all_pods.unwrap();
        assert_eq!((all_pods.counters.cpu, all_pods.pods["new"].counters.cpu.nanocores), (now.root.cpu, Some(80)));
    }

    #[test]
    fn a_burst_barely_moves_the_average_and_lasting_use_does_at_any_pace() {
        let after = |rounds, seconds| (0..rounds).fold(0.0, |old, _| blend(old, 1000.0, Duration::from_secs(seconds)));
        assert_eq!([after(1, 5), after(24, 5), after(2, 60)].map(f64::round), [80.0, 865.0, 865.0]);
    }
}
