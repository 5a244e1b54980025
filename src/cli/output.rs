//! Data goes to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;
use serde::Serialize;
use serde_transcode::Transcoder;

use crate::base::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Json,
    Yaml,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct OutputArgs {
    /// How to print the result
    #[arg(long, short = 'o', value_name = "FORMAT", value_enum, default_value_t, help_heading = None)]
    pub output: Format,
}

impl Format {
    /// Prints `data` for programs, or what `for_people` makes of it.
    pub(crate) fn emit(self, data: &impl Serialize, for_people: impl FnOnce() -> String) -> anyhow::Result<()> {
        print(&self.render(data, for_people)?)
    }

    pub(crate) fn render(self, data: &impl Serialize, for_people: impl FnOnce() -> String) -> anyhow::Result<String> {
        Ok(match self {
            Self::Table => for_people(),
            Self::Json => serde_json::to_string_pretty(data)? + "\n",
            Self::Yaml => yaml(data)?,
        })
    }
}

/// Goes by way of JSON text, so that the binary holds one YAML writer and not one for each type.
/// A `Transcoder` panics if it is serialised twice; the test below shows that the writer never does so.
pub(crate) fn yaml(data: &impl Serialize) -> anyhow::Result<String> {
    let json = serde_json::to_string(data)?;
    let mut reader = serde_json::Deserializer::from_str(&json);
    Ok(serde_saphyr::to_string(&Transcoder::new(&mut reader))?)
}

/// A reader that has seen enough, like `head`, is no error.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    print_more(text).map(drop)
}

/// False once the reader has gone.
pub(crate) fn print_more(text: &str) -> anyhow::Result<bool> {
    // On Windows this switches the console to escape codes.
    let mut stdout = anstream::AutoStream::always(io::stdout().lock());
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        other => other.map(|()| true).context("cannot write to standard output"),
    }
}

pub(crate) fn warn(message: impl Display) {
    say("warning", &message.to_string());
}

pub(super) fn fail(error: &dyn std::error::Error) {
    say("error", &text::error_chain(error));
}

fn say(level: &str, message: &str) {
    // With standard error gone there is no one left to tell.
    let _ = writeln!(io::stderr(), "{level}: {}", text::printable(message));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn any_value() -> impl Strategy<Value = Value> {
        let text = || prop_oneof!["[a-z0-9:#. \n-]{0,6}", "yes|null|~|1e3|0x1f|<<", "[a-z \n]{1020,1030}"];
        let fraction = (0.0..1.0).prop_map_into();
        let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map_into(), fraction, text().prop_map_into()];
        leaf.prop_recursive(4, 24, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map_into(),
                prop::collection::vec((text(), inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn yaml_reads_back_as_the_json_does(value in any_value()) {
            let text = yaml(&value).unwrap();
            prop_assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), value, "{}", text);
        }
    }
}
