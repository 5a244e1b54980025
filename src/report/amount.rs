//! Quantities that remember their notation, so that the report spells them as Kubernetes would.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::units::{Quantity, ResourceList, is_memory};

pub(crate) type Amounts = BTreeMap<String, Amount>;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Amount {
    pub value: Quantity,
    notation: Notation,
}

#[derive(Clone, Copy, Debug, Default)]
enum Notation {
    /// `129M`
    #[default]
    Decimal,
    /// `123Mi`
    Binary,
    /// `129e6`
    Exponent,
}

impl Amount {
    /// For a figure that no one wrote: bytes are binary, the rest is decimal.
    pub(super) fn of(resource: &str, value: Quantity) -> Self {
        Self { value, notation: if is_memory(resource) { Notation::Binary } else { Notation::Decimal } }
    }

    /// Another value in this amount's notation.
    pub(super) fn with(self, value: Quantity) -> Self {
        Self { value, ..self }
    }

    /// As in Kubernetes, a sum keeps the notation of its first term that is not zero.
    pub(super) fn plus(self, other: Self) -> Self {
        if self.value.is_zero() { other } else { self.with(self.value + other.value) }
    }
}

pub(super) fn values(amounts: &Amounts) -> ResourceList {
    amounts.iter().map(|(name, amount)| (name.clone(), amount.value)).collect()
}

impl FromStr for Amount {
    type Err = <Quantity as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let notation = match text.chars().next_back() {
            Some('i') => Notation::Binary,
            Some('0'..='9') if text.contains(['e', 'E']) => Notation::Exponent,
            _ => Notation::Decimal,
        };
        Ok(Self { value: text.parse()?, notation })
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.notation {
            Notation::Decimal => self.value.fmt(f),
            Notation::Binary => f.write_str(&self.value.binary()),
            Notation::Exponent => f.write_str(&self.value.with_exponent()),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::base::input::scalar(deserializer, "a quantity")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_is_spelled_like_its_first_term_that_is_not_zero() {
        for (terms, sum) in [
            ("0 512Mi 1.5Gi", "2Gi"),
            ("0.5 1", "1500m"),
            ("1G 1Ki", "1000001024"),
            ("1Ki 1024k", "1001Ki"),
            ("1Gi 100m", "1073741824100m"),
            ("129e6 1M", "130e6"),
            ("5E-1 1", "1500e-3"),
            ("1e3 1", "1001"),
            ("1E 1E", "2E"),
        ] {
            let total = terms.split(' ').map(|term| term.parse().unwrap()).fold(Amount::default(), Amount::plus);
            assert_eq!(total.to_string(), sum, "{terms}");
        }
    }
}
