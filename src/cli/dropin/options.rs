//! A peer's options: a table of them, and their values as read from a Go command line or from files.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use serde_json::Value;

use crate::base::text;
use crate::base::units::parse_duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Bool,
    Number,
    /// Held as nanoseconds, as Go holds it.
    Duration,
    Text,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Spec {
    /// The flag, without dashes. An option that has none goes by its key, which has a dot.
    pub name: &'static str,
    kind: Kind,
    default: &'static str,
    /// Its dotted path in RTE's files.
    pub key: Option<&'static str>,
    /// Why giving it changes nothing.
    pub no_effect: Option<&'static str>,
}

pub(super) const fn option(name: &'static str, kind: Kind, default: &'static str) -> Spec {
    Spec { name, kind, default, key: None, no_effect: None }
}

impl Spec {
    pub(super) const fn key(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }

    pub(super) const fn no_effect(self, why: &'static str) -> Self {
        Self { no_effect: Some(why), ..self }
    }

    fn is_flag(&self) -> bool {
        !self.name.contains('.')
    }

    fn parse(&self, text: &str) -> Result<Value, String> {
        match (self.kind, text) {
            (Kind::Bool, "1" | "t" | "T" | "true" | "TRUE" | "True") => Ok(true.into()),
            (Kind::Bool, "0" | "f" | "F" | "false" | "FALSE" | "False") => Ok(false.into()),
            (Kind::Bool, _) => Err(format!("{text:?} is neither true nor false")),
            (Kind::Number, _) => {
                text.parse::<i64>().map(Value::from).map_err(|_| format!("{text:?} is not a whole number"))
            }
            (Kind::Duration, _) => Ok((parse_duration(text)?.as_nanos() as u64).into()),
            (Kind::Text, _) => Ok(text.into()),
        }
    }
}

const fn klog(name: &'static str, kind: Kind) -> Spec {
    option(name, kind, "0").no_effect("the log goes to standard error, in one format")
}

/// Both peers take these from their logging library.
pub(super) const KLOG: &[Spec] = &[
    klog("add_dir_header", Kind::Bool),
    klog("alsologtostderr", Kind::Bool),
    klog("alsologtostderrthreshold", Kind::Text),
    klog("legacy_stderr_threshold_behavior", Kind::Bool),
    klog("log_backtrace_at", Kind::Text),
    klog("log_dir", Kind::Text),
    klog("log_file", Kind::Text),
    klog("log_file_max_size", Kind::Number),
    klog("logtostderr", Kind::Bool),
    klog("one_output", Kind::Bool),
    klog("skip_headers", Kind::Bool),
    klog("skip_log_headers", Kind::Bool),
    klog("stderrthreshold", Kind::Text),
    klog("vmodule", Kind::Text),
];

#[derive(Clone, Debug)]
struct Given {
    value: Value,
    /// The flag, variable or key that gave it, for messages.
    origin: String,
}

#[derive(Clone, Debug)]
pub(super) struct Options {
    own_specs: &'static [Spec],
    given: BTreeMap<&'static str, Given>,
}

impl Options {
    pub(super) fn new(own_specs: &'static [Spec]) -> Self {
        Self { own_specs, given: BTreeMap::new() }
    }

