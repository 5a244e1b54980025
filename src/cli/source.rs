//! The flags that choose a node, and the reading of it with the user's overrides.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::builder::NonEmptyStringValueParser;

use super::args::ClusterArgs;
use super::node_args::NodeArgs;
use super::output;
use super::typed::{Typed, WHAT_IF};
use crate::decide::doctor::config::not_in_effect;
use crate::decide::ledger::{self, Ledger, Trust};
use crate::model::kubelet::KubeletConfig;
use crate::model::snapshot::Snapshot;
use crate::sources::host::cgroup::Depth;
use crate::sources::kubelet::read_config;
use crate::sources::node::{self, Breadth, Place, Reading, Scrutiny, Use, Wish};

/// Those that say where this machine's sources are, `--sysfs` aside.
const HOST_FLAGS: [&str; 7] =
    ["kubelet-dir", "podresources-socket", "cgroup-root", "procfs", "configz", "kubelet-url", "kubelet-ca"];
const CONFIG_FILES: [&str; 2] = ["kubelet-config", "kubelet-config-dir"];

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct SourceArgs {
    #[command(flatten)]
    pub(super) typed: Typed,

    /// The node to read. Any but this machine is asked through its agent
    #[arg(id = "node", long = "node", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub named: Option<String>,

    /// Read a snapshot or a fixture folder instead of a live node; - is standard input
    #[arg(long, value_name = "PATH")]
    pub from: Option<PathBuf>,

    #[command(flatten)]
    pub cluster: ClusterArgs,

    #[command(flatten)]
    pub node: NodeArgs,

    /// The command asks the cluster something of its own, even about a saved node.
    #[arg(skip)]
    pub asks_cluster: bool,
}

impl SourceArgs {
    /// Refuses the flags that mean nothing where the node turns out to be.
    pub(super) async fn locate(&self, breadth: Breadth) -> anyhow::Result<Place> {
        let wish = Wish {
            from: self.from.clone(),
            node: self.named.clone(),
            host: self.node.host()?,
            names_host: self.node.node_name.is_some(),
            points_at_host: self.node.points_at_host(),
            names_cluster: self.cluster.is_explicit(),
        };
        let place = node::locate(wish, breadth, self.cluster.connect()).await?;
        let when = match &place {
            Place::Local(_) => return Ok(place),
            Place::Saved(_) => "with --from".to_owned(),
            Place::Remote(remote) => format!("on {}, which is not this machine's --node-name", remote.name),
            Place::Cluster(_) => "on a whole cluster".to_owned(),
        };
        let others: &[&str] = match &place {
            Place::Saved(_) if !self.asks_cluster => &["kubeconfig", "context"],
            Place::Cluster(_) => &CONFIG_FILES,
            _ => &[],
        };
        let borrows_machine = matches!(&place, Place::Saved(saved) if saved.lacks_machine());
        let machine: &[&str] = if borrows_machine { &[] } else { &["sysfs"] };
        self.typed.refuse(&[&HOST_FLAGS, machine, others].concat(), &when)?;
        if self.node.kubelet_config.is_none() {
            self.typed.refuse(&["kubelet-config-dir"], &format!("without --kubelet-config {when}"))?;
        }
        Ok(place)
    }

    /// For a machine that comes from elsewhere altogether.
    #[cfg(feature = "hwloc")]
    pub(super) fn refuse_all(&self, when: &str) -> anyhow::Result<()> {
        let others = ["node", "sysfs", "kubeconfig", "context"];
        let others = if self.asks_cluster { &others[..2] } else { &others };
        self.typed.refuse(&[&HOST_FLAGS[..], &CONFIG_FILES, &WHAT_IF, others].concat(), when)
    }

    /// For a view that shows objects as they were published.
    pub(super) fn refuse_overrides(&self) -> anyhow::Result<()> {
        self.typed.refuse(&[CONFIG_FILES, WHAT_IF].concat(), "on a published object")
    }

    pub(super) async fn read(&self, place: &Place, wanted: Use) -> anyhow::Result<Snapshot> {
        let (snapshot, warnings) = self.settle(place, place.read(wanted).await?)?;
        warnings.iter().for_each(output::warn);
        Ok(snapshot)
    }

