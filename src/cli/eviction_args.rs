//! Eviction's flags, which `agent`, `evict` and `unadvertise` share in part.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::args::ClusterArgs;
use crate::base::units::{is_extended, parse_duration};
use crate::decide::eviction::{Charge, Lent, Mode, Names, Policy, RateLimit, Settings};
use crate::decide::pressure::Rates;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Eviction policy")]
pub(super) struct PolicyArgs {
    /// Evict above this multiple of the supply [default: cpu=1.5,memory=1.2]
    #[arg(long = "eviction-hard", value_name = "cpu|memory=RATE", value_delimiter = ',', value_parser = rate)]
    hard: Vec<(Lent, f64)>,

    /// Warn above this multiple of the supply [default: cpu=1,memory=1]
    #[arg(long = "eviction-soft", value_name = "cpu|memory=RATE", value_delimiter = ',', value_parser = rate)]
    soft: Vec<(Lent, f64)>,

    /// The part of what is not pinned that may be lent
    #[arg(long = "reclaimed-share", value_name = "FRACTION", default_value = "0.8", value_parser = fraction)]
    share: f64,

    /// Also evict pods that no controller would replace
    #[arg(long = "evict-bare-pods")]
    takes_bare_pods: bool,

    /// What a reclaimed pod is charged
    #[arg(long = "eviction-charge", value_name = "WHAT", default_value = "measured", hide_short_help = true)]
    charge: Charge,

    /// Leave these unjudged wherever their supply is zero
    #[arg(long = "eviction-skip-zero", value_name = "RESOURCE", value_delimiter = ',', hide_short_help = true)]
    skip_zero: Vec<Lent>,

    #[command(flatten)]
    names: NameArgs,
}

#[derive(Clone, Debug, clap::Args)]
pub(super) struct NameArgs {
    /// The extended resource for reclaimed millicores
    #[arg(long = "reclaimed-cpu-resource", value_name = "NAME", value_parser = extended_resource, hide_short_help = true)]
    #[arg(default_value = "resource.katalyst.kubewharf.io/reclaimed_millicpu")]
    cpu_resource: String,

    /// The extended resource for reclaimed bytes
    #[arg(long = "reclaimed-memory-resource", value_name = "NAME", value_parser = extended_resource, hide_short_help = true)]
    #[arg(default_value = "resource.katalyst.kubewharf.io/reclaimed_memory")]
    memory_resource: String,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Eviction")]
pub(super) struct EvictionArgs {
    /// What to do when reclaimed pods take more than a zone or the node can lend
    #[arg(long = "eviction", value_name = "MODE", default_value = "off")]
    eviction_mode: Mode,

    /// Advertise the reclaimed resources on the Node, so that pods which ask for them are scheduled
    #[arg(long = "advertise-reclaimed")]
    advertises: bool,

    /// Leave the evicting to Katalyst, and serve it the policy from sockets in this folder
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    katalyst_plugin_dir: Option<PathBuf>,

    /// How often to measure and judge
    #[arg(long = "eviction-interval", value_name = "DURATION", default_value = "5s", value_parser = round_time, hide_short_help = true)]
    round: Duration,

    /// How long a breach must last
    #[arg(long = "eviction-toleration", value_name = "DURATION", default_value = "1m", value_parser = parse_duration, hide_short_help = true)]
    toleration: Duration,

    /// How long to wait after an evicted pod has gone
    #[arg(long = "eviction-pause", value_name = "DURATION", default_value = "30s", value_parser = parse_duration, hide_short_help = true)]
    pause: Duration,

    /// How long to leave a pod alone after a disruption budget or the API server has refused its eviction
    #[arg(long = "eviction-retry", value_name = "DURATION", default_value = "1m", value_parser = a_second_or_more, hide_short_help = true)]
    retry: Duration,

    /// How long after its start the agent evicts nothing
    #[arg(long = "eviction-warm-up", value_name = "DURATION", default_value = "2m", value_parser = parse_duration, hide_short_help = true)]
    warm_up: Duration,

    /// The most evictions from this node in a span of time
    #[arg(long = "eviction-limit", value_name = "COUNT/DURATION", default_value = "5/10m", value_parser = rate_limit, hide_short_help = true)]
    rate_limit: RateLimit,

    /// The longest that a victim may take to stop, if its own grace period is longer
    // Kubernetes takes a grace period of zero for a forced delete.
    #[arg(long = "eviction-max-grace", value_name = "DURATION", default_value = "1m", value_parser = a_second_or_more, hide_short_help = true)]
    max_grace: Duration,

    /// The least time between two writes for a change of supply
    #[arg(long = "reclaimed-update-interval", value_name = "DURATION", default_value = "30s", value_parser = parse_duration, hide_short_help = true)]
    update_interval: Duration,

