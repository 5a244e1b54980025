//! Reads the files that a kubelet starts from, as strictly as it would.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{KubeletPaths, checksum, config, handover};
use crate::base::input::{self, InputError, MIB};
use crate::model::next_start::{CPU_STATE, MEMORY_STATE, NextStart};
use crate::sources::files;

const LIMIT: usize = 16 * MIB;
/// The kubelet does not start unless it can read these either. The device manager's it just forgets.
const OTHER_STATES: [&str; 3] = ["allocated_pods_state", "actuated_pods_state", "dra_manager_state"];
/// Far longer than the two writes of one change are apart.
const SAVING_TIME: Duration = Duration::from_secs(5);

/// `is_running` says that the kubelet answers on its socket. `None` if a handover does not answer.
pub(crate) async fn read(paths: &KubeletPaths, is_running: bool) -> Option<NextStart> {
    if handover::next_start_socket(paths).exists() {
        return handover::next_start(paths, is_running).await;
    }
    Some(read_files(paths, is_running))
}

pub(crate) fn read_files(paths: &KubeletPaths, is_running: bool) -> NextStart {
    let mut next = NextStart::default();
    next.cpu = state(&paths.root, CPU_STATE, &mut next);
    next.memory = state(&paths.root, MEMORY_STATE, &mut next);
    for name in OTHER_STATES {
        json(&paths.root, name, &mut next);
    }
    let is_fresh = |name| modified(&paths.root.join(name)).is_some_and(|at| at + SAVING_TIME > SystemTime::now());
    next.is_changing = is_running && [CPU_STATE, MEMORY_STATE].into_iter().any(is_fresh);

    // The kubelet makes its socket anew at each start.
    let started = modified(&paths.socket).filter(|_| is_running);
    let files = config::in_order(paths).unwrap_or_default();
    let edited = files.iter().chain(&paths.config_dirs).filter_map(|path| modified(path)).max();
    if !is_running || started.is_some_and(|started| edited > Some(started)) {
        match config::read_config(paths) {
            Ok(config) => next.untried_config = config,
            Err(error) => note(error, &mut next),
        }
    }
    next
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

fn json(root: &Path, name: &str, next: &mut NextStart) -> Option<Value> {
    let read = files::read_text(&root.join(name), LIMIT).and_then(|text| input::parse_json(Path::new(name), &text));
    read.map_err(|error| note(error, next)).ok()
}

fn state<T: DeserializeOwned>(root: &Path, name: &str, next: &mut NextStart) -> Option<T> {
    let (path, state) = (Path::new(name), json(root, name, next)?);
    let parsed = if checksum::is_wrong(&state) {
        Err(InputError::malformed(path, "its checksum is wrong, as it is after any edit"))
    } else if ["podEntries", "data"].iter().any(|key| state.get(key).is_some()) {
        next.unread.insert(name.into(), "it has pod-level entries or a newer format, whose rules are not known".into());
        return None;
    } else {
        input::from_value(path, state)
    };
    parsed.map_err(|error| note(error, next)).ok()
}

/// A kubelet makes an absent file anew.
fn note(error: InputError, next: &mut NextStart) {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    match &error {
        _ if error.is_absent() => None,
        InputError::Malformed { path, problem } => next.damaged.insert(name(path), problem.clone()),
        InputError::Unreadable { path, .. } | InputError::TooLarge { path, .. } => {
            next.unread.insert(name(path), error.to_string())
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_there_and_cannot_be_judged_is_noted() {
        let folder = crate::testing::folder(&[
            (CPU_STATE, r#"{"data": ""}"#),
            ("memory_manager_state/in-the-way", ""),
            ("allocated_pods_state", r#"{"data": ""}"#),
        ]);
        let next = read_files(&KubeletPaths::saved_in(folder.path()), false);
        assert!(next.unread.keys().eq([CPU_STATE, MEMORY_STATE]) && next.damaged.is_empty(), "{next:?}");
    }
}
