//! A set of device IDs that stays small at a million. GPU sharing lists that many, each a GPU's UUID and a counter.

use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;
use std::{cmp, fmt, ops};

use serde::de::{self, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// In bytes. The device plugin API allows 63, and the kubelet does not check.
const LONGEST_ID: usize = 4096;
/// A larger set is written packed. Each pod of a full node can have one this large, and they must all fit in a snapshot.
pub(super) const MOST_SPELLED_OUT: u64 = 256;
/// How many IDs are held whole while a set is built.
const BATCH: usize = 1 << 15;
/// The character that stands for a length of zero. Those just above it need no escape in JSON.
const ZERO: u32 = '#' as u32;

/// Sorted and front-coded: each ID is one character for how many bytes it shares with the one before it, one for how
/// many follow, and those bytes.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct IdSet {
    packed: Arc<String>,
    len: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("a device ID is over the limit of {LONGEST_ID} bytes")]
pub(crate) struct IdTooLong;

impl IdSet {
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = String> {
        let mut cursor = Cursor::over(&self.packed);
        std::iter::from_fn(move || cursor.advance().map(str::to_owned))
    }

    /// Whether each ID is in one of these sets.
    pub(crate) fn is_within<'a>(&self, sets: impl IntoIterator<Item = &'a Self>) -> bool {
        let (mut ours, mut tests) = (Cursor::over(&self.packed), Vec::from_iter(sets.into_iter().map(Self::has)));
        std::iter::from_fn(|| ours.advance().map(|id| tests.iter_mut().any(|has| has(id)))).all(|is_found| is_found)
    }

    pub(crate) fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let sets: Vec<&Self> = sets.into_iter().filter(|set| !set.is_empty()).collect();
        if let [only] = sets[..] {
            return only.clone();
        }
        let mut cursors: BinaryHeap<_> =
            sets.iter().filter_map(|set| Cursor::at_first(set)).map(cmp::Reverse).collect();
        let mut packer = Packer::default();
        while let Some(mut lowest) = cursors.peek_mut() {
            packer.push(&lowest.0.id);
            if lowest.0.advance().is_none() {
                PeekMut::pop(lowest);
            }
        }
        packer.finish()
    }

    /// A test for IDs that are asked about in ascending order.
    fn has(&self) -> impl FnMut(&str) -> bool {
        let mut cursor = Cursor::at_first(self);
        move |id| {
            while cursor.as_ref().is_some_and(|cursor| *cursor.id < *id) {
                cursor.take_if(|cursor| cursor.advance().is_none());
            }
            cursor.as_ref().is_some_and(|cursor| cursor.id == id)
        }
    }

    /// The IDs that `other` has too, or else those that it lacks.
    fn sifted(&self, other: &Self, keeps_shared: bool) -> Self {
        if other.is_empty() || self == other {
            return if other.is_empty() == keeps_shared { Self::default() } else { self.clone() };
        }
        let (mut ours, mut other_has, mut packer) = (Cursor::over(&self.packed), other.has(), Packer::default());
        while let Some(id) = ours.advance() {
            if other_has(id) == keeps_shared {
                packer.push(id);
            }
        }
        packer.finish()
    }
}

impl ops::BitAnd for &IdSet {
    type Output = IdSet;

    fn bitand(self, other: Self) -> IdSet {
        if self.len <= other.len { self.sifted(other, true) } else { other.sifted(self, true) }
    }
}

impl ops::Sub for &IdSet {
    type Output = IdSet;

    fn sub(self, other: Self) -> IdSet {
        self.sifted(other, false)
    }
}

impl fmt::Debug for IdSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

/// Takes IDs in any order, and packs them a batch at a time.
#[derive(Default)]
pub(crate) struct IdSetBuilder {
    batch: Vec<String>,
    packed: Vec<IdSet>,
}

impl IdSetBuilder {
    pub(crate) fn add(&mut self, id: String) -> Result<(), IdTooLong> {
        if id.len() > LONGEST_ID {
            return Err(IdTooLong);
        }
        self.batch.push(id);
        if self.batch.len() == BATCH {
            self.pack();
        }
        Ok(())
    }

    pub(super) fn add_all(&mut self, ids: IdSet) {
        self.packed.push(ids);
    }

    pub(crate) fn finish(mut self) -> IdSet {
        self.pack();
        IdSet::union(&self.packed)
    }

    fn pack(&mut self) {
        let mut packer = Packer::default();
        self.batch.sort_unstable();
        self.batch.drain(..).for_each(|id| packer.push(&id));
        self.packed.push(packer.finish());
    }
}

/// Takes IDs in ascending order, repeats included.
#[derive(Default)]
struct Packer {
    packed: String,
    last: String,
    len: u64,
}

