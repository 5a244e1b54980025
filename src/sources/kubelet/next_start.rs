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

/// What we may not read is left out.
pub(crate) fn read_files(paths: &KubeletPaths, is_running: bool) -> NextStart {
    let mut next = NextStart::default();
    next.cpu = state(&paths.root, CPU_STATE, &mut next);
    next.memory = state(&paths.root, MEMORY_STATE, &mut next);
    for name in OTHER_STATES {
        state::<Value>(&paths.root, name, &mut next);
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
            Err(error) => note_damage(error, &mut next),
        }
    }
    next
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

fn state<T: DeserializeOwned>(root: &Path, name: &str, next: &mut NextStart) -> Option<T> {
    let path = Path::new(name);
    let read = || {
        let text = files::read_text(&root.join(name), LIMIT)?;
        let state: Value = input::parse_json(path, &text)?;
        if !OTHER_STATES.contains(&name) && checksum::is_wrong(&state) {
            return Err(InputError::malformed(path, "its checksum is wrong, as it is after any edit"));
        }
        // What pods hold as a whole, and the format of 1.37, are checked by rules that we do not know.
        let is_known = ["podEntries", "data"].iter().all(|key| state.get(key).is_none());
        is_known.then(|| input::from_value(path, state)).transpose()
    };
    read().map_err(|error| note_damage(error, next)).ok().flatten()
}

fn note_damage(error: InputError, next: &mut NextStart) {
    if let InputError::Malformed { path, problem } = error {
        next.damaged.insert(path.file_name().unwrap_or_default().to_string_lossy().into_owned(), problem);
    }
}
