//! Text for people: safe to print, and short to read.

use std::borrow::Cow;
use std::fmt::Display;

/// Spells out control and text-direction characters, so outside text cannot drive a terminal or forge a line.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{200E}' | '\u{200F}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Bytes to one decimal, such as `15.7Gi`. It rounds down, so what it calls free does fit.
pub(crate) fn bytes(count: u64) -> String {
    let step = count.max(1).ilog(1024);
    to_one_decimal(count, 1024u64.pow(step), ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][step as usize])
}

/// A rate of CPU use, such as `250m` or `1.5`.
pub(crate) fn cores(nanocores: u64) -> String {
    const CORE: u64 = 1_000_000_000;
    if nanocores == 0 || nanocores >= CORE {
        to_one_decimal(nanocores, CORE, "")
    } else {
        to_one_decimal(nanocores, CORE / 1000, "m")
    }
}

fn to_one_decimal(count: u64, unit: u64, suffix: &str) -> String {
    let tenths = u128::from(count) * 10 / u128::from(unit);
    match tenths % 10 {
        0 => format!("{}{suffix}", tenths / 10),
        tenth => format!("{}.{tenth}{suffix}", tenths / 10),
    }
}

pub(crate) fn join(items: impl IntoIterator<Item: Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The first few names, and how many more there are.
pub(crate) fn some_of(names: impl IntoIterator<Item: Display>) -> String {
    const MOST_NAMES_SHOWN: usize = 10;
    let mut names = names.into_iter();
    let shown = join(names.by_ref().take(MOST_NAMES_SHOWN), ", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// An error and its causes on one line, without the repeats that wrapped errors bring.
pub(crate) fn error_chain(error: &dyn std::error::Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

/// A problem and, where one is known, its fix as a second sentence.
pub(crate) fn with_fix(problem: impl Display, fix: Option<&str>) -> String {
    fix.map_or_else(|| problem.to_string(), |fix| format!("{problem}. {fix}"))
}

/// The known word closest to a mistyped one, if any is close.
pub(crate) fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |word: &str| word.to_lowercase().replace(['-', '_'], "");
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&plain(typed), &plain(word)), word));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_spelled_out() {
        assert_eq!(printable("a\x1b[2Jb\nポ\u{202E}"), "a\\u{1b}[2Jb\\nポ\\u{202e}");
    }

    #[test]
    fn less_than_a_core_is_in_millicores() {
        assert_eq!([0, 400_000, 250_000_000, 15_500_000_000].map(cores), ["0", "0.4m", "250m", "15.5"]);
    }

    #[test]
    fn bytes_are_never_rounded_up() {
        assert_eq!([0, 1023, 1 << 30, (16 << 30) - 1, u64::MAX].map(bytes), ["0", "1023", "1Gi", "15.9Gi", "15.9Ei"]);
    }
}
