//! Eviction's flags. `evict` and the agent share the policy's, so both make the same plan.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::ensure;
use clap::ValueEnum;

use super::Lent;
use crate::base::units::{is_extended, parse_duration};
use crate::decide::pressure::Rates;

/// Who borrows, how much is lent, and where the lines are.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Eviction policy")]
pub(crate) struct Policy {
    /// Evict above this multiple of the supply [default: cpu=1.5,memory=1.2]
    #[arg(long = "eviction-hard", value_name = "cpu|memory=RATE", value_delimiter = ',')]
    hard: Vec<Rate>,

    /// Warn above this multiple of the supply [default: cpu=1,memory=1]
    #[arg(long = "eviction-soft", value_name = "cpu|memory=RATE", value_delimiter = ',')]
    soft: Vec<Rate>,

    /// The part of what is not pinned that may be lent
    #[arg(long = "reclaimed-share", value_name = "FRACTION", default_value = "0.8", value_parser = fraction)]
    pub share: f64,

    /// Also evict pods that no controller would replace
    #[arg(long = "evict-bare-pods")]
    pub takes_bare_pods: bool,

    /// What a reclaimed pod is charged
    #[arg(long = "eviction-charge", value_name = "WHAT", value_enum, default_value_t, hide_short_help = true)]
    pub charge: Charge,

    /// Leave these unjudged wherever their supply is zero
    #[arg(long = "eviction-skip-zero", value_name = "RESOURCE", value_delimiter = ',', hide_short_help = true)]
    pub skip_zero: Vec<Lent>,

    #[command(flatten)]
    pub(crate) names: Names,
}

/// The extended resources that reclaimed pods request.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "reclaimed-names")]
pub(crate) struct Names {
    /// The extended resource for reclaimed millicores
    #[arg(long = "reclaimed-cpu-resource", value_name = "NAME", value_parser = extended_resource, hide_short_help = true)]
    #[arg(default_value = "resource.katalyst.kubewharf.io/reclaimed_millicpu")]
    cpu_resource: String,

    /// The extended resource for reclaimed bytes
    #[arg(long = "reclaimed-memory-resource", value_name = "NAME", value_parser = extended_resource, hide_short_help = true)]
    #[arg(default_value = "resource.katalyst.kubewharf.io/reclaimed_memory")]
    memory_resource: String,
}

/// What the agent does about pressure, and how soon.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Eviction")]
#[group(id = "eviction-settings")]
pub(crate) struct Settings {
    /// What to do when reclaimed pods take more than a zone or the node can lend
    #[arg(long = "eviction", value_name = "MODE", value_enum, default_value_t)]
    pub eviction_mode: Mode,

    /// Advertise the reclaimed resources on the Node, so that pods which ask for them are scheduled
    #[arg(long = "advertise-reclaimed")]
    pub advertises: bool,

    /// Leave the evicting to Katalyst, and serve it the policy from sockets in this folder
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    pub katalyst_plugin_dir: Option<PathBuf>,

    /// How often to measure and judge
    #[arg(long = "eviction-interval", value_name = "DURATION", default_value = "5s", value_parser = round_time, hide_short_help = true)]
    pub round: Duration,

    /// How long a breach must last
    #[arg(long = "eviction-toleration", value_name = "DURATION", default_value = "1m", value_parser = parse_duration, hide_short_help = true)]
    pub toleration: Duration,

    /// How long to wait after an evicted pod has gone
    #[arg(long = "eviction-pause", value_name = "DURATION", default_value = "30s", value_parser = parse_duration, hide_short_help = true)]
    pub pause: Duration,

    /// How long to leave a pod alone after a disruption budget or the API server has refused its eviction
    #[arg(long = "eviction-retry", value_name = "DURATION", default_value = "1m", value_parser = a_second_or_more, hide_short_help = true)]
    pub retry: Duration,

    /// How long after its start the agent evicts nothing
    #[arg(long = "eviction-warm-up", value_name = "DURATION", default_value = "2m", value_parser = parse_duration, hide_short_help = true)]
    pub warm_up: Duration,

    /// The most evictions from this node in a span of time
    #[arg(long = "eviction-limit", value_name = "COUNT/DURATION", default_value = "5/10m", hide_short_help = true)]
    pub rate_limit: RateLimit,

    /// The longest that a victim may take to stop, if its own grace period is longer
    // Kubernetes takes a grace period of zero for a forced delete.
    #[arg(long = "eviction-max-grace", value_name = "DURATION", default_value = "1m", value_parser = a_second_or_more, hide_short_help = true)]
    pub max_grace: Duration,

    /// The least time between two writes for a change of supply
    #[arg(long = "reclaimed-update-interval", value_name = "DURATION", default_value = "30s", value_parser = parse_duration, hide_short_help = true)]
    pub update_interval: Duration,

