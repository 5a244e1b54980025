//! PCI devices and lstopo's XML, through libhwloc.
//!
//! A live machine's zones never come from here: hwloc hides some GPU nodes, and lends CPUs to nodes that have none.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::Path;

use anyhow::Context;
use hwlocality::object::TopologyObject;
use hwlocality::object::attributes::ObjectAttributes;
use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::{BuildFlags, TopologyBuilder, TypeFilter};
use hwlocality::topology::export::xml::XMLExportFlags;
use quick_xml::events::Event;

use crate::base::input::{InputError, MIB};
use crate::base::units::{CpuSet, NodeId};
use crate::model::machine::{Machine, NumaNode};
use crate::sources::files;

/// A machine of 1,000 CPUs takes about 1 MiB.
const XML_LIMIT: usize = 16 * MIB;
/// Real files nest about 20 deep, and hwloc's own parser recurses with no limit.
const XML_DEPTH_LIMIT: usize = 64;

pub(crate) struct PciDevice {
    pub address: String,
    pub kind: &'static str,
    /// The vendor's and the device's ID, as `lspci -n` prints them.
    pub model: String,
    /// What the kernel calls it, such as `eth0`.
    pub names: Vec<String>,
    pub local_cpus: CpuSet,
}

pub(crate) struct Hardware(hwlocality::Topology);

impl Hardware {
    /// Call this before the process has a second thread: hwloc takes its root only from the environment.
    pub(crate) fn discover(sysfs: &Path) -> anyhow::Result<Self> {
        let sysfs = sysfs.canonicalize().map_err(|cause| InputError::unreadable(sysfs, cause))?;
        let root = sysfs.parent().filter(|_| sysfs.ends_with("sys"));
        let root = root.with_context(|| format!("hwloc cannot read {}, as it is not named sys", sysfs.display()))?;
        // Given a root that it cannot read, hwloc describes this host instead. `stop` forbids that.
        // SAFETY: no other thread exists that could read the environment.
        #[allow(unsafe_code)]
        unsafe {
            std::env::set_var("HWLOC_FSROOT", root);
            std::env::set_var("HWLOC_COMPONENTS", "linux,stop");
        }
        builder()?.build().map(Self).with_context(|| format!("hwloc cannot read {}", sysfs.display()))
    }

    pub(crate) fn from_xml(path: &Path) -> anyhow::Result<Self> {
        let xml = bare_topology(&files::read_text(path, XML_LIMIT)?);
        let xml = xml.map_err(|problem| InputError::malformed(path, problem))?;
        let topology = builder()?.from_xml(&xml).ok().and_then(|builder| builder.build().ok());
        let problem = "hwloc cannot load this; make it with `lstopo --of xml`, from an hwloc no newer than this one";
        Ok(Self(topology.ok_or_else(|| InputError::malformed(path, problem))?))
    }

    pub(crate) fn to_xml(&self) -> anyhow::Result<String> {
        Ok(self.0.export_xml(XMLExportFlags::empty())?.as_str().to_owned())
    }

    /// Network, storage and display devices and accelerators.
    pub(crate) fn pci_devices(&self) -> Vec<PciDevice> {
        self.0.pci_devices().filter_map(pci_device).collect()
    }

    pub(crate) fn machine(&self) -> Machine {
        let groups = |kind| {
            let mut groups: Vec<CpuSet> = self.0.objects_with_type(kind).map(cpus).collect();
            groups.sort();
            groups
        };
        let packages = (0..).zip(self.0.objects_with_type(ObjectType::Package));
        Machine {
            nodes: self.nodes(),
            cores: groups(ObjectType::Core),
            sockets: packages.map(|(rank, package)| (os_index(package).unwrap_or(rank), cpus(package))).collect(),
            l3_groups: groups(ObjectType::L3Cache),
            ..Machine::default()
        }
    }

