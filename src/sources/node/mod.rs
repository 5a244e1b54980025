//! A whole node as a source: read in place, through its agent, or from a file.

mod agent_link;
mod inspection;
mod local;
mod locate;
pub(crate) mod reader;
mod reading;
mod remote;
mod saved;

pub(crate) use agent_link::DETAIL_PORT;
pub(crate) use inspection::{Inspection, REJECTIONS_ROUTE, Scrutiny};
pub(crate) use local::{Host, Local};
pub(crate) use locate::{Breadth, Place, Wish, locate};
pub(crate) use reading::{Reading, Use};
pub(crate) use remote::{Fetched, Remote, ask, fetch};
#[cfg(feature = "hwloc")]
pub(crate) use saved::Saved;
