//! Plain data: what the sources read, and what the decisions take.

pub(crate) mod snapshot;
