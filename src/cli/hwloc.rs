//! What the `hwloc` feature adds to `scan`. The flags exist without it too, to say how to get it.

use std::path::PathBuf;

#[cfg(feature = "hwloc")]
use {
    super::output,
    crate::base::text,
    crate::sources::host::machine::hwloc::{Hardware, PciDevice},
    crate::sources::node::Saved,
    anyhow::Context,
};

use super::source::SourceArgs;
use super::table::Table;
use crate::model::machine::Machine;
use crate::model::snapshot::Snapshot;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "With the hwloc feature")]
pub(super) struct HwlocArgs {
    /// Read a machine from the output of `lstopo --of xml`, instead of the live node
    #[arg(long, value_name = "FILE", conflicts_with = "from")]
    from_xml: Option<PathBuf>,

    /// Also save the machine as XML, for `lstopo --input FILE`
    #[arg(long, value_name = "FILE", conflicts_with = "node")]
    to_xml: Option<PathBuf>,
}

#[derive(Default)]
pub(super) struct Survey {
    /// The node to show instead of the live one.
    pub imported: Option<Snapshot>,
    #[cfg(feature = "hwloc")]
    devices: Vec<PciDevice>,
}

#[cfg(not(feature = "hwloc"))]
impl Survey {
    pub(super) fn take(args: &HwlocArgs, _: &SourceArgs) -> anyhow::Result<Self> {
        anyhow::ensure!(
            args.from_xml.is_none() && args.to_xml.is_none(),
            "--from-xml and --to-xml need the hwloc feature, which this build lacks; \
             install libhwloc-dev and libudev-dev, and build with `--features hwloc`"
        );
        Ok(Self::default())
    }

    pub(super) fn pci_table(&self, _: &Machine) -> Option<Table> {
        None
    }
}

#[cfg(feature = "hwloc")]
impl Survey {
    /// Must come before anything that starts a thread: see [`Hardware::discover`].
    pub(super) fn take(args: &HwlocArgs, source: &SourceArgs) -> anyhow::Result<Self> {
        let mut imported = None;
        let sysfs = match &source.from {
            Some(path) => Saved::sysfs_in(path),
            None => Some(source.node.sysfs.clone()),
        };
        let hardware = match (&args.from_xml, sysfs) {
            (Some(file), _) => {
                source.refuse_all("with --from-xml")?;
                let hardware = Hardware::from_xml(file)?;
                let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                imported = Some(Snapshot {
                    node_name: source.node.node_name.clone().unwrap_or_else(stem),
                    machine: hardware.machine().into(),
                    ..Snapshot::default()
                });
                Some(hardware)
            }
            (None, Some(sysfs)) if args.to_xml.is_some() || sysfs.join("bus/pci").is_dir() => {
                // Our own reader names a malformed file, where hwloc would guess.
                Machine::from_sysfs(&sysfs)?;
                match Hardware::discover(&sysfs) {
                    Err(error) if args.to_xml.is_none() => {
                        output::warn(format!("PCI devices are left out: {error:#}"));
                        None
                    }
                    found => Some(found?),
                }
            }
            _ => None,
        };
        if let Some(file) = &args.to_xml {
            let hardware = hardware.as_ref().context("--to-xml needs a live node, or a fixture folder with sys/")?;
            std::fs::write(file, hardware.to_xml()?).with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(Self { imported, devices: hardware.iter().flat_map(Hardware::pci_devices).collect() })
    }

    pub(super) fn pci_table(&self, machine: &Machine) -> Option<Table> {
        let nodes_near = |device: &PciDevice| -> Vec<_> {
            let near = machine.nodes.iter().filter(|(_, node)| !node.cpus.is_disjoint(&device.local_cpus));
            near.map(|(id, _)| id).collect()
        };
        let mut devices: Vec<_> = self.devices.iter().map(|device| (nodes_near(device), device)).collect();
        devices.sort_by_key(|(nodes, device)| (nodes.clone(), &device.address));
        let mut table = Table::new([">NUMA", "PCI DEVICE", "KIND", "MODEL", "NAMES"]);
        for (nodes, device) in devices {
            let (nodes, names) = (text::join(nodes, ","), device.names.join(" "));
            table.row([&*nodes, &device.address, device.kind, &device.model, &names].map(Into::into));
        }
        (!self.devices.is_empty()).then_some(table)
    }
}
