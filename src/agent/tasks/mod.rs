//! Work beside the main loop. A task can fail without delaying a publication.

pub(crate) mod eviction;
mod katalyst;
pub(crate) mod peer;
