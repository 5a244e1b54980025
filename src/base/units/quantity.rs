//! Kubernetes quantities, held exactly.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const NANOS: u128 = 1_000_000_000;
/// Kubernetes holds no larger quantity.
const MAX_NANOS: u128 = i64::MAX as u128 * NANOS;
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// Amounts by resource name.
pub(crate) type ResourceList = BTreeMap<String, Quantity>;

/// An amount that is not negative, in billionths like Kubernetes' own. Sums saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Quantity(u128);

#[derive(Debug, thiserror::Error)]
#[error("{text:?} {problem}")]
pub(crate) struct QuantityError {
    text: String,
    problem: &'static str,
}

impl Quantity {
    pub(crate) const ZERO: Self = Self(0);

    pub(crate) fn whole(units: u64) -> Self {
        Self((u128::from(units) * NANOS).min(MAX_NANOS))
    }

    pub(crate) fn from_millis(millis: u64) -> Self {
        Self(u128::from(millis) * 1_000_000)
    }

    /// Whole units, rounded up as Kubernetes rounds.
    pub(crate) fn value(self) -> u64 {
        u64::try_from(self.0.div_ceil(NANOS)).unwrap_or(u64::MAX)
    }

    /// The whole units that are left once `taken` has gone, rounded down.
    pub(crate) fn whole_units_above(self, taken: Self) -> u64 {
        u64::try_from(self.0.saturating_sub(taken.0) / NANOS).unwrap_or(u64::MAX)
    }

    /// Thousandths, rounded up as Kubernetes rounds.
    pub(crate) fn millis(self) -> u64 {
        u64::try_from(self.0.div_ceil(1_000_000)).unwrap_or(u64::MAX)
    }

    pub(crate) fn nanos(self) -> u64 {
        u64::try_from(self.0).unwrap_or(u64::MAX)
    }

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub(crate) fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn is_whole(self) -> bool {
        self.0.is_multiple_of(NANOS)
    }

    /// The exact amount with the largest binary suffix that leaves no fraction, such as `1536Mi`.
    pub(crate) fn binary(self) -> String {
        if self.is_zero() || !self.is_whole() {
            return self.to_string();
        }
        let (digits, suffix) = fold(self.0 / NANOS, 1024, &BINARY_SUFFIXES);
        format!("{digits}{suffix}")
    }

    /// The decimal form with a power of ten in place of its suffix, such as `129e6`.
    pub(crate) fn with_exponent(self) -> String {
        let (digits, suffix) = fold(self.0, 1000, &DECIMAL_SUFFIXES);
        match scale(suffix) {
            Some((_, exponent)) if exponent != 0 && digits != 0 => format!("{digits}e{exponent}"),
            _ => digits.to_string(),
        }
    }
}

fn fold(mut digits: u128, base: u128, suffixes: &[&'static str]) -> (u128, &'static str) {
    let mut step = 0;
    while digits.is_multiple_of(base) && step + 1 < suffixes.len() {
        digits /= base;
        step += 1;
    }
    (digits, suffixes[step])
}

/// Kubernetes' canonical decimal form: `1500m`, `1k`, `1073741824`.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        let (digits, suffix) = fold(self.0, 1000, &DECIMAL_SUFFIXES);
        write!(f, "{digits}{suffix}")
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let error = |problem| QuantityError { text: text.chars().take(40).collect(), problem };
        let malformed = || error("is not a quantity; write it like 2, 500m, 1.5Gi or 1e3");
        let trimmed = text.trim();
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (integer, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [integer, fraction].concat().parse().map_err(|_| malformed())?;
        let (factor, exponent) = scale(suffix).ok_or_else(malformed)?;
        if digits == 0 {
            return Ok(Self::ZERO);
        }
        if trimmed.starts_with('-') {
            return Err(error("is negative; a quantity here must be 0 or more"));
        }
        let shift = i64::from(exponent) + 9 - fraction.len() as i64;
        let power = u32::try_from(shift.unsigned_abs()).ok().and_then(|shift| 10u128.checked_pow(shift));
        let nanos = match (digits.checked_mul(factor), power) {
            (None, _) => None,
            (Some(digits), Some(power)) if shift < 0 => Some(digits.div_ceil(power)),
            (Some(_), None) if shift < 0 => Some(1),
            (Some(digits), power) => power.and_then(|power| digits.checked_mul(power)),
        };
        Ok(Self(nanos.map_or(MAX_NANOS, |nanos| nanos.min(MAX_NANOS))))
    }
}

/// What a suffix stands for: a factor and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    if let Some(step) = BINARY_SUFFIXES.iter().position(|&known| known == suffix) {
        return Some((1 << (10 * step), 0));
    }
    if let Some(step) = DECIMAL_SUFFIXES.iter().position(|&known| known == suffix) {
        return Some((1, 3 * step as i32 - 9));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

impl Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).min(MAX_NANOS))
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::base::input::scalar(deserializer, "a quantity like 2, 500m or 1Gi")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn every_notation_gives_the_exact_amount() {
        for (text, millis) in [("0.5", 500), (".5", 500), ("500m", 500), ("1e3", 1_000_000), ("+2", 2000), ("1n", 1)] {
            assert_eq!(quantity(text).millis(), millis, "{text}");
        }
        for (text, bytes) in
            [("1G", 1_000_000_000), ("1.5Gi", 3 << 29), ("1.1Gi", 1_181_116_007), ("1E", 10u64.pow(18))]
        {
            assert_eq!(quantity(text).value(), bytes, "{text}");
        }
        assert!(!quantity("1.1Gi").is_whole());
    }

    #[test]
    fn extremes_are_capped_as_kubernetes_caps_them() {
        assert_eq!(quantity("9999Ei").value(), i64::MAX as u64);
        assert_eq!(quantity("1e2000000000").value(), i64::MAX as u64);
        assert_eq!(quantity("1e-2000000000").to_string(), "1n");
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "Gi", "1gb", "1 Gi", "1K", "-1", "1.2.3", "1e", "0x10"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn whole_amounts_print_as_the_go_library_prints_them() {
        for (units, text) in crate::testing::vectors::<Vec<(u64, String)>>("decimalQuantity") {
            assert_eq!(Quantity::whole(units).to_string(), text);
            assert_eq!(quantity(&text).value(), units);
        }
    }

    #[test]
    fn page_sizes_are_named_as_the_kubelet_names_them() {
        let names = [64 << 10, 32 << 20, 512 << 20, 16 << 30].map(crate::base::units::hugepages_name);
        assert_eq!(names, ["hugepages-64Ki", "hugepages-32Mi", "hugepages-512Mi", "hugepages-16Gi"]);
    }
}
