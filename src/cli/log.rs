//! The log of a command that keeps running.

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

#[derive(Debug, clap::Args)]
pub(super) struct LogArgs {
    /// The form of log lines
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    log_format: LogFormat,

    /// The least severe lines to log
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = ["error", "warn", "info", "debug"])]
    log_level: String,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

impl LogArgs {
    pub(super) fn start(&self) -> anyhow::Result<()> {
        // Libraries log each failed request; we log each trouble once.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level.parse::<LevelFilter>()?);
        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(ours).with(lines).init();
        Ok(())
    }
}
