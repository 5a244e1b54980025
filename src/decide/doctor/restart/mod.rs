//! Whether the kubelet would start again. It holds its checkpoints against the machine and its configuration, and
//! exits at any difference.

mod cpu;
mod memory;
mod options;
mod settings;
#[cfg(test)]
mod tests;
mod thresholds;

pub(crate) use cpu::reserved as reserved_cpus;
pub(crate) use settings::online;

use super::{Finding, Status};
use crate::base::text::some_of;
use crate::model::kubelet::KubeletConfig;
use crate::model::machine::Machine;
use crate::model::next_start::{CPU_STATE, MEMORY_STATE, NextStart};
use crate::model::rules::Version;

const CHECK: &str = "restart";

/// A reason for the kubelet to exit.
struct Obstacle {
    what: String,
    /// It rests on a key that the files lack, which a flag may well set.
    is_doubtful: bool,
}

impl Obstacle {
    fn sure(what: String) -> Self {
        Self { what, is_doubtful: false }
    }
}

/// `running` is the configuration in force, if a kubelet runs and we know it. Empty if nothing could be checked.
pub(crate) fn diagnose(next: &NextStart, machine: &Machine, running: Option<&KubeletConfig>) -> Vec<Finding> {
    let untried = next.untried_config.as_ref();
    let remove = |file: &str| format!("drain the node, stop the kubelet, remove {file} from its folder, and start it");
    let mut findings = Vec::new();
    for (file, problem) in &next.damaged {
        let fix = if file.ends_with("_state") { format!("To fix it, {}", remove(file)) } else { "Correct it".into() };
        findings.extend(finding(file, vec![Obstacle::sure(format!("it is damaged: {problem}"))], fix));
    }
    let settled = !next.is_changing;
    let cpu = next.cpu.as_ref().map(|state| cpu::obstacles(state, machine, untried, running, settled));
    let memory = next.memory.as_ref().map(|state| memory::obstacles(state, machine, untried, settled));
    for (file, obstacles) in [(CPU_STATE, cpu), (MEMORY_STATE, memory)] {
        let is_full = file == CPU_STATE && next.cpu.as_ref().is_some_and(cpu::is_full);
        let cheap = if is_full { "Move a pinned pod away while the kubelet runs" } else { "Undo the change" };
        let fix = format!("{cheap}, or else {}", remove(file));
        findings.extend(finding(file, obstacles.unwrap_or_default(), fix));
    }
    let fix = "Correct the configuration before the kubelet restarts".to_owned();
    findings.extend(finding("its configuration", settings::obstacles(machine, untried, running, None), fix));
    let fix = "Run this as root on the node or through its agent, with the newest numawatch";
    findings.extend(next.unread.iter().map(|(file, why)| Finding::not_checked(CHECK, format!("{file}: {why}"), fix)));
    if findings.is_empty() && (next.cpu.is_some() || next.memory.is_some()) {
        findings.push(Finding::ok(CHECK, "the checkpoints match the machine, so the kubelet can start on them"));
    }
    findings
}

/// What a kubelet of this version would refuse of `next`: by checkpoint, and under `None`, its configuration.
pub(crate) fn refusals(
    next: &NextStart,
    machine: &Machine,
    version: Option<Version>,
) -> Vec<(Option<&'static str>, Vec<String>)> {
    let (untried, settled) = (next.untried_config.as_ref(), !next.is_changing);
    let cpu = next.cpu.iter().flat_map(|state| cpu::obstacles(state, machine, untried, None, settled));
    let memory = next.memory.iter().flat_map(|state| memory::obstacles(state, machine, untried, settled));
    let of_file = settings::obstacles(machine, untried, None, version);
    let all = [(Some(CPU_STATE), cpu.collect()), (Some(MEMORY_STATE), memory.collect()), (None, of_file)];
    let worded = all.map(|(file, found)| (file, Vec::from_iter(found.into_iter().map(|obstacle| obstacle.what))));
    worded.into_iter().filter(|(_, reasons)| !reasons.is_empty()).collect()
}

fn finding(culprit: &str, obstacles: Vec<Obstacle>, fix: String) -> Option<Finding> {
    let is_doubtful = obstacles.iter().map(|obstacle| obstacle.is_doubtful).min()?;
    let (status, unless) =
        if is_doubtful { (Status::Warning, "unless its flags say otherwise, ") } else { (Status::Problem, "") };
    let reasons = some_of(obstacles.iter().map(|obstacle| &obstacle.what));
    let message = format!("{unless}the kubelet will refuse to start on {culprit}: {reasons}");
    Some(Finding { status, ..Finding::warning(CHECK, message, fix) })
}

/// `restoreState` in each manager's `state/state_checkpoint.go`, 1.32 to 1.36.
fn changed_policy(key: &str, configured: Option<&str>, default: &str, saved: &str) -> Option<Obstacle> {
    let policy = configured.unwrap_or(default);
    (policy != saved).then(|| Obstacle {
        what: format!("it has the policy {saved} and the configuration has {key}: {policy}"),
        is_doubtful: configured.is_none(),
    })
}
