//! A flag is honoured or refused, never ignored.
//!
//! Only what is typed on the command line is refused. The environment and the config file serve every command at once.

use std::collections::BTreeSet;

use anyhow::bail;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

const REAL_USE: [&str; 2] = ["cgroup-root", "procfs"];
pub(super) const WHAT_IF: [&str; 2] = ["topology-manager-policy", "topology-manager-scope"];

/// The flags of the shared groups that mean nothing to a command. Its help leaves them out.
pub(super) fn without_use(command: &str) -> &'static [&'static str] {
    match command {
        "scan" | "fit" => &REAL_USE,
        "explain" | "evict" => &WHAT_IF,
        "version" => &["namespace"],
        _ => &[],
    }
}

/// The flags on the command line. Flatten it before those that it is to know of, as parsing takes them away.
#[derive(Clone, Debug, Default)]
pub(super) struct Typed(BTreeSet<String>);

impl Typed {
    pub(super) fn of(matches: &ArgMatches) -> Self {
        let typed = matches.ids().filter(|id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine));
        Self(typed.map(|id| id.as_str().replace('_', "-")).collect())
    }

    pub(super) fn has(&self, flag: &str) -> bool {
        self.0.contains(flag)
    }

    /// `when` completes "--flag has no effect".
    pub(super) fn refuse(&self, flags: &[&str], when: &str) -> anyhow::Result<()> {
        match flags.iter().find(|flag| self.has(flag)) {
            Some(flag) => bail!("--{flag} has no effect {when}; leave it out"),
            None => Ok(()),
        }
    }

    /// The same for every flag of a group, but for its `switches`.
    pub(super) fn refuse_group<Group: clap::Args>(&self, switches: &[&str], when: &str) -> anyhow::Result<()> {
        let group = Group::augment_args(Command::new("group"));
        let typed = group.get_arguments().filter(|flag| self.has(&flag.get_id().as_str().replace('_', "-")));
        let names: Vec<&str> = typed.filter_map(Arg::get_long).filter(|name| !switches.contains(name)).collect();
        Self(names.iter().map(|name| (*name).to_owned()).collect()).refuse(&names, when)
    }
}

impl clap::FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self::of(matches))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::of(matches);
        Ok(())
    }
}

impl clap::Args for Typed {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
