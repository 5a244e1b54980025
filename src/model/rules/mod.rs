//! Which rules a kubelet plays by: its version, gates and options. Admission, the ledger and the fingerprint follow them.

mod gates;

use std::collections::BTreeMap;

pub(crate) use gates::{Gate, Gates, Version};
use serde::{Deserialize, Serialize};

use crate::base::input::is_default;
use crate::base::units::ResourceList;
use crate::model::cluster::{Pod, PodSpec, Qos};
use crate::model::kubelet::{KubeletConfig, Scope, TopologyPolicy};

pub(crate) const PREFER_CLOSEST: &str = "prefer-closest-numa-nodes";
pub(crate) const MAX_NUMA_NODES: &str = "max-allowable-numa-nodes";
const TOPOLOGY_OPTIONS: [&str; 2] = [PREFER_CLOSEST, MAX_NUMA_NODES];

/// The options of `pkg/kubelet/cm/cpumanager/policy_options.go`, 1.32 to 1.36.
pub(crate) mod cpu_option {
    pub(crate) const FULL_CORES: &str = "full-pcpus-only";
    pub(crate) const BY_SOCKET: &str = "align-by-socket";
    pub(crate) const BY_CACHE: &str = "prefer-align-cpus-by-uncorecache";
    pub(crate) const ACROSS_CORES: &str = "distribute-cpus-across-cores";
    pub(crate) const ACROSS_NUMA: &str = "distribute-cpus-across-numa";
    pub(crate) const STRICT_RESERVATION: &str = "strict-cpu-reservation";
    pub(super) const ALL: [&str; 6] = [FULL_CORES, BY_SOCKET, BY_CACHE, ACROSS_CORES, ACROSS_NUMA, STRICT_RESERVATION];
}

/// A manager's policy options.
pub(crate) type Options = BTreeMap<String, String>;

/// Each `None` is something that is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rules {
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<Version>,
    #[serde(skip_serializing_if = "is_default")]
    pub policy: Option<TopologyPolicy>,
    #[serde(skip_serializing_if = "is_default")]
    pub scope: Option<Scope>,
    #[serde(skip_serializing_if = "is_default")]
    pub topology_options: Options,
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_options: Options,
    #[serde(skip_serializing_if = "is_default")]
    pub gates: Gates,
    #[serde(skip_serializing_if = "is_default")]
    pub has_app_armor: Option<bool>,
}

impl Rules {
    /// A kubelet of unknown version is taken for this one. Admission gives no verdict that rests on the guess.
    const ASSUMED: Version = Version(34);

    /// As far as the configuration tells.
    pub(crate) fn of(config: &KubeletConfig) -> Self {
        Self {
            policy: config.topology_manager_policy,
            scope: config.topology_manager_scope,
            topology_options: config.topology_manager_policy_options.clone(),
            cpu_options: config.cpu_manager_policy_options.clone(),
            gates: Gates::among(&config.feature_gates),
            ..Self::default()
        }
    }

    fn followed(&self) -> Version {
        self.version.unwrap_or(Self::ASSUMED).clamp(Version::OLDEST, Version::NEWEST)
    }

    pub(crate) fn is_at_least(&self, minor: u16) -> bool {
        self.followed() >= Version(minor)
    }

    pub(crate) fn is_on(&self, gate: Gate) -> bool {
        self.gates.is_on(gate, self.followed())
    }

    /// What to tell the user, once, of a kubelet outside the known releases.
    pub(crate) fn caveat(&self) -> Option<String> {
        let (version, followed) = (self.version?, self.followed());
        let side = if version > followed { "newer" } else { "older" };
        (version != followed)
            .then(|| format!("kubelet {version} is {side} than numawatch knows, so it goes by the rules of {followed}"))
    }

    pub(crate) fn has_cpu_option(&self, name: &str) -> bool {
        is_set(&self.cpu_options, name)
    }

    pub(crate) fn prefers_closest(&self) -> bool {
        is_set(&self.topology_options, PREFER_CLOSEST)
    }

    pub(crate) fn unmodelled_cpu_option(&self) -> Option<&str> {
        unmodelled(&self.cpu_options, &cpu_option::ALL)
    }

    pub(crate) fn unmodelled_topology_option(&self) -> Option<&str> {
        unmodelled(&self.topology_options, &TOPOLOGY_OPTIONS)
    }

