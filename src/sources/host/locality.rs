//! Reads a [`Locality`]. A part that fails is left out with its error, and the others are still read.

use std::time::Duration;

use super::cgroup::Roots;
use super::{free, irq, pci};
use crate::base::input::InputError;
use crate::model::locality::Locality;

const INTERRUPT_WINDOW: Duration = Duration::from_millis(500);

impl Roots {
    /// What is really free, and no more. This blocks, as the others do.
    pub(crate) fn free_locality(&self) -> Locality {
        let mut locality = Locality::default();
        locality.really_free = or_noted(free::read(&self.sysfs), &mut locality.errors);
        locality
    }

    /// Also the PCI devices.
    pub(crate) fn devices_locality(&self) -> Locality {
        let mut locality = self.free_locality();
        locality.pci = or_noted(pci::read(&self.sysfs, &self.procfs), &mut locality.errors);
        locality
    }

    /// Also the containers' cpusets and the interrupts. It takes half a second.
    pub(crate) fn whole_locality(&self) -> Locality {
        let mut locality = self.devices_locality();
        or_noted(self.add_cpusets(&mut locality), &mut locality.errors);
        locality.interrupts = or_noted(irq::sample(&self.sysfs, &self.procfs, INTERRUPT_WINDOW), &mut locality.errors);
        locality
    }
}

fn or_noted<T: Default>(read: Result<T, InputError>, errors: &mut Vec<String>) -> T {
    read.inspect_err(|error| errors.push(error.to_string())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::model::cgroups::Version;
    use crate::sources::host::cgroup::testing::{FakeNode, MI};

    #[test]
    fn a_container_has_its_cpuset_and_pages_under_either_cgroup_version() {
        for version in [Version::V1, Version::V2] {
            let node = FakeNode::new(version);
            let group = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice/crio-abc.scope";
            node.spread(group, [3, 0]);
            let files = match version {
                Version::V1 => [
                    ("cpuset", "cpuset.effective_cpus", "4-5"),
                    ("cpuset", "cpuset.effective_mems", "1"),
                    ("hugetlb", "hugetlb.2MB.numa_stat", "total=0 N0=0\nhierarchical_total=2097152 N0=0 N1=2097152"),
                    ("hugetlb", "../hugetlb.2MB.usage_in_bytes", "4194304"),
                ],
                Version::V2 => [
                    (".", "cpuset.cpus.effective", "4-5"),
                    (".", "cpuset.mems.effective", "1"),
                    (".", "hugetlb.2MB.numa_stat", "total=2097152 N0=0 N1=2097152"),
                    (".", "../hugetlb.2MB.current", "4194304"),
                ],
            };
            for (tree, name, text) in files {
                node.write(&format!("cgroup/{tree}/{group}/{name}"), text);
            }

            let pages = json!({"memory": {"0": 3 * MI}, "hugepages-2Mi": {"1": 2 * MI}});
            let expected = json!({"abc": {"cpus": "4-5", "numaNodes": [1], "pages": pages}});
            let locality = node.roots().whole_locality();
            assert_eq!(json!(locality.cpusets), expected, "{version:?}");
            assert_eq!(json!(locality.pod_hugepages), json!({"1-2": {"hugepages-2Mi": 4 * MI}}), "{version:?}");
        }
    }

    #[test]
    fn a_pci_device_has_its_root_and_interrupts_and_node_minus_1_is_no_zone() {
        let node = FakeNode::new(Version::V2);
        node.write("sys/bus/pci/devices/.keep/class", "0x060400")
            .write("proc/driver/nvidia/gpus/0000:3b:00.0/information", "Model: \t\t A100\nGPU UUID: \t GPU-7e\n");
        for (address, class, zone) in [("0000:3b:00.0", "0x030200", "1"), ("0000:3c:00.0", "0x010802", "-1")] {
            let folder = format!("devices/pci0000:3a/0000:3a:00.0/{address}");
            for (name, text) in [("class", class), ("numa_node", zone), ("msi_irqs/40", "msix")] {
                node.write(&format!("sys/{folder}/{name}"), text);
            }
            let entry = node.roots().sysfs.join("bus/pci/devices").join(address);
            std::os::unix::fs::symlink(format!("../../../{folder}"), entry).unwrap();
        }

        let locality = node.roots().devices_locality();

        let gpu = json!({"numaNode": 1, "root": "pci0000:3a", "alias": "GPU-7e", "interrupts": [40]});
        let disk = json!({"numaNode": null, "root": "pci0000:3a", "isDisk": true, "interrupts": [40]});
        assert_eq!(json!(locality.pci), json!({"0000:3b:00.0": gpu, "0000:3c:00.0": disk}));
        for id in ["GPU-7e::3", "0000:3B:00.0"] {
            assert_eq!(locality.pci_device(id).unwrap().0, "0000:3b:00.0");
        }
    }

    #[test]
    fn an_interrupt_lands_where_it_is_effective_unless_it_has_just_been_moved() {
        let node = FakeNode::new(Version::V2);
        for (number, name, allowed) in [(1, "eth0", "0-7"), (2, "moved", "0"), (3, "", "0-7")] {
            node.write(&format!("proc/irq/{number}/smp_affinity_list"), allowed)
                .write(&format!("proc/irq/{number}/effective_affinity_list"), "5")
                .write(&format!("sys/kernel/irq/{number}/actions"), name)
                .write(&format!("sys/kernel/irq/{number}/per_cpu_count"), "1,0,2\n");
        }

        let interrupts = node.roots().whole_locality().interrupts;

        let found = interrupts.values().map(|each| json!([each.name, each.cpus, each.counts, each.rate()]));
        let counts = json!({"0": 1, "2": 2});
        assert_eq!(found.collect::<Vec<_>>(), [json!(["eth0", "5", counts, 0]), json!(["moved", "0", counts, 0])]);
    }

    #[test]
    fn a_part_that_cannot_be_read_leaves_the_others() {
        let node = FakeNode::new(Version::V2);
        let meminfo =
            "Node 0 MemFree: 1 kB\nNode 0 Active(file): 2 kB\nNode 0 Inactive(file): 4 kB\nNode 0 SReclaimable: 8 kB";
        node.write("sys/devices/system/node/node0/meminfo", meminfo)
            .write("sys/devices/system/node/node0/hugepages/hugepages-2048kB/free_hugepages", "3")
            .write("proc/irq/1/smp_affinity_list", "nonsense");

        let locality = node.roots().whole_locality();

        assert_eq!(json!(locality.really_free), json!({"memory": {"0": 15 << 10}, "hugepages-2Mi": {"0": 6 * MI}}));
        assert!(matches!(&locality.errors[..], [error] if error.contains("irq/1/smp_affinity_list")));
    }
}
