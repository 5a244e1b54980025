//! A whole node as a source: read in place, or through its agent.

mod agent_link;
pub(crate) mod reader;
mod saved;

pub(crate) use agent_link::{AgentLink, DETAIL_PORT};
pub(crate) use saved::read_snapshot;
