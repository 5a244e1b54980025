//! Each PCI device's zone, PCIe root and interrupts, from sysfs.

use std::collections::BTreeMap;
use std::path::Path;

use super::files;
use crate::base::input::InputError;
use crate::base::units::NodeId;
use crate::model::locality::PciDevice;

/// How `class` begins.
const DISK: &str = "0x01";
const BRIDGE: &str = "0x06";

pub(super) fn read(sysfs: &Path, procfs: &Path) -> Result<BTreeMap<String, PciDevice>, InputError> {
    let mut devices = BTreeMap::new();
    for (address, folder) in files::numbered::<String>(&sysfs.join("bus/pci/devices"), "", "")? {
        let class = files::text(&folder.join("class"))?.unwrap_or_default();
        if class.starts_with(BRIDGE) {
            continue;
        }
        let interrupts = files::numbered(&folder.join("msi_irqs"), "", "")?;
        let device = PciDevice {
            // The kernel writes -1 for "unknown".
            numa_node: files::number::<i32>(&folder.join("numa_node"))?.and_then(|id| id.try_into().ok()).map(NodeId),
            root: root(&folder),
            is_disk: class.starts_with(DISK),
            alias: gpu_uuid(procfs, &address),
            interrupts: interrupts.into_iter().map(|(number, _)| number).collect(),
        };
        devices.insert(address, device);
    }
    Ok(devices)
}

/// The entry is a link such as `../../../devices/pci0000:3a/0000:3a:00.0/0000:3b:00.0`.
fn root(entry: &Path) -> Option<String> {
    let target = entry.read_link().ok()?;
    let mut parts = target.iter().filter_map(|part| part.to_str());
    parts.find(|part| part.starts_with("pci") && part.contains(':')).map(str::to_owned)
}

/// NVIDIA's device plugin names a GPU by its UUID, which only the driver ties to an address.
fn gpu_uuid(procfs: &Path, address: &str) -> Option<String> {
    let information = files::text(&procfs.join(format!("driver/nvidia/gpus/{address}/information"))).ok()??;
    information.lines().find_map(|line| line.strip_prefix("GPU UUID:")).map(|uuid| uuid.trim().to_owned())
}
