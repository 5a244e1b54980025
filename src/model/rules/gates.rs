//! Kubernetes' versions, and the feature gates that bear on admission in each.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A minor release: 34 stands for 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Version(pub u16);

impl Version {
    /// The releases whose source the rules were read from.
    pub(crate) const OLDEST: Self = Self(32);
    pub(crate) const NEWEST: Self = Self(36);

    /// Takes `1.34`, or a distribution's `v1.34.3+k3s1`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let rest = text.trim_start_matches('v').strip_prefix("1.")?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok().map(Self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("expected a Kubernetes version like 1.34")
    }
}

/// A feature gate, and the releases in which it became alpha (off), beta (on) and stable (locked).
///
/// From `pkg/features/kube_features.go`, 1.36.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gate {
    pub name: &'static str,
    stages: &'static [u16],
}

impl Gate {
    pub(crate) const POD_LEVEL_RESOURCES: Self = Self::new("PodLevelResources", &[32, 34]);
    pub(crate) const POD_LEVEL_MANAGERS: Self = Self::new("PodLevelResourceManagers", &[36]);
    pub(crate) const DRA_EXTENDED_RESOURCE: Self = Self::new("DRAExtendedResource", &[34, 36]);
    pub(crate) const DRA_NODE_ALLOCATABLE: Self = Self::new("DRANodeAllocatableResources", &[36]);
    pub(crate) const SIDECARS: Self = Self::new("SidecarContainers", &[28, 29, 33]);
    pub(crate) const DECLARED_FEATURES: Self = Self::new("NodeDeclaredFeatures", &[35, 36]);
    pub(crate) const RESTART_ALL: Self = Self::new("RestartAllContainersOnContainerExits", &[35, 36]);
    pub(crate) const HOST_NETWORK_USERS: Self = Self::new("UserNamespacesHostNetworkSupport", &[35]);
    pub(crate) const COMPARING_TOLERATIONS: Self = Self::new("TaintTolerationComparisonOperators", &[35]);

    const ALL: [Self; 9] = [
        Self::POD_LEVEL_RESOURCES,
        Self::POD_LEVEL_MANAGERS,
        Self::DRA_EXTENDED_RESOURCE,
        Self::DRA_NODE_ALLOCATABLE,
        Self::SIDECARS,
        Self::DECLARED_FEATURES,
        Self::RESTART_ALL,
        Self::HOST_NETWORK_USERS,
        Self::COMPARING_TOLERATIONS,
    ];

    const fn new(name: &'static str, stages: &'static [u16]) -> Self {
        Self { name, stages }
    }

    /// Whether a kubelet is known to take this gate, on or off. It exits on one that it lacks, or has locked.
    pub(crate) fn is_settable(name: &str, version: Version) -> bool {
        let is_unlocked = |gate: &Self| gate.name == name && matches!(gate.stage(version), 1 | 2);
        [ALL_ALPHA, ALL_BETA].contains(&name)
            || version <= Version::NEWEST && (OF_OPTIONS.contains(&name) || Self::ALL.iter().any(is_unlocked))
    }

    fn stage(self, version: Version) -> usize {
        self.stages.iter().filter(|since| **since <= version.0).count()
    }
}

const ALL_ALPHA: &str = "AllAlpha";
const ALL_BETA: &str = "AllBeta";
const OF_OPTIONS: [&str; 4] = [
    "CPUManagerPolicyAlphaOptions",
    "CPUManagerPolicyBetaOptions",
    "TopologyManagerPolicyAlphaOptions",
    "TopologyManagerPolicyBetaOptions",
];

/// The gates that a kubelet was given, less those that no rule reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gates(BTreeMap<String, bool>);

impl Gates {
    pub(crate) fn among(given: &BTreeMap<String, bool>) -> Self {
        let names = Gate::ALL.iter().map(|gate| gate.name).chain([ALL_ALPHA, ALL_BETA]);
        Self(names.filter_map(|name| Some((name.into(), *given.get(name)?))).collect())
    }

    /// A gate's own name wins over its stage's: `unsafeSetFromMap` in `component-base/featuregate/feature_gate.go`.
    pub(super) fn is_on(&self, gate: Gate, version: Version) -> bool {
        let given = |name: &str| self.0.get(name).copied();
        given(gate.name).unwrap_or_else(|| match gate.stage(version) {
            0 => false,
            1 => given(ALL_ALPHA).unwrap_or(false),
            2 => given(ALL_BETA).unwrap_or(true),
            _ => true,
        })
    }
}
