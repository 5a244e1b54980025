//! The reading side of `numawatch handover`, which keeps a copy of the few files that we need of the kubelet's.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::KubeletPaths;
use crate::base::input::InputError;
use crate::model::next_start::NextStart;
use crate::sources::platform;

/// The handover's whole answer once the copy is up to date. Any other is an error's text.
pub(crate) const CURRENT: &str = "current";
const PATIENCE: Duration = Duration::from_secs(5);

/// Only a copy has this socket. A connection to it is the question.
pub(crate) fn socket(copy: &KubeletPaths) -> PathBuf {
    copy.root.join("handover.sock")
}

/// The copy has the settings in force. Who asks here, with a byte for whether the kubelet runs, learns of edits since.
pub(crate) fn next_start_socket(copy: &KubeletPaths) -> PathBuf {
    copy.root.join("next-start.sock")
}

pub(super) async fn next_start(copy: &KubeletPaths, is_running: bool) -> Option<NextStart> {
    let mut answer = Vec::new();
    let ask = async {
        let mut stream = platform::connect(&next_start_socket(copy)).await?;
        stream.write_u8(is_running.into()).await?;
        stream.read_to_end(&mut answer).await
    };
    tokio::time::timeout(PATIENCE, ask).await.ok()?.ok()?;
    serde_json::from_slice(&answer).ok()
}

/// If `paths` lead to a copy, waits until that has all that the kubelet has written so far.
pub(crate) async fn catch_up(paths: &KubeletPaths) -> Result<(), InputError> {
    let socket = socket(paths);
    if !socket.exists() {
        return Ok(());
    }
    let mut answer = String::new();
    let ask = async { platform::connect(&socket).await?.read_to_string(&mut answer).await };
    let problem = match tokio::time::timeout(PATIENCE, ask).await {
        Ok(Ok(_)) if answer == CURRENT => return Ok(()),
        Ok(Ok(1..)) => answer,
        Ok(Err(cause)) => format!("it is not running ({cause})"),
        _ => "it does not answer".into(),
    };
    Err(InputError::unreadable(
        &paths.root,
        io::Error::other(format!("the handover has not kept it current: {problem}")),
    ))
}
