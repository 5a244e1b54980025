//! A bill: lines that add up exactly to a total.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::base::units::{CPU, MEMORY, Quantity, ResourceList};
use crate::model::cgroups::{Counters, Memory};

/// Memory is counted in bytes, CPU in nanocores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Memory,
    Cpu,
}

#[derive(Debug, Serialize)]
pub(crate) struct Bill {
    pub total: i128,
    /// By kind, then largest first.
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Item {
    pub kind: Kind,
    pub name: String,
    pub amount: i128,
    /// A container's working set by kind of memory, if its cgroup was read.
    pub parts: Option<Parts>,
    resource: Resource,
}

/// These add up to a working set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Parts {
    pub anon: i128,
    pub tmpfs: i128,
    /// The active part, which the kernel can still reclaim.
    pub page_cache: i128,
    /// With what the kernel has charged in advance, and not yet used.
    pub kernel: i128,
}

impl From<&Counters> for Parts {
    fn from(counters: &Counters) -> Self {
        let Memory { anon, file, shmem, inactive_file, .. } = counters.memory;
        let [anon, tmpfs, page_cache] =
            [anon, shmem, file.saturating_sub(inactive_file).saturating_sub(shmem)].map(i128::from);
        Self { anon, tmpfs, page_cache, kernel: i128::from(counters.working_set()) - anon - tmpfs - page_cache }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Container,
    PodRemainder,
    DepartedPods,
    Kubelet,
    Runtime,
    Service,
    Process,
    Tmpfs,
    PageCache,
    Kernel,
    NotSeen,
    Unexplained,
}

/// A bill that is still being written.
pub(super) struct Draft {
    resource: Resource,
    items: Vec<Item>,
}

impl Resource {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Memory => MEMORY,
            Self::Cpu => CPU,
        }
    }

    pub(super) fn amount(self, quantity: Quantity) -> i128 {
        match self {
            Self::Memory => quantity.value().into(),
            Self::Cpu => quantity.nanos().into(),
        }
    }

    pub(super) fn listed(self, list: &ResourceList) -> Option<i128> {
        list.get(self.name()).map(|quantity| self.amount(*quantity))
    }
}

impl Draft {
    pub(super) fn new(resource: Resource) -> Self {
        Self { resource, items: Vec::new() }
    }

    /// A line of zero is dropped, unless it is a container's: those are what people look for.
    pub(super) fn add(&mut self, kind: Kind, name: impl Into<String>, amount: i128) {
        if amount != 0 || kind == Kind::Container {
            self.items.push(Item { kind, name: name.into(), amount, parts: None, resource: self.resource });
        }
    }

    /// Gives each container's line its parts.
    pub(super) fn itemise(&mut self, parts: &BTreeMap<String, Parts>) {
        let containers = self.items.iter_mut().filter(|item| item.kind == Kind::Container);
        containers.for_each(|item| item.parts = parts.get(&item.name).copied());
    }

    /// Adds the line that makes the sum exact. It may be negative, and is never clamped or dropped.
    pub(super) fn close(mut self, total: i128, kind: Kind, name: impl Into<String>) -> Bill {
        let rest = total - self.items.iter().map(|item| item.amount).sum::<i128>();
        self.items.push(Item { kind, name: name.into(), amount: rest, parts: None, resource: self.resource });
        self.items.sort_by(|a, b| (a.kind, b.amount, &a.name).cmp(&(b.kind, a.amount, &b.name)));
        Bill { total, items: self.items }
    }
}

impl Bill {
    pub(crate) fn sum_of(&self, kind: Kind) -> i128 {
        self.items.iter().filter(|item| item.kind == kind).map(|item| item.amount).sum()
    }
}

impl Serialize for Item {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &self.name)?;
        map.serialize_entry("kind", &self.kind)?;
        map.serialize_entry(if self.resource == Resource::Memory { "bytes" } else { "nanocores" }, &self.amount)?;
        if let Some(parts) = &self.parts {
            map.serialize_entry("parts", parts)?;
        }
        map.end()
    }
}