    /// The same, with a closer look.
    pub(super) async fn inspect(&self, place: &Place, wanted: Use, scrutiny: Scrutiny) -> anyhow::Result<Snapshot> {
        let mut snapshot = self.read(place, wanted).await?;
        place.inspect(&mut snapshot, scrutiny).await.iter().for_each(output::warn);
        Ok(snapshot)
    }

    /// The one node that the flags name, with its real use if that can be read.
    pub(super) async fn measured_snapshot(&self, depth: Depth) -> anyhow::Result<Snapshot> {
        self.read(&self.locate(Breadth::Node).await?, Use::Cgroups(depth)).await
    }

    /// The snapshot with the overrides applied, and what to warn of.
    pub(super) fn settle(&self, place: &Place, reading: Reading) -> anyhow::Result<(Snapshot, Vec<String>)> {
        let Reading { mut snapshot, gaps } = reading;
        let mut warnings: Vec<String> = gaps.iter().map(ToString::to_string).collect();
        if let Place::Saved(saved) = place {
            let name = &snapshot.node_name;
            let wanted = saved.name.as_ref().filter(|_| self.named.is_some() || self.typed.has("node-name"));
            if let Some(other) = wanted.filter(|wanted| *wanted != name) {
                bail!("--from holds the node {name}, not {other}; leave the name out");
            }
        }
        if !matches!(place, Place::Local(_)) {
            let own = snapshot.kubelet_config.take();
            let config = self.named_config(place)?.or_else(|| own.as_deref().cloned());
            snapshot.kubelet_config = self.node.config_locator().overridden(config).map(Arc::new);
            warnings.extend(self.standing_overrides(snapshot.kubelet_config != own));
        }
        warnings.extend(self.unheeded_config(place, &snapshot)?);
        Ok((snapshot, warnings))
    }

    /// Settings that were made for this machine can surprise on another.
    pub(super) fn standing_overrides(&self, have_effect: bool) -> Option<String> {
        (have_effect && !CONFIG_FILES.iter().chain(&WHAT_IF).any(|flag| self.typed.has(flag)))
            .then(|| "the environment or the config file overrides the kubelet's settings".to_owned())
    }

    /// Says so if a typed `--kubelet-config` has settings that the snapshot does not go by.
    pub(super) fn unheeded_config(&self, place: &Place, snapshot: &Snapshot) -> anyhow::Result<Option<String>> {
        let flag = CONFIG_FILES.into_iter().find(|flag| self.typed.has(flag));
        let Some(flag) = flag else { return Ok(None) };
        let file = self.node.config_locator().overridden(self.named_config(place)?);
        let Some((file, running)) = file.zip(snapshot.kubelet_config.as_deref()) else { return Ok(None) };
        let rules = |config: &KubeletConfig| {
            let options =
                [&config.topology_manager_policy_options, &config.cpu_manager_policy_options].map(Clone::clone);
            (config.topology_manager_policy, config.topology_manager_scope, options)
        };
        let other_rules = "the running kubelet has another policy, scope or option; --configz=off goes by the file";
        let why =
            not_in_effect(&file, snapshot).or_else(|| (rules(&file) != rules(running)).then(|| other_rules.into()));
        Ok(why.map(|why| format!("--{flag} is not in effect: {why}")))
    }

    fn named_config(&self, place: &Place) -> anyhow::Result<Option<KubeletConfig>> {
        let mut paths = self.node.kubelet_paths()?;
        if matches!(place, Place::Local(_)) {
            return Ok(read_config(&paths)?);
        }
        let Some(file) = &self.node.kubelet_config else { return Ok(None) };
        // The other is in this machine's kubelet folder.
        paths.config_dirs.truncate(1);
        read_config(&paths)?.with_context(|| format!("--kubelet-config: {} is empty", file.display())).map(Some)
    }

    /// The ledger, with a warning for each thing that makes it less than sure.
    pub(crate) fn ledger(&self, snapshot: &Snapshot) -> Ledger {
        let ledger = Ledger::of(snapshot);
        doubts(snapshot, &ledger).iter().for_each(output::warn);
        ledger
    }
}

/// Each thing that makes a ledger less than sure.
pub(super) fn doubts(snapshot: &Snapshot, ledger: &Ledger) -> Vec<String> {
    let unready = ledger::readiness(snapshot, ledger, Trust::ONE_READING).err();
    let unready = unready.map(|doubt| format!("{doubt}; these figures may be wrong, so try again in a few seconds"));
    ledger.warnings().chain(unready).collect()
}
