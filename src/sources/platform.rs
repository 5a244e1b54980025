//! What only a node has. On macOS and Windows the sources read saved nodes and clusters.

use std::io;
use std::path::Path;

/// What a saved node is taken to have had, since its files do not say.
pub(crate) const USUAL_PAGE_BYTES: u64 = 4096;

#[cfg(target_os = "linux")]
pub(crate) fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn page_bytes() -> u64 {
    USUAL_PAGE_BYTES
}

#[cfg(target_os = "linux")]
pub(super) async fn connect(socket: &Path) -> io::Result<tokio::net::UnixStream> {
    tokio::net::UnixStream::connect(socket).await
}

#[cfg(not(target_os = "linux"))]
pub(super) async fn connect(_: &Path) -> io::Result<tokio::io::Empty> {
    Err(io::Error::new(io::ErrorKind::NotFound, "only a Linux node has this socket"))
}

/// A file that was open when its cgroup was removed answers `ENODEV`.
pub(super) fn is_gone(error: &io::Error) -> bool {
    #[cfg(target_os = "linux")]
    if rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::NODEV) {
        return true;
    }
    error.kind() == io::ErrorKind::NotFound
}
