//! The kernel as a source.

pub(crate) mod cgroup;
pub(crate) mod machine;
