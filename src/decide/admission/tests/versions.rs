//! Where versions and gates change a verdict.

use super::*;
use crate::model::rules::Version;

const GPU: &str = "example.com/gpu";

impl Snapshot {
    fn of_version(self, minor: u16) -> Self {
        self.reporting(minor, json!({}))
    }

    fn reporting(self, minor: u16, mut status: Value) -> Self {
        status["nodeInfo"] = json!({"kubeletVersion": format!("v1.{minor}.3")});
        self.with_node(json!({"status": status}))
    }

    fn with_gate(self, name: &str, is_on: bool) -> Self {
        self.set("featureGates", json!({name: is_on}))
    }

    fn unchecked(&self, pod: &Candidate) -> String {
        unchecked(&self.kubelet(), pod).join("\n")
    }
}

/// A pod with one Guaranteed container, and these fields over that.
fn pod_with(cpus: u32, fields: Value) -> Candidate {
    let mut pod = json!({"spec": {"containers": [container("app", cpus, "1Gi")]}});
    input::overlay(&mut pod, fields);
    manifest::candidate(&pod).unwrap()
}

fn with_pod_level(cpus: u32, resources: Value) -> Candidate {
    pod_with(cpus, json!({"spec": {"resources": resources}}))
}

#[test]
fn pod_level_resources_keep_the_managers_away_from_1_34() {
    for resources in [json!({}), json!({"limits": {}}), json!({"limits": {"cpu": 5, "memory": "1Gi"}})] {
        let pod = with_pod_level(5, resources);
        let verdicts = [32, 33, 34, 36, 40].map(|minor| base_node().of_version(minor).judge(&pod));
        assert_eq!(verdicts, [UNALIGNED, UNALIGNED, "", "", ""]);
        assert!(base_node().cause(&pod).contains("the kubelet's version"));
    }
}

#[test]
fn an_older_kubelet_goes_by_the_class_that_a_newer_api_server_gives() {
    let node = base_node().of_version(33);
    let mut burstable = with_pod_level(5, json!({"requests": {"cpu": 9}}));
    assert_eq!(node.judge(&burstable), UNALIGNED);
    assert!(node.unchecked(&burstable).contains("API server is 1.34"));

    burstable.control_plane.version = Some(Version(34));
    assert_eq!((node.judge(&burstable), node.unchecked(&burstable)), Default::default(), "charged by its containers");
    assert_eq!(base_node().of_version(34).judge(&burstable), "OutOfcpu");

    let stored = pod_with(5, json!({"spec": {"resources": {}}, "status": {"qosClass": "BestEffort"}}));
    assert_eq!(node.judge(&stored), "");
}

#[test]
fn a_gate_that_is_not_modelled_is_named_only_where_it_matters() {
    let whole = with_pod_level(2, json!({"limits": {"cpu": 2, "memory": "1Gi"}}));
    let node = base_node().of_version(36).with_gate("PodLevelResourceManagers", true);
    assert!(node.cause(&whole).contains("PodLevelResourceManagers"));
    assert_eq!(node.judge(&pod(2, "1Gi")), "1-2 memory@0");

    let claiming = pod_with(2, json!({"spec": {"resourceClaims": [{"name": "gpu"}]}}));
    let node = base_node().of_version(36).with_gate("AllAlpha", true);
    assert!(node.cause(&claiming).contains("DRANodeAllocatableResources"));
    assert_eq!(node.judge(&pod(2, "1Gi")), "1-2 memory@0");
}

#[test]
fn each_missing_feature_has_its_reason() {
    let admitted = "1 memory@0";
    let spec = |fields: Value| pod_with(1, json!({"spec": fields}));
    let windows = pod_with(
        1,
        json!({"metadata": {"labels": {"kubernetes.io/os": "windows"}}, "spec": {"os": {"name": "windows"}}}),
    );
    assert_eq!(base_node().judge(&windows), "PodOSSelectorNodeLabelDoesNotMatch");

    let strict = spec(json!({"securityContext": {"supplementalGroupsPolicy": "Strict"}}));
    assert_eq!(base_node().of_version(32).judge(&strict), admitted);
    assert_eq!(base_node().of_version(33).judge(&strict), "SupplementalGroupsPolicyNotSupported");
    assert_eq!(
        base_node().reporting(33, json!({"features": {"supplementalGroupsPolicy": true}})).judge(&strict),
        admitted
    );

    let sidecar = spec(json!({"initContainers": [container("sidecar", 1, "1Gi")]}));
    let no_sidecars = base_node().of_version(32).with_gate("SidecarContainers", false);
    assert_eq!(no_sidecars.judge(&sidecar), "InitContainerRestartPolicyForbidden");

    let limited = with_pod_level(1, json!({"limits": {"cpu": 2}}));
    let no_pod_level = base_node().of_version(34).with_gate("PodLevelResources", false);
    assert_eq!(no_pod_level.judge(&limited), "PodLevelResourcesNotSupported");

    let own_users = spec(json!({"hostNetwork": true, "hostUsers": false}));
    let declaring = |feature: &str| base_node().reporting(36, json!({"declaredFeatures": [feature]}));
    assert_eq!(declaring("Other").judge(&own_users), "PodFeatureUnsupported");
    assert_eq!(declaring("UserNamespacesHostNetworkSupport").judge(&own_users), admitted);
    assert_eq!(base_node().of_version(35).judge(&own_users), admitted);

    let not_ready = |why: &str| json!({"conditions": [{"type": "Ready", "status": "False", "message": why}]});
    assert_eq!(base_node().reporting(34, not_ready("node is shutting down")).judge(&spec(json!({}))), "NodeShutdown");
    assert_eq!(base_node().reporting(34, not_ready("PLEG is not healthy")).judge(&spec(json!({}))), admitted);
}

