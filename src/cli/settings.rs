//! One setting, three ways to give it. A flag beats the environment, which beats the file.
//!
//! Variables and file keys are derived from the flags, so the three cannot drift apart.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, Command, Id};
use serde_json::Value;

use crate::base::input::InputError;
use crate::base::text;
use crate::sources::files;

pub(super) const HELP: &str = "Any flag can also be set in the environment (--node-name as NUMAWATCH_NODE_NAME) \
                               or in the --config file (as nodeName).";

/// Gives each flag of the chosen command its variable, and its default from the file.
pub(super) fn apply(definition: Command, arguments: &[OsString]) -> Result<Command, InputError> {
    let mut names = Vec::new();
    let mut chosen = &definition;
    for argument in arguments.iter().skip(1) {
        if let Some(command) = chosen.find_subcommand(argument) {
            names.push(command.get_name().to_owned());
            chosen = command;
        }
    }
    let mut defaults = BTreeMap::new();
    if let Some(path) = config_path(arguments).filter(|_| !names.is_empty()) {
        let known = BTreeSet::from_iter(definition.get_subcommands().flat_map(keys_of));
        for (key, value) in files::read_config(&path)?.as_object().into_iter().flatten() {
            if !known.contains(key) {
                return Err(unknown_key(&path, key, &known));
            }
            // One file can serve several commands, so another command's key is no error.
            if let Some(flag) = flag_for(chosen, key).filter(|_| !value.is_null()) {
                let malformed = |problem| InputError::malformed(&path, format!("{key}: {problem}"));
                defaults.insert(flag.get_id().clone(), values_for(flag, value).map_err(malformed)?);
            }
        }
    }
    Ok(with_settings(definition, &names, &defaults))
}

/// `names` lead from this command to the chosen one.
fn with_settings(command: Command, names: &[String], defaults: &BTreeMap<Id, Vec<String>>) -> Command {
    match names.split_first() {
        Some((name, deeper)) => command.mut_subcommand(name, |command| with_settings(command, deeper, defaults)),
        None => command.mut_args(|flag| match defaults.get(flag.get_id()) {
            Some(values) => with_variable(flag).default_values(values),
            None => with_variable(flag),
        }),
    }
}

fn keys_of(command: &Command) -> Vec<String> {
    command.get_arguments().filter_map(key_of).chain(command.get_subcommands().flat_map(keys_of)).collect()
}

fn config_path(arguments: &[OsString]) -> Option<PathBuf> {
    let separate = arguments.windows(2).find(|pair| pair[0] == "--config").map(|pair| pair[1].clone());
    let joined = || arguments.iter().find_map(|argument| Some(argument.to_str()?.strip_prefix("--config=")?.into()));
    separate
        .or_else(joined)
        .or_else(|| std::env::var_os("NUMAWATCH_CONFIG"))
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

fn with_variable(flag: Arg) -> Arg {
    match flag.get_long().and_then(variable_in_use) {
        Some(variable) => flag.env(variable).hide_env(true),
        None => flag,
    }
}

/// The name of a flag's variable, if that is set. Templates often leave one empty to mean "not set".
pub(super) fn variable_in_use(flag: &str) -> Option<String> {
    let variable = format!("NUMAWATCH_{}", flag.to_uppercase().replace('-', "_"));
    std::env::var_os(&variable).is_some_and(|value| !value.is_empty()).then_some(variable)
}

fn flag_for<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|flag| key_of(flag).as_deref() == Some(key))
}

/// `node-name` becomes `nodeName`.
fn key_of(flag: &Arg) -> Option<String> {
    let mut words = flag.get_long()?.split('-');
    let first = words.next()?.to_owned();
    Some(words.fold(first, |key, word| key + &word[..1].to_uppercase() + &word[1..]))
}

fn unknown_key(path: &Path, key: &str, known: &BTreeSet<String>) -> InputError {
    let advice = match text::suggestion(key, known.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "keys are the flags of `numawatch COMMAND --help`, in camelCase".to_owned(),
    };
    InputError::malformed(path, format!("unknown key `{key}`; {advice}"))
}

/// A list is a repeated flag, and a map a repeated `KEY=VALUE`.
fn values_for(flag: &Arg, value: &Value) -> Result<Vec<String>, String> {
    if (value.is_array() || value.is_object()) && !matches!(flag.get_action(), ArgAction::Append) {
        return Err("expected a single value".into());
    }
    let mut values = Vec::new();
    match value {
        Value::Object(map) => {
            for (key, value) in map {
                values.extend(scalars(value)?.into_iter().map(|value| format!("{key}={value}")));
            }
        }
        other => values = scalars(other)?,
    }
    let parser = Arg::new("value").long("value").value_parser(flag.get_value_parser().clone());
    let checker = Command::new("config").no_binary_name(true).arg(parser.value_delimiter(flag.get_value_delimiter()));
    for value in &values {
        if let Err(error) = checker.clone().try_get_matches_from([format!("--value={value}")]) {
            let choices =
                flag.get_value_parser().possible_values().into_iter().flatten().filter(|choice| !choice.is_hide_set());
            let choices = text::join(choices.map(|choice| choice.get_name().to_owned()), ", ");
            let why = std::error::Error::source(&error).map_or(format!("choose from {choices}"), ToString::to_string);
            return Err(format!("{value:?} is not valid: {why}"));
        }
    }
    Ok(values)
}

fn scalars(value: &Value) -> Result<Vec<String>, String> {
    let scalar = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => Err("expected text, a number, true or false".to_owned()),
    };
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Array(items) => items.iter().map(scalar).collect(),
        single => Ok(vec![scalar(single)?]),
    }
}
