//! Durations as Kubernetes users write them: `500ms`, `10s`, `1m0s`.

use std::time::Duration;

/// Long enough for any timer, and short enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    let has_digits = text.contains(|c: char| c.is_ascii_digit());
    match text.parse::<kube::core::Duration>() {
        Ok(parsed) if has_digits && !parsed.is_negative() => {
            Some(parsed.into()).filter(|duration| *duration <= LONGEST).ok_or(format!("{text:?} is over ten years"))
        }
        _ => Err(format!("{text:?} is not a duration; write it like 500ms, 10s or 1m30s")),
    }
}

/// To the nearest second, in Go's notation.
pub(crate) fn format_duration(duration: Duration) -> String {
    let seconds = duration.as_secs_f64().round() as u64;
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, s) => format!("{s}s"),
        (0, m, s) => format!("{m}m{s}s"),
        (h, m, s) => format!("{h}h{m}m{s}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_are_read() {
        for (text, millis) in [("0", 0), ("500ms", 500), ("1m0s", 60_000), ("1.5h", 5_400_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "10", "-1s", "s", "1d", "1..s", "99999999999999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_print_as_go_prints_them() {
        let printed = [0, 59_600, 3_661_000].map(|millis| format_duration(Duration::from_millis(millis)));
        assert_eq!(printed, ["0s", "1m0s", "1h1m1s"]);
    }
}
