//! Standing in for resource-topology-exporter (RTE) or nfd-topology-updater (NFD).
//!
//! Under a peer's command name, its flags, environment and files become flags of `numawatch agent`.
//! What only a peer's users need becomes [`PeerTasks`], which run beside the agent's loop.

mod exclude_file;
mod nfd;
mod options;
mod rte;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;

use options::{CommandLine, Options};

use crate::agent::tasks::peer::{Peer, PeerTasks};

/// A peer's longer interval is met by reading more often.
const LONGEST_POLL: Duration = super::agent::DEFAULT_POLL;
const SHORTEST_POLL: Duration = Duration::from_millis(100);
/// The klog level from which the peers log each scan.
const DEBUG_VERBOSITY: i64 = 4;

/// The variables that are set and not empty.
type Environment = BTreeMap<String, String>;

/// What a peer's command line asks for.
#[derive(Debug)]
pub(crate) struct Launch {
    /// For standard output, before anything else.
    pub output: String,
    /// `None` if the output is all.
    pub agent: Option<Translation>,
}

#[derive(Debug)]
pub(crate) struct Translation {
    /// Flags of `numawatch agent`, each with its value unless it is a switch.
    flags: Vec<(&'static str, Option<String>)>,
    pub tasks: PeerTasks,
}

impl Peer {
    pub(crate) fn started_as(program: &Path) -> Option<Self> {
        [Self::Rte, Self::Nfd].into_iter().find(|peer| program.file_name().is_some_and(|name| name == peer.command()))
    }

    pub(crate) fn command(self) -> &'static str {
        match self {
            Self::Rte => "resource-topology-exporter",
            Self::Nfd => "nfd-topology-updater",
        }
    }

    /// `arguments` are those after the program's name.
    pub(crate) fn launch(self, arguments: &[OsString]) -> anyhow::Result<Launch> {
        let as_text =
            |word: &OsString| word.to_str().map(str::to_owned).ok_or_else(|| anyhow!("{word:?} is not UTF-8"));
        let variables = std::env::vars_os().filter(|(_, value)| !value.is_empty());
        let environment = variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        self.translate(&arguments.iter().map(as_text).collect::<Result<Vec<_>, _>>()?, &environment.collect())
    }

    fn translate(self, arguments: &[String], environment: &Environment) -> anyhow::Result<Launch> {
        let specs = match self {
            Self::Rte => rte::OPTIONS,
            Self::Nfd => nfd::OPTIONS,
        };
        let line = CommandLine::parse(specs, arguments)?;
        let identity = format!("{} (numawatch {})\n", self.command(), env!("CARGO_PKG_VERSION"));
        if line.asks_for_help {
            return Ok(Launch { output: identity + &line.flags.usage(), agent: None });
        }
        if line.flags.is_on("version") {
            return Ok(Launch { output: identity, agent: None });
        }
        match self {
            Self::Rte => rte::translate(line, environment),
            Self::Nfd => Ok(Launch { output: String::new(), agent: Some(nfd::translate(line, environment)?) }),
        }
    }
}

impl Translation {
    /// Starts with the options that both peers spell alike.
    fn new(peer: Peer, options: &Options) -> Self {
        let mut translation = Self { flags: Vec::new(), tasks: PeerTasks::new(peer) };
        translation.tasks.warnings.extend(options.without_effect());
        translation.set_if_any("kubeconfig", &options.text("kubeconfig"));
        translation.switch("no-publish", options.is_on("no-publish"));
        translation.switch("one-shot", options.is_on("oneshot"));
        translation.set("fingerprint", options.is_on("pods-fingerprint"));
        if options.number("v") >= DEBUG_VERBOSITY {
            translation.set("log-level", "debug");
        }
        match options.duration("sleep-interval") {
            Duration::ZERO => translation.warn(format!(
                "{} of 0 has no effect: a slow poll always runs, and writes only what has changed",
                options.origin("sleep-interval")
            )),
            interval if interval < LONGEST_POLL => {
                translation.set("poll-interval", format!("{}ms", interval.max(SHORTEST_POLL).as_millis()));
            }
            _ => {}
        }
        translation
    }

    /// The arguments of `numawatch agent`, less the flags that `is_set_otherwise`.
    pub(crate) fn arguments(&self, is_set_otherwise: impl Fn(&str) -> bool) -> Vec<String> {
        let written = |(flag, value): &(&str, Option<String>)| match value {
            Some(value) => format!("--{flag}={value}"),
            None => format!("--{flag}"),
        };
        self.flags.iter().filter(|(flag, _)| !is_set_otherwise(flag)).map(written).collect()
    }

    /// The container's own cgroup tree is not the node's, which comes with the host's sysfs.
    fn set_sysfs(&mut self, folder: &str) {
        self.set("sysfs", folder);
        self.set("cgroup-root", Path::new(folder).join("fs/cgroup").display());
    }

    fn set(&mut self, flag: &'static str, value: impl Display) {
        self.flags.push((flag, Some(value.to_string())));
    }

    fn set_if_any(&mut self, flag: &'static str, value: &str) {
        if !value.is_empty() {
            self.set(flag, value);
        }
    }

    fn switch(&mut self, flag: &'static str, is_on: bool) {
        self.flags.extend(is_on.then_some((flag, None)));
    }

    fn warn(&mut self, warning: String) {
        self.tasks.warnings.push(warning);
    }
}
