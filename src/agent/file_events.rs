//! inotify on the kubelet's folders. It replaces its checkpoints by rename, so the folders are watched, not the files.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use futures_util::{FutureExt, StreamExt};
use inotify::{EventMask, EventOwned, EventStream, Inotify, WatchMask};

use crate::sources::kubelet::{CheckpointFiles, KubeletPaths};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FileEvent {
    /// One of the three checkpoints that we read changed.
    Checkpoint,
    /// Another state file changed.
    State,
    /// Events were lost, a folder went, or the notify file was touched.
    Unknown,
    /// The podresources socket was replaced.
    Socket,
}

pub(super) struct FileEvents {
    inotify: Option<EventStream<Vec<u8>>>,
    paths: KubeletPaths,
    socket_name: Option<OsString>,
    notify_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot watch {what} for changes: {cause}; polling each second instead. If a limit was hit, raise the fs.inotify sysctls"
)]
pub(super) struct Unwatched {
    what: String,
    cause: io::Error,
}

impl FileEvents {
    pub(super) fn new(paths: KubeletPaths, notify_file: Option<PathBuf>) -> Self {
        Self { inotify: None, socket_name: paths.socket.file_name().map(Into::into), paths, notify_file }
    }

    /// Watches whichever folders exist now, and says whether the kubelet's own is among them.
    /// Watching twice is harmless, so this also picks up folders that were made anew.
    pub(super) fn renew(&mut self) -> Result<bool, Unwatched> {
        let inotify = match &mut self.inotify {
            Some(inotify) => inotify,
            absent => absent.insert(
                Inotify::init()
                    .and_then(|inotify| inotify.into_event_stream(vec![0; 4096]))
                    .map_err(|cause| Unwatched { what: "files".into(), cause })?,
            ),
        };
        // Creating and writing a temporary file would each wake us for nothing. A new folder comes with a new socket.
        let mask = WatchMask::MOVED_TO | WatchMask::DELETE;
        let watch = |path: PathBuf, mask| match inotify.watches().add(&path, mask) {
            Ok(_) => Ok(true),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(Unwatched { what: path.display().to_string(), cause }),
        };
        self.notify_file.clone().map(|file| watch(file, WatchMask::ATTRIB | WatchMask::MODIFY)).transpose()?;
        watch(self.paths.device_plugins(), mask)?;
        let sees_root = watch(self.paths.root.clone(), mask)?;
        // Last, since it may be one of those, and a folder keeps only its latest mask.
        self.paths.socket.parent().map(|folder| watch(folder.to_owned(), mask | WatchMask::CREATE)).transpose()?;
        Ok(sees_root)
    }

    /// Waits for events, and gives the gravest of those that came together.
    pub(super) async fn next(&mut self) -> FileEvent {
        let Some(inotify) = &mut self.inotify else { return std::future::pending().await };
        while let Some(Ok(first)) = inotify.next().await {
            let queued = std::iter::from_fn(|| inotify.next().now_or_never()??.ok());
            let events = std::iter::once(first).chain(queued);
            if let Some(gravest) = events.filter_map(|event| classify(&event, &self.socket_name)).max() {
                return gravest;
            }
        }
        self.inotify = None;
        FileEvent::Unknown
    }
}

fn classify(event: &EventOwned, socket_name: &Option<OsString>) -> Option<FileEvent> {
    match event.name.as_deref() {
        // The kubelet's temporary files.
        Some(name) if name.as_encoded_bytes().starts_with(b".") => None,
        name @ Some(_) if name == socket_name.as_deref() => Some(FileEvent::Socket),
        Some(name) if CheckpointFiles::NAMES.iter().any(|known| name == *known) => Some(FileEvent::Checkpoint),
        Some(_) if !event.mask.contains(EventMask::ISDIR) => Some(FileEvent::State),
        _ => Some(FileEvent::Unknown),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder;

    #[tokio::test]
    async fn renames_sockets_and_lost_folders_are_told_apart() {
        let root =
            folder(&[("pod-resources/other", ""), ("device-plugins/other", ""), (".123", ""), ("hooks/notify", "")]);
        let mut events = FileEvents::new(KubeletPaths::under(root.path()), Some(root.path().join("hooks/notify")));
        assert!(events.renew().unwrap());

        std::fs::rename(root.path().join(".123"), root.path().join("cpu_manager_state")).unwrap();
        assert_eq!(events.next().await, FileEvent::Checkpoint);
        std::fs::write(root.path().join("pod-resources/kubelet.sock"), "").unwrap();
        assert_eq!(events.next().await, FileEvent::Socket);
        std::fs::write(root.path().join("hooks/notify"), "x").unwrap();
        assert_eq!(events.next().await, FileEvent::Unknown);
        std::fs::remove_dir_all(root.path().join("device-plugins")).unwrap();
        assert_eq!(events.next().await, FileEvent::Unknown);
    }
}
