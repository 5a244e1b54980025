//! Work beside the main loop. Each is a [`Task`](super::task::Task), which can fail without delaying a publication.

mod alignment;
mod events;
pub(crate) mod eviction;
mod katalyst;
pub(crate) mod peer;
mod rejections;
mod status_file;

pub(crate) use alignment::Alignment;
pub(crate) use events::Events;
pub(crate) use eviction::Eviction;
pub(crate) use katalyst::Katalyst;
pub(crate) use peer::PeerTasks;
pub(crate) use rejections::Rejections;
pub(crate) use status_file::StatusFile;
