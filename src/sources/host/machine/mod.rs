//! Reads the hardware, from sysfs or through hwloc.

#[cfg(feature = "hwloc")]
pub(crate) mod hwloc;
mod sysfs;
#[cfg(test)]
mod tests;

use std::path::Path;

pub(crate) use sysfs::refresh;

use crate::model::machine::Machine;

impl Machine {
    /// Reads the machine under a sysfs root, usually `/sys`.
    pub fn from_sysfs(root: impl AsRef<Path>) -> Result<Self, crate::Error> {
        Ok(sysfs::read(root.as_ref())?)
    }
}