    #[command(flatten)]
    pub policy: Policy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Mode {
    /// Nothing
    #[default]
    Off,
    /// Publish the supply, and say who would be evicted
    DryRun,
    /// Evict
    Enforce,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Charge {
    /// Its request, or its real use where that is more or tells the zone
    #[default]
    Measured,
    /// Its request alone, as in Katalyst
    Requests,
}

#[derive(Clone, Copy, Debug)]
struct Rate(Lent, f64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RateLimit {
    pub count: usize,
    pub window: Duration,
}

impl Names {
    pub(crate) fn of(&self, lent: Lent) -> &str {
        match lent {
            Lent::Cpu => &self.cpu_resource,
            Lent::Memory => &self.memory_resource,
        }
    }
}

impl Policy {
    pub(crate) fn resource(&self, lent: Lent) -> &str {
        self.names.of(lent)
    }

    /// Which of the two a resource's name stands for.
    pub(crate) fn lent(&self, resource: &str) -> Lent {
        if resource == self.resource(Lent::Cpu) { Lent::Cpu } else { Lent::Memory }
    }

    pub(crate) fn rates(&self, lent: Lent) -> Rates {
        let (soft, hard) = self.soft_and_hard(lent);
        Rates { soft: Some(soft), hard: Some(hard) }
    }

    /// What no single flag's parser can see.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.resource(Lent::Cpu) != self.resource(Lent::Memory),
            "--reclaimed-cpu-resource and --reclaimed-memory-resource are the same; give each its own name"
        );
        let (share, (_, hard)) = (self.share, self.soft_and_hard(Lent::Memory));
        ensure!(
            share * hard < 1.0,
            "--reclaimed-share {share} times --eviction-hard memory={hard} is not below 1, so a zone would be full \
             before anyone is evicted; lower one of them"
        );
        Ok(())
    }

    fn soft_and_hard(&self, lent: Lent) -> (f64, f64) {
        let given = |rates: &[Rate]| rates.iter().rfind(|rate| rate.0 == lent).map(|rate| rate.1);
        let usual_hard = match lent {
            Lent::Cpu => 1.5,
            Lent::Memory => 1.2,
        };
        (given(&self.soft).unwrap_or(1.0), given(&self.hard).unwrap_or(usual_hard))
    }
}

impl Settings {
    /// Whether anything has to be measured at all.
    pub(crate) fn is_on(&self) -> bool {
        self.eviction_mode != Mode::Off || self.advertises
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.katalyst_plugin_dir.is_none() || self.eviction_mode != Mode::Off,
            "--katalyst-plugin-dir needs --eviction=dry-run or --eviction=enforce"
        );
        self.policy.check()
    }
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once('=').and_then(|(name, rate)| {
            let rate = rate.trim().parse().ok().filter(|rate| *rate > 0.0 && *rate <= 1000.0)?;
            Some(Self(Lent::from_str(name.trim(), false).ok()?, rate))
        });
        parsed.ok_or("expected cpu=RATE or memory=RATE, with a rate above 0 and up to 1000")
    }
}

impl FromStr for RateLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = "expected COUNT/DURATION like 5/10m, with a count from 1 to 100";
        let (count, window) = text.split_once('/').ok_or(invalid)?;
        let count = count.parse().ok().filter(|count| (1..=100).contains(count)).ok_or(invalid)?;
        Ok(Self { count, window: at_least(window, "1s")? })
    }
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| *share > 0.0 && *share <= 1.0).ok_or("expected a number above 0 and up to 1")
}

fn extended_resource(name: &str) -> Result<String, &'static str> {
    let is_word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_valid =
        is_extended(name) && name.split_once('/').is_some_and(|(domain, rest)| is_word(domain) && is_word(rest));
    is_valid.then(|| name.to_owned()).ok_or("expected an extended resource's name, like example.com/spare-memory")
}

fn round_time(text: &str) -> Result<Duration, String> {
    at_least(text, "100ms")
}

fn a_second_or_more(text: &str) -> Result<Duration, String> {
    at_least(text, "1s")
}

fn at_least(text: &str, least: &str) -> Result<Duration, String> {
    let time = parse_duration(text)?;
    if time >= parse_duration(least)? { Ok(time) } else { Err(format!("expected {least} or more")) }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{settings, try_settings};
    use super::*;

    #[test]
    fn eviction_is_off_until_asked_for() {
        assert!(!settings("").is_on());
    }

    #[test]
    fn a_rate_for_one_resource_leaves_the_others_default() {
        let policy = settings("--eviction-hard cpu=3").policy;
        assert_eq!(Lent::BOTH.map(|lent| policy.soft_and_hard(lent)), [(1.0, 3.0), (1.0, 1.2)]);
    }

    #[test]
    fn unsafe_or_senseless_settings_are_refused_by_name() {
        for flags in [
            "--eviction-hard memory=1.25",
            "--eviction-hard cpu=NaN",
            "--eviction-hard cpu=0",
            "--eviction-soft gpu=1",
            "--reclaimed-share 0.9",
            "--reclaimed-share 0",
            "--eviction-limit 0/10m",
            "--eviction-limit 5/0",
            "--eviction-interval 0",
            "--eviction-max-grace 0",
            "--reclaimed-cpu-resource cpu",
            "--reclaimed-cpu-resource a.io/x --reclaimed-memory-resource a.io/x",
            "--katalyst-plugin-dir plugins",
        ] {
            let error = try_settings(flags).unwrap_err().to_string();
            assert!(error.contains(flags.split(' ').next().unwrap()), "{flags}: {error}");
        }
    }
}
