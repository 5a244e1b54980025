//! What the kernel could still hand out in each zone, whatever the kubelet has promised.

use std::path::Path;

use super::files;
use crate::base::input::InputError;
use crate::base::units::{MEMORY, NodeId, hugepages_name};
use crate::model::locality::Bytes;

const OBTAINABLE: [&str; 4] = ["MemFree:", "Active(file):", "Inactive(file):", "SReclaimable:"];

pub(super) fn read(sysfs: &Path) -> Result<Bytes, InputError> {
    let mut free = Bytes::new();
    for (id, zone) in files::numbered(&sysfs.join("devices/system/node"), "node", "")? {
        let mut note = |resource: String, bytes: u64| free.entry(resource).or_default().insert(NodeId(id), bytes);
        if let Some(bytes) = files::text(&zone.join("meminfo"))?.as_deref().and_then(obtainable) {
            note(MEMORY.to_owned(), bytes);
        }
        for (kib, pool) in files::numbered::<u32>(&zone.join("hugepages"), "hugepages-", "kB")? {
            if let Some(pages) = files::number::<u64>(&pool.join("free_hugepages"))? {
                let size = u64::from(kib) * 1024;
                note(hugepages_name(size), pages.saturating_mul(size));
            }
        }
    }
    Ok(free)
}

/// `None` if the file gives only totals, as a sandbox's does.
fn obtainable(meminfo: &str) -> Option<u64> {
    let kib = |key| meminfo.split_ascii_whitespace().skip_while(|word| *word != key).nth(1)?.parse::<u64>().ok();
    OBTAINABLE.into_iter().try_fold(0u64, |sum, key| Some(sum.saturating_add(kib(key)?.saturating_mul(1024))))
}