    /// Whether the CPU and memory managers act on a pod of this class.
    ///
    /// `Allocate` in `pkg/kubelet/cm/{cpu,memory}manager/policy_static.go` passes over pod-level resources from 1.34.
    pub(crate) fn pins(&self, class: Qos, spec: &PodSpec) -> bool {
        let is_passed_over = self.is_at_least(36) || (self.is_at_least(34) && self.is_on(Gate::POD_LEVEL_RESOURCES));
        class == Qos::Guaranteed && !(spec.has_pod_level_resources() && is_passed_over)
    }
}

impl Pod {
    /// What a kubelet with these rules charges for a pod that it has.
    pub(crate) fn granted_requests(&self, rules: &Rules) -> ResourceList {
        self.granted_spec().requests_counting(rules.is_on(Gate::POD_LEVEL_RESOURCES))
    }
}

/// As Go's `strconv.ParseBool` reads it.
pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn is_set(options: &Options, name: &str) -> bool {
    options.get(name).is_some_and(|value| parse_bool(value) == Some(true))
}

fn unmodelled<'a>(options: &'a Options, modelled: &[&str]) -> Option<&'a str> {
    let is_off = |value: &str| parse_bool(value) == Some(false);
    options.iter().find(|(name, value)| !modelled.contains(&name.as_str()) && !is_off(value)).map(|(name, _)| &**name)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parsed;

    fn rules(version: &str, gates: Value) -> Rules {
        Rules { version: Version::parse(version), gates: Gates::among(&parsed(gates)), ..Rules::default() }
    }

    #[test]
    fn a_distributions_suffix_does_not_hide_the_version() {
        for text in ["v1.33.4", "v1.33.4+k3s1", "v1.33.4-eks-99d6cc0", "v1.33+", "1.33"] {
            assert_eq!(Version::parse(text), Some(Version(33)), "{text}");
        }
        assert_eq!(["", "v2.0.0", "v1.x"].map(Version::parse), [None; 3]);
    }

    #[test]
    fn a_gate_goes_by_its_name_then_its_stage_then_its_default() {
        let is_on = |version, gates| rules(version, gates).is_on(Gate::POD_LEVEL_RESOURCES);
        assert_eq!([is_on("1.33", json!({})), is_on("1.34", json!({}))], [false, true]);
        assert!(is_on("1.33", json!({"AllAlpha": true})) && !is_on("1.33", json!({"AllBeta": true})));
        assert!(!is_on("1.34", json!({"AllBeta": false})));
        assert!(is_on("1.34", json!({"AllBeta": false, "PodLevelResources": true})));
        assert!(!rules("1.34", json!({"AllAlpha": true})).is_on(Gate::POD_LEVEL_MANAGERS), "it does not exist yet");
        assert!(rules("1.33", json!({"AllBeta": false})).is_on(Gate::SIDECARS), "it is locked");
    }

    #[test]
    fn a_newer_kubelet_goes_by_the_newest_rules_with_a_caveat() {
        let newer = rules("v1.41.0", json!({}));
        assert!(newer.is_on(Gate::DRA_EXTENDED_RESOURCE));
        assert_eq!(
            newer.caveat().unwrap(),
            "kubelet 1.41 is newer than numawatch knows, so it goes by the rules of 1.36"
        );
        assert_eq!(rules("v1.36.2", json!({})).caveat(), None);
    }

    #[test]
    fn pod_level_requests_are_charged_from_1_34() {
        let asking = |cpus: u32| json!({"requests": {"cpu": cpus}});
        let pod: Pod = parsed(json!({"spec": {"containers": [{"resources": asking(4)}], "resources": asking(6)}}));
        let charged = |version| pod.granted_requests(&rules(version, json!({})))["cpu"].value();
        assert_eq!(["1.33", "1.34"].map(charged), [4, 6]);
    }

    #[test]
    fn only_the_gates_that_matter_are_carried() {
        let rules = rules("v1.34.3", json!({"PodLevelResources": false, "RotateKubeletServerCertificate": true}));
        let carried = json!({"version": "1.34", "gates": {"PodLevelResources": false}});
        assert_eq!((serde_json::to_value(&rules).unwrap(), rules), (carried.clone(), parsed(carried)));
    }
}
