//! The processes in the root cgroup, which no cgroup's counters tell apart. Without systemd that is most of the host.

use std::path::Path;

use super::hierarchy::Hierarchy;
use crate::base::input::InputError;
use crate::model::cgroups::Process;

/// `None` if they cannot be seen. Inside a PID namespace v2 lists them as 0, and v1 not at all.
pub(super) fn in_root(tree: &Hierarchy, procfs: &Path) -> Result<Option<Vec<Process>>, InputError> {
    let Some(file) = tree.memory_file("", "cgroup.procs")? else { return Ok(None) };
    let mut pids: Vec<u32> = file.text.lines().filter_map(|line| line.trim().parse().ok()).collect();
    pids.sort_unstable();
    pids.dedup();
    if pids.contains(&0) {
        return Ok(None);
    }
    let seen: Vec<Process> = pids.into_iter().filter_map(|pid| read(procfs, pid)).collect();
    // Kernel threads are always here and hold nothing. If not even they show, this procfs is not the host's.
    Ok((!seen.is_empty()).then(|| seen.into_iter().filter(|process| process.anon > 0).collect()))
}

/// `None` if it has ended. A process chooses its own name, so the file need not be UTF-8.
fn read(procfs: &Path, pid: u32) -> Option<Process> {
    let status = std::fs::read(procfs.join(format!("{pid}/status"))).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |key: &str| status.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
    let kibibytes = field("RssAnon:").and_then(|size| size.trim_end_matches("kB").trim().parse::<u64>().ok());
    Some(Process { pid, name: field("Name:")?.to_owned(), anon: kibibytes.unwrap_or(0).saturating_mul(1024) })
}
