//! One resource's devices, and the NUMA nodes that each is on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::{self, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::id_set::{IdSet, IdSetBuilder, IdTooLong, MOST_SPELLED_OUT};
use crate::base::units::NodeId;

/// Empty for a device without topology.
type Nodes = BTreeSet<NodeId>;

/// The IDs by their nodes. Each is in one group, and no group is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct DeviceIds(BTreeMap<Nodes, IdSet>);

impl DeviceIds {
    fn len(&self) -> u64 {
        self.0.values().map(IdSet::len).sum()
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = (&Nodes, &IdSet)> {
        self.0.iter()
    }

    pub(crate) fn ids(&self) -> IdSet {
        IdSet::union(self.0.values())
    }

    /// Every ID spelled out, which is costly for a large set.
    pub(crate) fn to_map(&self) -> BTreeMap<String, Nodes> {
        self.groups().flat_map(|(nodes, ids)| ids.iter().map(|id| (id, nodes.clone()))).collect()
    }

    /// By ID alone.
    pub(crate) fn is_subset(&self, other: &Self) -> bool {
        self == other || self.0.values().all(|ids| ids.is_within(other.0.values()))
    }

    pub(crate) fn union<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut by_nodes = BTreeMap::<_, Vec<_>>::new();
        for (nodes, ids) in parts.into_iter().flat_map(Self::groups) {
            by_nodes.entry(nodes).or_default().push(ids);
        }
        by_nodes.into_iter().map(|(nodes, sets)| (nodes.clone(), IdSet::union(sets))).collect()
    }

    fn put(&mut self, nodes: Nodes, ids: IdSet) {
        if !ids.is_empty() {
            let group = self.0.entry(nodes).or_default();
            *group = IdSet::union([group, &ids]);
        }
    }
}

/// An ID that comes several times is on all the nodes that it comes with.
impl FromIterator<(Nodes, IdSet)> for DeviceIds {
    fn from_iter<I: IntoIterator<Item = (Nodes, IdSet)>>(groups: I) -> Self {
        let mut all = Self::default();
        for (nodes, mut ids) in groups {
            for (known_nodes, known) in std::mem::take(&mut all.0) {
                let both = &known & &ids;
                ids = &ids - &both;
                all.put(known_nodes.clone(), &known - &both);
                all.put(&known_nodes | &nodes, both);
            }
            all.put(nodes, ids);
        }
        all
    }
}

#[derive(Default)]
pub(crate) struct DeviceIdsBuilder(BTreeMap<Nodes, IdSetBuilder>);

impl DeviceIdsBuilder {
    pub(crate) fn add(&mut self, nodes: Nodes, ids: impl IntoIterator<Item = String>) -> Result<(), IdTooLong> {
        let group = self.0.entry(nodes).or_default();
        ids.into_iter().try_for_each(|id| group.add(id))
    }

    pub(crate) fn finish(self) -> DeviceIds {
        self.0.into_iter().map(|(nodes, ids)| (nodes, ids.finish())).collect()
    }
}

/// A map from ID to nodes. Where that would be too large, a list of `[nodes, ids]`.
impl Serialize for DeviceIds {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.len() > MOST_SPELLED_OUT { to.collect_seq(&self.0) } else { self.to_map().serialize(to) }
    }
}

impl<'de> Deserialize<'de> for DeviceIds {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Visitor)
    }
}

struct Visitor;

impl<'de> de::Visitor<'de> for Visitor {
    type Value = DeviceIds;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from device IDs to their NUMA nodes")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut devices: A) -> Result<DeviceIds, A::Error> {
        let mut builder = DeviceIdsBuilder::default();
        while let Some((id, nodes)) = devices.next_entry()? {
            builder.add(nodes, [id]).map_err(de::Error::custom)?;
        }
        Ok(builder.finish())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut groups: A) -> Result<DeviceIds, A::Error> {
        std::iter::from_fn(|| groups.next_element().transpose()).collect()
    }
}

/// By resource, the devices whose plugin says node -1. Unlike one without topology, no zone can serve such a device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<(String, Ids)>", try_from = "Vec<(String, Ids)>")]
pub(crate) struct OnNoNode(pub BTreeMap<String, IdSet>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Ids {
    One(String),
    Packed([IdSet; 1]),
}

impl From<OnNoNode> for Vec<(String, Ids)> {
    fn from(devices: OnNoNode) -> Self {
        let written = |ids: IdSet| match ids.len() {
            ..=MOST_SPELLED_OUT => ids.iter().map(Ids::One).collect(),
            _ => vec![Ids::Packed([ids])],
        };
        devices.0.into_iter().flat_map(|(name, ids)| std::iter::repeat(name).zip(written(ids))).collect()
    }
}

impl TryFrom<Vec<(String, Ids)>> for OnNoNode {
    type Error = IdTooLong;

    fn try_from(pairs: Vec<(String, Ids)>) -> Result<Self, IdTooLong> {
        let mut by_resource = BTreeMap::<_, IdSetBuilder>::new();
        for (name, ids) in pairs {
            let all = by_resource.entry(name).or_default();
            match ids {
                Ids::One(id) => all.add(id)?,
                Ids::Packed([ids]) => all.add_all(ids),
            }
        }
        Ok(Self(by_resource.into_iter().map(|(name, ids)| (name, ids.finish())).collect()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::parsed;

    #[test]
    fn a_large_set_is_written_by_groups_and_read_back() {
        let plain: BTreeMap<_, _> = (0..=MOST_SPELLED_OUT).map(|n| (format!("gpu::{n}"), [n % 2])).collect();
        let devices: DeviceIds = parsed(json!(plain));
        assert_eq!(json!(devices)[1][0], json!([1]));
        assert_eq!(parsed::<DeviceIds>(json!(devices)), devices);
        let on_no_node = OnNoNode([("many".into(), devices.ids()), ("one".into(), parsed(json!(["a"])))].into());
        assert_eq!((&json!(on_no_node)[1], parsed(json!(on_no_node))), (&json!(["one", "a"]), on_no_node));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_device_is_on_every_node_that_it_came_with(
            entries in prop::collection::vec((0..6u8, prop::collection::btree_set((0..3u32).prop_map(NodeId), 0..3)), 0..12),
        ) {
            let (mut builder, mut plain) = (DeviceIdsBuilder::default(), BTreeMap::<_, Nodes>::new());
            for (id, nodes) in entries {
                builder.add(nodes.clone(), [id.to_string()])?;
                plain.entry(id.to_string()).or_default().extend(nodes);
            }
            let devices = builder.finish();
            prop_assert_eq!((devices.len(), devices.to_map()), (plain.len() as u64, plain.clone()));
            prop_assert_eq!(devices, parsed(json!(plain)));
        }
    }
}