#[test]
fn app_armor_is_not_checked_where_sysfs_does_not_say() {
    let confined = pod_with(1, json!({"spec": {"securityContext": {"appArmorProfile": {"type": "RuntimeDefault"}}}}));
    let mut node = base_node();
    assert!(node.unchecked(&confined).contains("AppArmor"));
    let verdicts = [true, false].map(|is_enforced| {
        Arc::make_mut(&mut node.machine).has_app_armor = Some(is_enforced);
        node.judge(&confined)
    });
    assert_eq!(verdicts, ["1 memory@0", "AppArmor"]);
}

#[test]
fn tolerations_compare_numbers_only_with_their_gate() {
    let taints = json!([{"key": "sla", "value": "950", "effect": "NoExecute"}]);
    let node = base_node().with_node(json!({"spec": {"taints": taints}}));
    let comparing = node.clone().with_gate("TaintTolerationComparisonOperators", true);
    let tolerates = |node: &Snapshot, operator: &str, value: &str| {
        let tolerations = json!([{"key": "sla", "operator": operator, "value": value}]);
        node.judge(&pod_with(1, json!({"spec": {"tolerations": tolerations}}))) != "TaintToleration"
    };
    let cases = [("Gt", "900"), ("Lt", "990"), ("Gt", "950"), ("Lt", "900"), ("Gt", "0900"), ("Gt", "+900")];
    assert_eq!(cases.map(|(how, value)| tolerates(&comparing, how, value)), [true, true, false, false, false, false]);
    assert_eq!(cases.map(|(how, value)| tolerates(&node, how, value)), [false; 6]);
}

#[test]
fn device_hints_keep_to_the_devices_zones_from_1_36() {
    let with_nic = |count: u32| pod_of(&[], &[with(container("app", 2, "1Gi"), NIC, count)]);
    let nics = |capacity: u32| json!({"allocatable": {NIC: 1}, "capacity": {NIC: capacity}});
    let idle = base_node().with_nics(&[&[1]]);
    let busy = idle.clone().under("best-effort").running("db", cpus("4-7"));
    let verdicts =
        |node: &Snapshot, count| [34, 36].map(|minor| node.clone().reporting(minor, nics(1)).judge(&with_nic(count)));

    assert_eq!(verdicts(&busy, 1), ["1-2 nic@1 memory@0", "1-2 nic@1 memory@1"]);
    assert_eq!(verdicts(&idle, 0), ["1-2 memory@0", "4-5 memory@1"]);
    assert!(busy.cause(&with_nic(1)).contains("the kubelet's version"));
    assert!(busy.reporting(36, nics(2)).cause(&with_nic(1)).contains("unhealthy"));
}

#[test]
fn an_extended_resource_that_dra_serves_is_left_to_the_scheduler() {
    let node = |minor| base_node().reporting(minor, json!({"allocatable": {GPU: 0}}));
    for name in [GPU, "deviceclass.resource.kubernetes.io/gpu", "example.com/absent"] {
        let mut pod = pod_of(&[], &[with(container("app", 1, "1Gi"), name, 1)]);
        let is_turned_away = |minor, pod: &Candidate| {
            node(minor).judge(pod).starts_with("OutOf") || why_unschedulable(&node(minor).kubelet(), pod).is_some()
        };
        assert_eq!([34, 36].map(|minor| is_turned_away(minor, &pod)), [true, false], "{name}");
        assert!(node(36).unchecked(&pod).contains(name));

        pod.control_plane.dra_resources = Some([].into());
        assert!(is_turned_away(36, &pod), "no DeviceClass has {name}");
    }

    let bound = |status: Value| {
        let spec = json!({"nodeName": "worker-0", "containers": [with(container("app", 1, "1Gi"), GPU, 1)]});
        node(36).judge(&manifest::candidate(&json!({"spec": spec, "status": status})).unwrap())
    };
    let mappings = json!([{"containerName": "app", "resourceName": GPU, "requestName": "request-0"}]);
    assert_eq!(bound(json!({"extendedResourceClaimStatus": {"requestMappings": mappings}})), "1 memory@0");
    assert_eq!(bound(json!({})), format!("OutOf{GPU}"), "it bypassed the scheduler");

    let alpha = node(35).with_gate("DRAExtendedResource", true);
    assert!(alpha.cause(&pod_of(&[], &[with(container("app", 1, "1Gi"), GPU, 1)])).contains("DRAExtendedResource"));
}

#[test]
fn a_device_without_a_zone_gets_no_verdict_beside_an_unhealthy_one_that_may_have_one() {
    let pod = pod_of(&[], &[with(container("app", 2, "1Gi"), NIC, 1)]);
    let node = |capacity: u32| {
        base_node().with_nics(&[&[]]).reporting(34, json!({"allocatable": {NIC: 1}, "capacity": {NIC: capacity}}))
    };

    assert_ne!(node(1).judge(&pod), "unknown");
    assert!(node(2).cause(&pod).contains("unhealthy"));
}
