//! Sets of logical CPUs, and the kernel's `0-3,8` notation for them.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

/// Eight times the most that Linux supports. It keeps `0-4000000000` from eating all memory.
const MAX_CPU: u32 = 65_535;

/// A set of logical CPU numbers. It parses from, prints as and serializes to a list like `0-3,8`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CpuSet(
    /// Ascending, with no repeats. Most sets are one core, and need no allocation.
    SmallVec<[u32; 2]>,
);

/// Text that is not a CPU list.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a CPU number or range; expected a list like 0-3,8 with numbers up to {MAX_CPU}")]
pub struct CpuListError(String);

impl CpuSet {
    /// How many CPUs the set has.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether the set has no CPU.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the set has this CPU.
    pub fn contains(&self, cpu: u32) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }

    /// The CPUs in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().copied()
    }

    pub(crate) fn first(&self) -> Option<u32> {
        self.0.first().copied()
    }

    pub(crate) fn is_subset(&self, other: &Self) -> bool {
        self.iter().all(|cpu| other.contains(cpu))
    }

    pub(crate) fn is_disjoint(&self, other: &Self) -> bool {
        !self.iter().any(|cpu| other.contains(cpu))
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        let mut set = Self::default();
        set.extend(cpus);
        set
    }
}

impl Extend<u32> for CpuSet {
    fn extend<I: IntoIterator<Item = u32>>(&mut self, cpus: I) {
        let last_known = self.0.len().saturating_sub(1);
        self.0.extend(cpus);
        if !self.0[last_known..].is_sorted_by(|a, b| a < b) {
            self.0.sort();
            self.0.dedup();
        }
    }
}

impl BitAnd for &CpuSet {
    type Output = CpuSet;
    fn bitand(self, other: Self) -> CpuSet {
        self.iter().filter(|cpu| other.contains(*cpu)).collect()
    }
}

impl BitOr for &CpuSet {
    type Output = CpuSet;
    fn bitor(self, other: Self) -> CpuSet {
        self.iter().chain(other.iter()).collect()
    }
}

impl Sub for &CpuSet {
    type Output = CpuSet;
    fn sub(self, other: Self) -> CpuSet {
        self.iter().filter(|cpu| !other.contains(*cpu)).collect()
    }
}

impl FromStr for CpuSet {
    type Err = CpuListError;

    fn from_str(list: &str) -> Result<Self, CpuListError> {
        // Some kernels end their lists with a NUL byte.
        let list = list.trim_matches(|c: char| c.is_whitespace() || c == '\0');
        let number = |text: &str| text.trim().parse::<u32>().ok().filter(|&cpu| cpu <= MAX_CPU);
        let mut ranges = SmallVec::<[_; 2]>::new();
        for part in list.split_terminator(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (number(first), number(last)) {
                (Some(first), Some(last)) if first <= last => ranges.push((first, last)),
                _ => return Err(CpuListError(part.chars().take(40).collect())),
            }
        }
        // Each CPU is visited once, however often the list repeats a range.
        ranges.sort_unstable();
        let mut cpus = SmallVec::<[u32; 2]>::new();
        for (first, last) in ranges {
            let unseen = cpus.last().map_or(0, |highest| highest + 1);
            cpus.extend(first.max(unseen)..=last);
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cpus = self.iter().peekable();
        let mut separator = "";
        while let Some(first) = cpus.next() {
            let mut last = first;
            while let Some(next) = cpus.next_if(|&cpu| cpu - 1 == last) {
                last = next;
            }
            write!(f, "{separator}{first}")?;
            if last > first {
                write!(f, "-{last}")?;
            }
            separator = ",";
        }
        Ok(())
    }
}

impl fmt::Debug for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{self}]")
    }
}

impl Serialize for CpuSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for CpuSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::base::input::scalar(deserializer, "a CPU list like 0-3,8")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn lists_read_as_the_kernel_writes_them() {
        for (text, printed) in [("0-3,8\n", "0-3,8"), ("", ""), ("0-1\n\0", "0-1"), ("5, 1-2,2-4", "1-5")] {
            assert_eq!(text.parse::<CpuSet>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn nonsense_and_huge_ranges_are_refused() {
        for text in ["3-1", "a", "1,,2", "-1", "0-4000000000"] {
            assert!(text.parse::<CpuSet>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn a_printed_set_reads_back(cpus in prop::collection::vec(0u32..64, 0..40)) {
            let set: CpuSet = cpus.into_iter().collect();
            prop_assert_eq!(set.to_string().parse::<CpuSet>().unwrap(), set);
        }

        #[test]
        fn sets_behave_as_the_standard_ones(lists in prop::array::uniform2(prop::collection::vec(0u32..12, 0..8))) {
            let [a, b] = lists.clone().map(CpuSet::from_iter);
            let [plain_a, plain_b] = lists.clone().map(BTreeSet::from_iter);
            let mut extended = a.clone();
            extended.extend(lists[1].iter().copied());
            let ours = [&a & &b, &a - &b, &a | &b, extended].map(|set| Vec::from_iter(set.iter()));
            let plain = [&plain_a & &plain_b, &plain_a - &plain_b, &plain_a | &plain_b, &plain_a | &plain_b];
            prop_assert_eq!(ours, plain.map(Vec::from_iter));
            prop_assert_eq!(a.is_subset(&b), plain_a.is_subset(&plain_b));
            prop_assert_eq!(a.is_disjoint(&b), plain_a.is_disjoint(&plain_b));
        }
    }
}
