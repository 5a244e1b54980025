//! The launcher pod of a KubeVirt machine, under KubeVirt's default settings.
//!
//! It follows `renderresources.go` and `GetMemoryOverhead` of KubeVirt's virt-controller.

use serde::Deserialize;
use serde_json::{Value, json};

use super::field::{Fault, Field};
use super::pod::{Made, container};
use crate::base::units::{CPU, MEMORY, Quantity, ResourceList};

const MI: u64 = 1 << 20;
const EVEN_CPUS: &str = "alpha.kubevirt.io/EmulatorThreadCompleteToEvenParity";
/// A machine without dedicated CPUs requests one CPU for this many of its own.
const CPU_ALLOCATION_RATIO: u64 = 10;
const ASSUMED: &str = "KubeVirt's settings for overhead, and its kvm, tun and vhost-net devices, which are in no zone";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Domain {
    cpu: Cpu,
    memory: Memory,
    resources: Resources,
    devices: Devices,
    io_threads: IoThreads,
    launch_security: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cpu {
    sockets: u16,
    cores: u16,
    threads: u16,
    dedicated_cpu_placement: bool,
    isolate_emulator_thread: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Memory {
    guest: Option<Quantity>,
    hugepages: Option<Hugepages>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hugepages {
    page_size: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resources {
    requests: ResourceList,
    limits: ResourceList,
    overcommit_guest_overhead: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Devices {
    gpus: Vec<Device>,
    host_devices: Vec<Device>,
    interfaces: Vec<Value>,
    autoattach_graphics_device: Option<bool>,
    tpm: Option<Value>,
}

/// One that is claimed through DRA has no name.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Device {
    device_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct IoThreads {
    supplemental_pool_thread_count: u16,
}

/// `spec` holds the template of an instance.
pub(super) fn machine(spec: &Field, replicas: u32) -> Result<Made, Fault> {
    if !spec.value["instancetype"].is_null() {
        return Err(spec.get("instancetype").fault("its size is in another object; judge its VirtualMachineInstance"));
    }
    instance(&spec.get("template"), replicas)
}

pub(super) fn instance(template: &Field, replicas: u32) -> Result<Made, Fault> {
    let (spec, annotations) = (template.get("spec"), &template.value["metadata"]["annotations"]);
    let field = spec.get("domain");
    let domain: Domain = field.parse()?;
    if domain.devices.interfaces.iter().any(|interface| interface["sriov"].is_object()) {
        let problem = "only the NetworkAttachmentDefinition names an SR-IOV interface's device; judge the launcher pod";
        return Err(field.get("devices").get("interfaces").fault(problem));
    }
    let memory = domain.memory_request().ok_or_else(|| field.get("memory").fault("is missing"))?;
    let Resources { mut requests, mut limits, .. } = domain.with_memory(memory);
    domain.add_cpus(&mut requests, &mut limits, !annotations[EVEN_CPUS].is_null());
    for name in domain.devices.passed_through().filter_map(|device| device.device_name.clone()) {
        let count = limits.get(&name).map_or(0, |count| count.value());
        limits.insert(name, Quantity::whole(count.saturating_add(1)));
    }

    let most = ["15m", "60M"];
    let log = container("guest-console-log", if domain.is_guaranteed() { most } else { ["5m", "35M"] }, most);
    let compute = json!({"name": "compute", "resources": {"requests": requests, "limits": limits}});
    let mut pod = json!({"spec": {"containers": [compute, log]}});
    for key in ["nodeSelector", "affinity", "tolerations", "priorityClassName", "topologySpreadConstraints"] {
        if let Some(value) = spec.value.get(key) {
            pod["spec"][key] = value.clone();
        }
    }
    Ok(Made::from_controller(&spec, &pod, replicas)?.assuming(ASSUMED))
}

impl Devices {
    fn passed_through(&self) -> impl Iterator<Item = &Device> {
        self.gpus.iter().chain(&self.host_devices)
    }
}

impl Domain {
    fn vcpus(&self) -> u64 {
        let Resources { requests, limits, .. } = &self.resources;
        let factors = [self.cpu.sockets, self.cpu.cores, self.cpu.threads].into_iter().filter(|factor| *factor > 0);
        let asked = || limits.get(CPU).or(requests.get(CPU)).map_or(1, |cpus| cpus.value());
        factors.map(u64::from).reduce(|product, factor| product * factor).unwrap_or_else(asked)
    }

    fn memory_request(&self) -> Option<u64> {
        let Resources { requests, limits, .. } = &self.resources;
        let one_page = || self.memory.hugepages.as_ref()?.page_size.parse().ok();
        requests
            .get(MEMORY)
            .or(limits.get(MEMORY))
            .copied()
            .or(self.memory.guest)
            .or_else(one_page)
            .map(Quantity::value)
    }

    fn is_guaranteed(&self) -> bool {
        let Resources { requests, limits, .. } = &self.resources;
        let is_fixed =
            |name| limits.get(name).is_some_and(|limit| requests.get(name).is_none_or(|asked| asked == limit));
        self.cpu.dedicated_cpu_placement || is_fixed(CPU) && is_fixed(MEMORY)
    }

    /// What QEMU and the launcher's own processes need.
    fn overhead(&self, memory: u64) -> u64 {
        let page_tables = memory.div_ceil(1000).saturating_mul(1000) / 512;
        let mebibytes = [
            (220 + 8, true),
            (8 * self.vcpus().min(u32::MAX.into()), true),
            (32, self.devices.autoattach_graphics_device != Some(false)),
            (1024, self.devices.passed_through().next().is_some()),
            (256, self.launch_security.is_some()),
            (53, self.devices.tpm.as_ref().is_some_and(|tpm| tpm["enabled"] != false)),
            (100, self.is_guaranteed()),
        ];
        page_tables + MI * mebibytes.iter().filter(|(_, applies)| *applies).map(|(amount, _)| amount).sum::<u64>()
    }

    /// The machine's own resources, with the launcher's memory and hugepages.
    fn with_memory(&self, memory: u64) -> Resources {
        let (mut requests, mut limits) = (self.resources.requests.clone(), self.resources.limits.clone());
        let overhead = self.overhead(memory);
        let mut in_pages = 0;
        if let Some(Hugepages { page_size }) = &self.memory.hugepages {
            in_pages = self.memory.guest.map_or(memory, |guest| memory.min(guest.value()));
            limits.insert(format!("hugepages-{page_size}"), Quantity::whole(in_pages));
        }
        let plain = |bytes: u64, overhead| Quantity::whole(bytes.saturating_sub(in_pages).saturating_add(overhead));
        let is_overcommitted = self.resources.overcommit_guest_overhead && in_pages == 0;
        let request = plain(memory, if is_overcommitted { 0 } else { overhead });
        requests.insert(MEMORY.into(), request);
        limits.entry(MEMORY.into()).and_modify(|limit| *limit = plain(limit.value(), overhead));
        if self.cpu.dedicated_cpu_placement {
            limits.insert(MEMORY.into(), request);
        }
        Resources { requests, limits, ..Resources::default() }
    }

    fn add_cpus(&self, requests: &mut ResourceList, limits: &mut ResourceList, wants_even: bool) {
        let cpus = self.vcpus().saturating_add(self.io_threads.supplemental_pool_thread_count.into());
        if self.cpu.dedicated_cpu_placement {
            let for_emulator = if wants_even && cpus.is_multiple_of(2) { 2 } else { 1 };
            let all = cpus.saturating_add(if self.cpu.isolate_emulator_thread { for_emulator } else { 0 });
            for list in [requests, limits] {
                list.insert(CPU.into(), Quantity::whole(all));
            }
        } else if !limits.contains_key(CPU) {
            let share = Quantity::from_millis(cpus.saturating_mul(1000) / CPU_ALLOCATION_RATIO);
            requests.entry(CPU.into()).or_insert(share);
        }
    }
}
