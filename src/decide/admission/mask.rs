//! Sets of zones.

use std::ops::{BitAnd, BitOr, Sub};

/// Bit `i` stands for the zone with the `i`-th lowest ID, so masks compare as the kubelet's do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mask(u64);

impl Mask {
    pub const EMPTY: Self = Self(0);
    pub const MAX_ZONES: usize = u64::BITS as usize;

    pub fn only(zone: usize) -> Self {
        Self(1 << zone)
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn touches(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn includes(self, other: Self) -> bool {
        (other - self).is_empty()
    }

    pub fn highest(self) -> Option<usize> {
        self.0.checked_ilog2().map(|zone| zone as usize)
    }

    /// The zones in ascending order.
    pub fn iter(self) -> impl Iterator<Item = usize> {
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
