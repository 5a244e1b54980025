//! Sets of logical CPUs, and the kernel's `0-3,8` notation for them.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

/// Eight times the most that Linux supports. It keeps `0-4000000000` from eating all memory.
const MAX_CPU: u32 = 65_535;

/// A set of logical CPU numbers. It parses from, prints as and serializes to a list like `0-3,8`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct CpuSet(
    /// Ascending, and none is empty. The two threads of a core need no allocation.
    SmallVec<[Word; 2]>,
);

/// The 64 CPUs from `base` on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Word {
    base: u32,
    bits: u64,
}

impl Word {
    fn of(cpu: u32) -> Self {
        Self { base: cpu - cpu % u64::BITS, bits: 1 << (cpu % u64::BITS) }
    }
}

/// Text that is not a CPU list.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a CPU number or range; expected a list like 0-3,8 with numbers up to {MAX_CPU}")]
pub struct CpuListError(String);

impl CpuSet {
    /// How many CPUs the set has.
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.bits.count_ones() as usize).sum()
    }

    /// Whether the set has no CPU.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the set has this CPU.
    pub fn contains(&self, cpu: u32) -> bool {
        self.share_of(Word::of(cpu)) != 0
    }

    /// The CPUs in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().flat_map(|word| {
            let without_lowest = |bits: &u64| Some(bits & (bits - 1)).filter(|rest| *rest != 0);
            std::iter::successors(Some(word.bits), without_lowest).map(|bits| word.base + bits.trailing_zeros())
        })
    }

    pub(crate) fn first(&self) -> Option<u32> {
        self.iter().next()
    }

    pub(crate) fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().all(|word| other.share_of(*word) == word.bits)
    }

    pub(crate) fn is_disjoint(&self, other: &Self) -> bool {
        self.count_in(other) == 0
    }

    /// How many of its CPUs the other set has too.
    pub(crate) fn count_in(&self, other: &Self) -> usize {
        self.0.iter().map(|word| other.share_of(*word).count_ones() as usize).sum()
    }

    fn place_of(&self, word: Word) -> Result<usize, usize> {
        self.0.binary_search_by_key(&word.base, |own| own.base)
    }

    fn share_of(&self, word: Word) -> u64 {
        self.place_of(word).map_or(0, |place| self.0[place].bits & word.bits)
    }

    fn add(&mut self, word: Word) {
        match self.place_of(word) {
            Ok(place) => self.0[place].bits |= word.bits,
            Err(place) => self.0.insert(place, word),
        }
    }

    fn keeping(&self, bits: impl Fn(Word) -> u64) -> Self {
        Self(self.0.iter().map(|word| Word { bits: bits(*word), ..*word }).filter(|word| word.bits != 0).collect())
    }
}

/// As lists of CPUs, so disjoint sets go by their lowest.
impl Ord for CpuSet {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.iter().cmp(other.iter()) }
    }
}

impl PartialOrd for CpuSet {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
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
        cpus.into_iter().for_each(|cpu| self.add(Word::of(cpu)));
    }
}

impl BitAnd for &CpuSet {
    type Output = CpuSet;
    fn bitand(self, other: Self) -> CpuSet {
        self.keeping(|word| other.share_of(word))
    }
}

impl BitOr for &CpuSet {
    type Output = CpuSet;
    fn bitor(self, other: Self) -> CpuSet {
        let mut both = self.clone();
        other.0.iter().for_each(|word| both.add(*word));
        both
    }
}

impl Sub for &CpuSet {
    type Output = CpuSet;
    fn sub(self, other: Self) -> CpuSet {
        self.keeping(|word| word.bits & !other.share_of(word))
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
        let (mut cpus, mut unseen) = (Self::default(), 0);
        for (first, last) in ranges {
            cpus.extend(first.max(unseen)..=last);
            unseen = unseen.max(last + 1);
        }
        Ok(cpus)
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

    /// Few enough to meet, on both sides of the words' bounds.
    fn cpu() -> impl Strategy<Value = u32> {
        prop::sample::select(&[0, 1, 2, 62, 63, 64, 65, 127, 128, 300, u32::MAX][..])
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn a_printed_set_reads_back(cpus in prop::collection::vec(0u32..200, 0..120)) {
            let set: CpuSet = cpus.into_iter().collect();
            prop_assert_eq!(set.to_string().parse::<CpuSet>().unwrap(), set);
        }

        #[test]
        fn sets_behave_as_the_standard_ones(lists in prop::array::uniform2(prop::collection::vec(cpu(), 0..8))) {
            let [a, b] = lists.clone().map(CpuSet::from_iter);
            let [plain_a, plain_b] = lists.clone().map(BTreeSet::from_iter);
            let mut extended = a.clone();
            extended.extend(lists[1].iter().copied());
            let ours = [&a & &b, &a - &b, &a | &b, extended].map(|set| Vec::from_iter(set.iter()));
            let plain = [&plain_a & &plain_b, &plain_a - &plain_b, &plain_a | &plain_b, &plain_a | &plain_b];
            prop_assert_eq!(ours, plain.map(Vec::from_iter));
            prop_assert_eq!(a.is_subset(&b), plain_a.is_subset(&plain_b));
            prop_assert_eq!(a.is_disjoint(&b), plain_a.is_disjoint(&plain_b));
            prop_assert_eq!((a.len(), a.count_in(&b)), (plain_a.len(), plain_a.intersection(&plain_b).count()));
            prop_assert_eq!((a.cmp(&b), a.contains(64)), (plain_a.cmp(&plain_b), plain_a.contains(&64)));
        }
    }
}
