//! Zones by rank: the first is the NUMA node with the lowest kernel ID, and there are no gaps.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Prints as `node-1`. The scheduler plugin uses the number as a position, so it is a rank and never a kernel ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ZoneName(pub usize);

impl fmt::Display for ZoneName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node-{}", self.0)
    }
}

/// A set of zones, with a bit for each rank, so masks compare as the kubelet's do. It serializes as a list of ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mask(u64);

impl Mask {
    pub(crate) const EMPTY: Self = Self(0);
    pub(crate) const MAX_ZONES: usize = u64::BITS as usize;

    pub(crate) fn only(zone: usize) -> Self {
        Self(1 << zone)
    }

    pub(crate) fn first(count: usize) -> Self {
        Self(if count < Self::MAX_ZONES { (1 << count) - 1 } else { u64::MAX })
    }

    pub(crate) fn has(self, zone: usize) -> bool {
        zone < Self::MAX_ZONES && self.touches(Self::only(zone))
    }

    pub(crate) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn touches(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn includes(self, other: Self) -> bool {
        (other - self).is_empty()
    }

    pub(crate) fn highest(self) -> Option<usize> {
        self.0.checked_ilog2().map(|zone| zone as usize)
    }

    /// The zones in ascending order.
    pub(crate) fn iter(self) -> impl Iterator<Item = usize> {
        let without_lowest = |bits: &u64| Some(bits & bits.wrapping_sub(1));
        let tails = std::iter::successors(Some(self.0), without_lowest);
        tails.take_while(|bits| *bits != 0).map(|bits| bits.trailing_zeros() as usize)
    }
}

impl FromIterator<usize> for Mask {
    fn from_iter<I: IntoIterator<Item = usize>>(zones: I) -> Self {
        zones.into_iter().map(Self::only).collect()
    }
}

/// The union.
impl FromIterator<Self> for Mask {
    fn from_iter<I: IntoIterator<Item = Self>>(masks: I) -> Self {
        masks.into_iter().fold(Self::EMPTY, BitOr::bitor)
    }
}

impl Serialize for Mask {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Mask {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let only = |zone| {
            (zone < Self::MAX_ZONES)
                .then(|| Self::only(zone))
                .ok_or_else(|| D::Error::custom("a zone's rank is too high"))
        };
        Vec::<usize>::deserialize(deserializer)?.into_iter().map(only).collect()
    }
}

impl BitAnd for Mask {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Mask {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for Mask {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