impl Packer {
    fn push(&mut self, id: &str) {
        if self.len > 0 && self.last == id {
            return;
        }
        let (shared, rest) = id.split_at(id.floor_char_boundary(common_prefix(self.last.as_bytes(), id.as_bytes())));
        for part in [shared, rest] {
            self.packed.push(char::from_u32(ZERO + part.len() as u32).expect("an ID's length is bounded"));
        }
        self.packed.push_str(rest);
        self.last.replace_range(shared.len().., rest);
        self.len += 1;
    }

    fn finish(mut self) -> IdSet {
        self.packed.shrink_to_fit();
        IdSet { packed: self.packed.into(), len: self.len }
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let (mut shared, most) = (0, a.len().min(b.len()));
    for step in [16, 1] {
        while shared + step <= most && a[shared..shared + step] == b[shared..shared + step] {
            shared += step;
        }
    }
    shared
}

/// Cursors are ordered by the ID that they are at.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cursor<'a> {
    id: String,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    fn over(packed: &'a str) -> Self {
        Self { id: String::new(), rest: packed }
    }

    fn at_first(set: &'a IdSet) -> Option<Self> {
        let mut cursor = Self::over(&set.packed);
        cursor.advance()?;
        Some(cursor)
    }

    /// `None` at the end, and where the text is not a packed set.
    fn advance(&mut self) -> Option<&str> {
        let mut text = self.rest.chars();
        let mut length = || Some(u32::from(text.next()?).checked_sub(ZERO)? as usize);
        let (shared, own) = (length()?, length()?);
        let (own, rest) = text.as_str().split_at_checked(own)?;
        self.id.truncate(self.id.get(..shared)?.len());
        self.id.push_str(own);
        self.rest = rest;
        Some(&self.id)
    }
}

impl Serialize for IdSet {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.len > MOST_SPELLED_OUT { to.serialize_str(&self.packed) } else { to.collect_seq(self.iter()) }
    }
}

impl<'de> Deserialize<'de> for IdSet {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Visitor)
    }
}

struct Visitor;

impl<'de> de::Visitor<'de> for Visitor {
    type Value = IdSet;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of device IDs")
    }

    /// Go's empty list.
    fn visit_unit<E>(self) -> Result<IdSet, E> {
        Ok(IdSet::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut ids: A) -> Result<IdSet, A::Error> {
        let mut builder = IdSetBuilder::default();
        while let Some(id) = ids.next_element()? {
            builder.add(id).map_err(de::Error::custom)?;
        }
        Ok(builder.finish())
    }

    fn visit_str<E: de::Error>(self, packed: &str) -> Result<IdSet, E> {
        let (mut cursor, mut packer) = (Cursor::over(packed), Packer::default());
        while let Some(id) = cursor.advance().filter(|id| id.len() <= LONGEST_ID && **id >= *packer.last) {
            packer.push(id);
        }
        let set = packer.finish();
        if *set.packed == packed { Ok(set) } else { Err(E::custom("the packed device IDs are damaged")) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::parsed;

    #[test]
    fn a_shared_gpus_ids_take_a_few_bytes_each_in_memory_and_in_json() {
        let count = BATCH as u64 + 1000;
        let ids = (0..count).map(|n| format!("GPU-8a3f0c1e-52b7-4d19-a6c4-7e90b2d5f13{}::{}", n % 8, n * 7919 % count));
        let set: IdSet = parsed(json!(ids.clone().collect::<Vec<_>>()));

        assert!(set.iter().eq(ids.collect::<BTreeSet<_>>()));
        assert!((json!(set).to_string().len() as u64) < 5 * count);
        assert_eq!(parsed::<IdSet>(json!(set)), set);
    }

    #[test]
    fn a_damaged_set_and_an_endless_id_are_refused() {
        let (cut_short, unsorted, shares_too_much) = (json!("#%a"), json!("#$b#$a"), json!("#$a&$b"));
        for damaged in [cut_short, unsorted, shares_too_much, json!(["x".repeat(LONGEST_ID + 1)])] {
            assert!(IdSet::deserialize(&damaged).is_err(), "{damaged}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_is_a_set_of_strings(lists in prop::array::uniform2(prop::collection::vec(id(), 0..12))) {
            let [a, b] = lists.clone().map(|ids| parsed::<IdSet>(json!(ids)));
            let [plain_a, plain_b] = lists.map(BTreeSet::from_iter);
            prop_assert_eq!(json!(IdSet::union([&a, &b, &a])), json!(&plain_a | &plain_b));
            prop_assert_eq!(json!(&a & &b), json!(&plain_a & &plain_b));
            prop_assert_eq!(json!(&a - &b), json!(&plain_a - &plain_b));
            prop_assert_eq!((a.len(), a.is_within([&b])), (plain_a.len() as u64, plain_a.is_subset(&plain_b)));
        }
    }

    /// Two of the parts start with the same byte.
    fn id() -> impl Strategy<Value = String> {
        let part = prop::sample::select(&["a", "é", "è", "0123456789abcdef"][..]);
        prop::collection::vec(part, 0..3).prop_map(|parts| parts.concat())
    }
}
