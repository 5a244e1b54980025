//! The library as another program sees it. Whatever stops this file from compiling breaks such programs.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use numawatch::pressure::{self, Amounts, Load, Met, Metric, Plugin, Rates, Rules, Scope, Supply, Verdict, Victims};
use numawatch::{
    Counts, CpuListError, CpuSet, Devices, Error, FingerprintMethod, KubeletClient, ListedContainer, ListedPod,
    Machine, MemoryBlock, NodeId, NumaNode, PodName, PodResourcesSource, Resources, Scan, Scanner, Zone,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const GIB: u64 = 1 << 30;

/// Compiles only if each type has all the bounds.
macro_rules! assert_bounds {
    ([$($bounds:tt)+] for $($type:ty),+) => {{
        fn check<T: Debug + Send + Sync + $($bounds)+>() {}
        $(check::<$type>();)+
    }};
}

/// A client of the caller's own. The pod `db` holds two CPUs, some memory and a NIC of zone 0.
struct OwnClient;

fn resources(cpus: &str, bytes: u64, nics: &[&str]) -> Resources {
    let zone = BTreeSet::from([NodeId(0)]);
    let nics = nics.iter().map(|id| (id.to_string(), zone.clone())).collect();
    let mut resources = Resources::default();
    resources.cpus = cpus.parse().unwrap();
    resources.devices = Devices::from([("example.com/nic".to_owned(), nics)]);
    resources.memory = vec![MemoryBlock { resource: "memory".to_owned(), nodes: zone, bytes }];
    resources
}

impl PodResourcesSource for OwnClient {
    async fn list(&mut self) -> Result<Vec<Arc<ListedPod>>, Error> {
        let mut container = ListedContainer::default();
        container.name = "app".to_owned();
        container.resources = resources("1-2", GIB, &["a"]);
        container.claims = Vec::<String>::new();
        let mut pod = ListedPod::default();
        pod.pod = PodName { namespace: "default".to_owned(), name: "db".to_owned() };
        pod.containers = vec![container];
        pod.pod_level = Resources::default();
        Ok(vec![Arc::new(pod)])
    }

    async fn allocatable(&mut self) -> Result<Resources, Error> {
        Ok(resources("1-3", 4 * GIB, &["a", "b"]))
    }
}

fn machine() -> Machine {
    let mut node = NumaNode::default();
    node.cpus = (0..4).collect();
    node.memory = Some(8 * GIB);
    node.hugepages = BTreeMap::<u64, u64>::new();
    node.distances = BTreeMap::from([(NodeId(0), 10_u32)]);
    let mut machine = Machine::default();
    machine.cores = (0..4).map(|cpu| CpuSet::from_iter([cpu])).collect::<Vec<_>>();
    machine.sockets = BTreeMap::from([(0_u32, node.cpus.clone())]);
    machine.l3_groups = vec![node.cpus.clone()];
    machine.nodes = BTreeMap::from([(NodeId(0), node)]);
    machine
}

fn sendable<F: Future + Send>(future: F) -> F {
    future
}

#[tokio::test]
async fn a_scanner_counts_what_the_callers_own_client_lists() {
    let mut scanner = Scanner::with_source(OwnClient).machine(machine()).node_name("worker-0");

    let scan: Scan = sendable(scanner.scan(&["example.com/nic"])).await.unwrap();

    let Scan { zones, fingerprint, warnings, .. } = &scan;
    let _: (&Vec<Zone>, &Option<String>, &Vec<String>) = (zones, fingerprint, warnings);
    let [Zone { name, id, cpus, resources, .. }] = &zones[..] else { panic!("{zones:?}") };
    assert_eq!((name.as_str(), *id, cpus.to_string().as_str()), ("node-0", NodeId(0), "0-3"));
    let cpu = Counts { capacity: 4, allocatable: 3, available: 1 };
    let memory = Counts { capacity: 8 * GIB, allocatable: 4 * GIB, available: 3 * GIB };
    assert_eq!(*resources, BTreeMap::from([("cpu".to_owned(), cpu), ("memory".to_owned(), memory)]));
    assert!(fingerprint.as_ref().unwrap().starts_with("pfp0v001"));
    assert_eq!(scan.cpu_zones(), BTreeMap::from_iter((0..4_u32).map(|cpu| (cpu, &zones[0]))));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&scan.to_json()).unwrap()["metadata"]["name"], "worker-0");
}

#[tokio::test]
async fn a_scanner_follows_its_options_and_the_kubelets_folder() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("device-plugins")).unwrap();
    let config = "kind: KubeletConfiguration\ntopologyManagerPolicy: restricted\n";
    std::fs::write(folder.path().join("config.yaml"), config).unwrap();
    let mut client = OwnClient;
    let scanner = Scanner::with_source(&mut client).machine(machine()).kubelet_dir(folder.path()).namespace("other");
    let scanner = scanner.fingerprint(Some(FingerprintMethod::All));
    let mut scanner = scanner.fingerprint(Some(FingerprintMethod::WithExclusiveResources)).fingerprint(None);

    let scan = scanner.scan(&[]).await.unwrap();

    assert_eq!((scan.zones[0].resources["cpu"].available, &scan.fingerprint), (3, &None));
    assert!(scan.to_json().contains("restricted"));
}