    fn nodes(&self) -> BTreeMap<NodeId, NumaNode> {
        let mut objects: Vec<_> = self.0.objects_with_type(ObjectType::NUMANode).collect();
        // Of the nodes that hwloc calls local to a CPU, the kernel's choice is the narrowest, then the lowest.
        objects.sort_by_cached_key(|object| (cpus(object).len(), object.os_index()));
        let mut taken = CpuSet::default();
        let mut nodes = BTreeMap::new();
        for object in objects {
            let (Some(id), Some(ObjectAttributes::NUMANode(memory))) = (os_index(object), object.attributes()) else {
                continue;
            };
            let cpus = &cpus(object) - &taken;
            taken.extend(cpus.iter());
            // The first size is that of ordinary pages.
            let hugepages = memory.page_types().iter().skip(1).map(|pages| (pages.size().get(), pages.count()));
            let node = NumaNode {
                cpus,
                memory: Some(memory.local_memory().map_or(0, u64::from)),
                hugepages: hugepages.collect(),
                distances: self.distances_from(object),
            };
            nodes.insert(NodeId(id), node);
        }
        nodes
    }

    fn distances_from(&self, from: &TopologyObject) -> BTreeMap<NodeId, u32> {
        let matrices = self.0.distances_with_type(Default::default(), ObjectType::NUMANode).unwrap_or_default();
        let Some(matrix) = matrices.first() else { return BTreeMap::new() };
        let to = |other| {
            let (there, _back) = matrix.object_pair_distance((from, other))?;
            Some((NodeId(os_index(other)?), there.try_into().ok()?))
        };
        matrix.objects().flatten().filter_map(to).collect()
    }
}

/// The whole machine, whatever cgroup we run in.
fn builder() -> anyhow::Result<TopologyBuilder> {
    Ok(TopologyBuilder::new()
        .with_flags(BuildFlags::INCLUDE_DISALLOWED)?
        .with_io_type_filter(TypeFilter::KeepImportant)?)
}

/// Without its libxml2 plugin, hwloc takes no comments, no carriage returns and only the header that it writes.
fn bare_topology(xml: &str) -> anyhow::Result<String> {
    let xml = xml.replace("\r\n", "\n").replace('\r', "\n");
    let (mut reader, mut writer) = (quick_xml::Reader::from_str(&xml), quick_xml::Writer::new(Vec::new()));
    let mut depth = 0;
    loop {
        let event = reader.read_event()?;
        match event {
            Event::Eof => return Ok(String::from_utf8(writer.into_inner())?),
            Event::Comment(_) | Event::Decl(_) | Event::DocType(_) | Event::PI(_) => continue,
            Event::Text(_) if depth == 0 => continue,
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        anyhow::ensure!(depth <= XML_DEPTH_LIMIT, "nests more than {XML_DEPTH_LIMIT} levels deep");
        writer.write_event(event)?;
    }
}

fn os_index(object: &TopologyObject) -> Option<u32> {
    object.os_index()?.try_into().ok()
}

/// An XML file can hold an infinite set, which counts as none.
fn cpus(object: &TopologyObject) -> CpuSet {
    let finite = object.cpuset().filter(|cpus| cpus.weight().is_some());
    finite.iter().flat_map(|cpus| cpus.iter_set()).filter_map(|cpu| usize::from(cpu).try_into().ok()).collect()
}

fn pci_device(object: &TopologyObject) -> Option<PciDevice> {
    let ObjectAttributes::PCIDevice(pci) = object.attributes()? else { return None };
    let text = |text: &CStr| text.to_string_lossy().into_owned();
    Some(PciDevice {
        address: format!("{:04x}:{:02x}:{:02x}.{:x}", pci.domain(), pci.bus_id(), pci.bus_device(), pci.function()),
        kind: match pci.class_id().to_be_bytes() {
            [0x01, _] | [0x0c, 0x04] => "storage",
            [0x02, _] | [0x0c, 0x06] => "network",
            [0x03, _] => "graphics",
            [0x0b | 0x12, _] => "accelerator",
            _ => "other",
        },
        model: format!("{:04x}:{:04x}", pci.vendor_id(), pci.device_id()),
        names: object.io_children().filter_map(TopologyObject::name).map(text).collect(),
        local_cpus: object.first_non_io_ancestor().map(cpus).unwrap_or_default(),
    })
}
