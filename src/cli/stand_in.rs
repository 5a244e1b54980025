//! The program under a peer's command name: `agent`, with the peer's options translated.

use std::ffi::OsString;
use std::process::ExitCode;

use super::{output, settings};
use crate::agent::tasks::peer::Peer;

pub(super) fn run(peer: Peer, arguments: &[OsString]) -> anyhow::Result<ExitCode> {
    let launch = peer.launch(arguments)?;
    output::print(&launch.output)?;
    let Some(mut translation) = launch.agent else { return Ok(ExitCode::SUCCESS) };
    // Our variables win here, since they are the only way to reach a flag that the peer lacks or has fixed.
    let flags = translation.arguments(|flag| settings::variable_in_use(flag).is_some());
    translation.tasks.remarks.push(format!(
        "standing in for {} as `numawatch agent {}`. To set one of the agent's flags, use its NUMAWATCH_ variable",
        peer.command(),
        flags.join(" ")
    ));
    let words = ["numawatch".to_owned(), "agent".to_owned()].into_iter().chain(flags);
    super::execute(&words.map(OsString::from).collect::<Vec<_>>(), Some(translation.tasks))
}