#[tokio::test]
async fn without_a_kubelet_the_error_names_the_socket() {
    let folder = tempfile::tempdir().unwrap();
    let machine = Machine::from_sysfs(concat!(env!("CARGO_MANIFEST_DIR"), "/sysfs-fixtures/two-sockets/sys")).unwrap();
    let mut scanner: Scanner<KubeletClient> = Scanner::new(folder.path()).machine(machine);

    let from_scanner: Error = scanner.scan(&[]).await.unwrap_err();
    let from_client: Error = KubeletClient::new(folder.path().join("other.sock")).list().await.unwrap_err();

    assert!(from_scanner.to_string().contains("pod-resources/kubelet.sock"), "{from_scanner}");
    assert!(from_client.to_string().contains("other.sock"), "{from_client}");
    assert_eq!(Error::other("my own").to_string(), "my own");
}

#[test]
fn cpu_sets_parse_combine_and_print() {
    let mut low: CpuSet = "0-2".parse().unwrap();
    low.extend([3_u32]);
    let high = CpuSet::from_iter(2..6_u32);

    assert_eq!([&low & &high, &low | &high, &low - &high].map(|set| set.to_string()), ["2-3", "0-5", "0-1"]);
    assert_eq!((low.len(), low.is_empty(), low.contains(3), low.iter().max()), (4, false, true, Some(3_u32)));
    let _: CpuListError = "3-1".parse::<CpuSet>().unwrap_err();
}

/// A pod is its name and the memory that it borrows.
#[derive(Clone, Debug)]
struct Borrowers;
type Borrower = (&'static str, f64);

fn memory(amount: f64) -> Amounts {
    BTreeMap::from([("memory".to_owned(), amount)])
}

impl Rules for Borrowers {
    type Pod = Borrower;

    fn name<'p>(&self, pod: &'p Borrower) -> (&'p str, &'p str) {
        ("batch", pod.0)
    }

    fn filter(&self, _: &Borrower) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
        Ok(true)
    }

    fn requests(&self, pod: &Borrower, _: Option<&str>) -> Amounts {
        memory(pod.1)
    }

    fn rates(&self, _: &str) -> Rates {
        Rates { soft: Some(1.0), hard: Some(1.5) }
    }
}

#[test]
fn rules_have_their_defaults() {
    let (rules, pod, scope) = (Borrowers, ("a", 1.0), Scope { zone: None, resource: "memory".to_owned() });

    assert!(!rules.skips_zero("memory") && rules.may_evict(&pod, &scope) && !rules.takes_warnings(&pod));
    assert_eq!((rules.score(&pod), rules.grace(), rules.toleration()), (None::<i64>, None::<Duration>, Duration::ZERO));
}

#[test]
fn a_pressure_plugin_names_the_largest_borrower() {
    let zone = pressure::Zone { kind: pressure::NUMA.to_owned(), id: "0".to_owned(), allocatable: memory(2.0) };
    let (supply, pods) = (Supply { node: memory(8.0), zones: vec![zone] }, [("small", 1.0), ("large", 3.0)]);
    let mut plugin: Plugin<Borrowers> = Plugin::numa(Borrowers);
    plugin.start();

    let verdict: Verdict = plugin.threshold_met(&supply, &pods).unwrap();
    let victims: Victims<'_, Borrower> = plugin.top_eviction_pods(&supply, &pods, "zone0|memory", 1).unwrap();

    let load @ Load { scope, allocatable, used, soft, hard, .. } = verdict.breach().unwrap();
    assert_eq!(*scope, Scope { zone: Some("0".to_owned()), resource: "memory".to_owned() });
    assert_eq!((*allocatable, *used, *soft, *hard, load.threshold()), (2.0, 4.0, Some(2.0), Some(3.0), Some(3.0)));
    assert_eq!([Met::Not, Met::Soft, Met::Hard].map(|met| met == load.met()), [false, false, true]);
    assert_eq!((&verdict.loads, verdict.toleration), (&vec![load.clone()], Duration::ZERO));
    let Metric { name, labels, value, .. } = &verdict.metrics[0];
    assert_eq!((*name, labels, *value), ("pod_count", &vec![("pluginName", plugin.name().to_owned())], 2.0));
    assert_eq!((victims.pods, victims.grace), (vec![&pods[1]], None::<Duration>));
    assert_eq!(plugin.evict_pods(&pods), Ok(Vec::new()));
    assert_eq!(plugin.top_eviction_pods(&supply, &pods, "0", 1), Err(pressure::Error::Scope("0".to_owned())));
    plugin.stop();
    for stopped in [plugin, Plugin::node(Borrowers), Plugin::zones("gpu-pressure", "GPU", Borrowers)] {
        assert_eq!(stopped.evict_pods(&pods), Err(pressure::Error::Stopped(stopped.name().to_owned())));
    }
}

const _: fn() = || {
    assert_bounds!([Clone + Default + Eq + Serialize + DeserializeOwned] for
        Machine, NumaNode, Resources, ListedPod, ListedContainer);
    assert_bounds!([Clone + Default + Ord + Hash + Display + Serialize + DeserializeOwned] for CpuSet, NodeId, PodName);
    assert_bounds!([Clone + Ord + Serialize + DeserializeOwned] for MemoryBlock);
    assert_bounds!([Copy + Default + Eq + Serialize] for Counts);
    assert_bounds!([Copy + Default + Eq] for FingerprintMethod);
    assert_bounds!([Copy] for NodeId, Rates, Met);
    assert_bounds!([Clone + Eq] for Zone, pressure::Error);
    assert_bounds!([Clone] for Scan, Plugin<Borrowers>);
    assert_bounds!([Sized] for Scanner, KubeletClient);
    assert_bounds!([std::error::Error + 'static] for Error, CpuListError, pressure::Error);
    assert_bounds!([Clone + Default + PartialEq] for Supply, pressure::Zone, Rates, Verdict);
    assert_bounds!([Clone + PartialEq] for Load, Metric);
    assert_bounds!([Clone + Ord + Hash] for Scope, Met);
    assert_bounds!([Display] for Scope);
};