    #[command(flatten)]
    policy: PolicyArgs,
}

impl NameArgs {
    pub(super) fn names(self) -> Names {
        Names([self.cpu_resource, self.memory_resource])
    }
}

impl PolicyArgs {
    /// Checks what no single flag's parser can see.
    pub(super) fn policy(self, cluster: &ClusterArgs) -> anyhow::Result<Policy> {
        let Self { hard, soft, share, takes_bare_pods, charge, skip_zero, names } = self;
        ensure!(
            names.cpu_resource != names.memory_resource,
            "--reclaimed-cpu-resource and --reclaimed-memory-resource are the same; give each its own name"
        );
        let given = |rates: &[(Lent, f64)], lent| rates.iter().rfind(|rate| rate.0 == lent).map(|rate| rate.1);
        let (cpu, memory) = (given(&hard, Lent::Cpu).unwrap_or(1.5), given(&hard, Lent::Memory).unwrap_or(1.2));
        ensure!(
            share * memory < 1.0,
            "--reclaimed-share {share} times --eviction-hard memory={memory} is not below 1, so a zone would be full \
             before anyone is evicted; lower one of them"
        );
        let rates = [(Lent::Cpu, cpu), (Lent::Memory, memory)]
            .map(|(lent, hard)| Rates { soft: given(&soft, lent).or(Some(1.0)), hard: Some(hard) });
        let namespace = cluster.namespace.clone().filter(|namespace| !namespace.is_empty());
        Ok(Policy { names: names.names(), rates, share, namespace, takes_bare_pods, charge, skip_zero })
    }
}

impl EvictionArgs {
    /// `None` if nothing has to be measured at all.
    pub(super) fn settings(self, cluster: &ClusterArgs) -> anyhow::Result<Option<Settings>> {
        ensure!(
            self.katalyst_plugin_dir.is_none() || self.eviction_mode != Mode::Off,
            "--katalyst-plugin-dir needs --eviction=dry-run or --eviction=enforce"
        );
        let settings = Settings {
            policy: self.policy.policy(cluster)?,
            mode: self.eviction_mode,
            advertises: self.advertises,
            katalyst_plugin_dir: self.katalyst_plugin_dir,
            round: self.round,
            toleration: self.toleration,
            pause: self.pause,
            retry: self.retry,
            warm_up: self.warm_up,
            rate_limit: self.rate_limit,
            max_grace: self.max_grace,
            update_interval: self.update_interval,
        };
        Ok((settings.mode != Mode::Off || settings.advertises).then_some(settings))
    }
}

impl ValueEnum for Lent {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::BOTH
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}

impl ValueEnum for Mode {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Off, Self::DryRun, Self::Enforce]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Off => PossibleValue::new("off").help("Nothing"),
            Self::DryRun => PossibleValue::new("dry-run").help("Publish the supply, and say who would be evicted"),
            Self::Enforce => PossibleValue::new("enforce").help("Evict"),
        })
    }
}

impl ValueEnum for Charge {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Measured, Self::Requests]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Measured => ("measured", "Its request, or its real use where that is more or tells the zone"),
            Self::Requests => ("requests", "Its request alone, as in Katalyst"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

fn rate(text: &str) -> Result<(Lent, f64), &'static str> {
    let parsed = text.split_once('=').and_then(|(name, rate)| {
        let rate = rate.trim().parse().ok().filter(|rate| *rate > 0.0 && *rate <= 1000.0)?;
        Some((Lent::from_str(name.trim(), false).ok()?, rate))
    });
    parsed.ok_or("expected cpu=RATE or memory=RATE, with a rate above 0 and up to 1000")
}

fn rate_limit(text: &str) -> Result<RateLimit, String> {
    let invalid = "expected COUNT/DURATION like 5/10m, with a count from 1 to 100";
    let (count, window) = text.split_once('/').ok_or(invalid)?;
    let count = count.parse().ok().filter(|count| (1..=100).contains(count)).ok_or(invalid)?;
    Ok(RateLimit { count, window: a_second_or_more(window)? })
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
pub(crate) mod tests {
    use std::sync::LazyLock;

    use clap::Parser;

    use super::*;

    fn try_settings(flags: &str) -> anyhow::Result<Option<Settings>> {
        #[derive(Parser)]
        #[command(no_binary_name = true)]
        struct Flags {
            #[command(flatten)]
            eviction: EvictionArgs,
            #[command(flatten)]
            cluster: ClusterArgs,
        }
        let Flags { eviction, cluster } = Flags::try_parse_from(flags.split_whitespace())?;
        eviction.settings(&cluster)
    }

    pub(crate) fn settings(flags: &str) -> Settings {
        static USUAL: LazyLock<Settings> = LazyLock::new(|| settings("--eviction-charge=measured"));
        match flags {
            "" => USUAL.clone(),
            _ => try_settings(&format!("--eviction=enforce {flags}")).unwrap().unwrap(),
        }
    }

    #[test]
    fn eviction_is_off_until_asked_for() {
        assert!(try_settings("").unwrap().is_none());
    }

    #[test]
    fn a_rate_for_one_resource_leaves_the_others_default() {
        let policy = settings("--eviction-hard cpu=3").policy;
        assert_eq!(policy.rates.map(|rates| rates.soft.zip(rates.hard)), [Some((1.0, 3.0)), Some((1.0, 1.2))]);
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