    fn specs(&self) -> impl Iterator<Item = &'static Spec> + use<> {
        self.own_specs.iter().chain(KLOG)
    }

    fn spec(&self, name: &str) -> &'static Spec {
        self.specs().find(|spec| spec.name == name).expect("the code asks only for options in its table")
    }

    pub(super) fn set(&mut self, name: &str, text: &str, origin: String) -> anyhow::Result<()> {
        let spec = self.spec(name);
        let value = spec.parse(text).map_err(|problem| anyhow!("{origin}: {problem}"))?;
        self.given.insert(spec.name, Given { value, origin });
        Ok(())
    }

    pub(super) fn set_from_file(&mut self, name: &str, value: &Value, origin: String) -> anyhow::Result<()> {
        match value {
            Value::Null => Ok(()),
            Value::String(text) => self.set(name, text, origin),
            Value::Number(nanos) if self.spec(name).kind == Kind::Duration => {
                self.set(name, &format!("{nanos}ns"), origin)
            }
            Value::Number(_) | Value::Bool(_) => self.set(name, &value.to_string(), origin),
            Value::Array(_) | Value::Object(_) => bail!("{origin}: expected a single value"),
        }
    }

    pub(super) fn overlay(&mut self, stronger: Self) {
        self.given.extend(stronger.given);
    }

    pub(super) fn is_given(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    pub(super) fn origin(&self, name: &str) -> String {
        self.given.get(name).map_or_else(|| format!("--{name}"), |given| given.origin.clone())
    }

    pub(super) fn value(&self, name: &str) -> Value {
        let spec = self.spec(name);
        let default = || spec.parse(spec.default).expect("the table's defaults are valid");
        self.given.get(name).map_or_else(default, |given| given.value.clone())
    }

    /// Whether it is what Go calls the zero value.
    pub(super) fn is_blank(&self, name: &str) -> bool {
        let value = self.value(name);
        value == "" || value == 0 || value == false
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.value(name) == true
    }

    pub(super) fn number(&self, name: &str) -> i64 {
        self.value(name).as_i64().unwrap_or_default()
    }

    pub(super) fn duration(&self, name: &str) -> Duration {
        Duration::from_nanos(self.number(name).unsigned_abs())
    }

    pub(super) fn text(&self, name: &str) -> String {
        self.value(name).as_str().unwrap_or_default().to_owned()
    }

    pub(super) fn port(&self, name: &str) -> anyhow::Result<u16> {
        let number = self.number(name);
        number.try_into().ok().with_context(|| format!("{}: {number} is not a port number", self.origin(name)))
    }

    /// The one of `choices` that it names, in any letter case.
    pub(super) fn choice(&self, name: &str, choices: &[&'static str]) -> anyhow::Result<&'static str> {
        let given = self.text(name);
        choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(given.trim())).with_context(|| {
            format!("{}: {given:?} is not valid; choose from {}", self.origin(name), choices.join(", "))
        })
    }

    /// One warning for each option that was given and changes nothing.
    pub(super) fn without_effect(&self) -> impl Iterator<Item = String> {
        self.specs().filter_map(|spec| {
            Some(format!("{} has no effect: {}", self.given.get(spec.name)?.origin, spec.no_effect?))
        })
    }

    pub(super) fn usage(&self) -> String {
        let line = |spec: &Spec| {
            let remark = spec.no_effect.map_or(String::new(), |why| format!("no effect: {why}"));
            format!("  {:<44} {remark}", format!("--{}={}", spec.name, spec.default)).trim_end().to_owned()
        };
        let own = text::join(self.own_specs.iter().filter(|spec| spec.is_flag()).map(line), "\n");
        format!(
            "Runs `numawatch agent` with this program's options. See docs/migration.md.\n\n\
             Flags, with their defaults:\n{own}\n\nklog's other flags are accepted, and have no effect.\n"
        )
    }
}

#[derive(Debug)]
pub(super) struct CommandLine {
    pub flags: Options,
    pub positional: Vec<String>,
    pub asks_for_help: bool,
}

impl CommandLine {
    /// As Go's `flag` package: one dash or two, a boolean takes a value only after `=`, and the first other word ends the flags.
    pub(super) fn parse(specs: &'static [Spec], arguments: &[String]) -> anyhow::Result<Self> {
        let mut flags = Options::new(specs);
        let mut words = arguments.iter().peekable();
        while let Some(word) = words.next_if(|word| word.starts_with('-') && word.len() > 1) {
            if word == "--" {
                break;
            }
            let (typed, joined) =
                word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
            let name = typed.strip_prefix("--").unwrap_or(&typed[1..]);
            if matches!(name, "h" | "help") {
                return Ok(Self { flags, positional: Vec::new(), asks_for_help: true });
            }
            let known = || flags.specs().filter(|spec| spec.is_flag());
            let Some(spec) = known().find(|spec| spec.name == name) else {
                match text::suggestion(name, known().map(|spec| spec.name)) {
                    Some(near) => bail!("unknown flag {typed}; did you mean --{near}?"),
                    None => bail!("unknown flag {typed}; --help lists the flags"),
                }
            };
            let value = match joined {
                Some(value) => value,
                None if spec.kind == Kind::Bool => "true",
                None => words.next().with_context(|| format!("{typed} needs a value"))?,
            };
            flags.set(name, value, typed.to_owned())?;
        }
        Ok(Self { flags, positional: words.cloned().collect(), asks_for_help: false })
    }
}
