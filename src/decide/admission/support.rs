//! What a kubelet must support to take a pod, whatever room it has. Go files are in pkg/kubelet/.

use super::cause::Cause;
use super::{Kubelet, Reason, Refusal, Unknown, dra};
use crate::model::candidate::Candidate;
use crate::model::cluster::{Condition, Container, Qos};
use crate::model::rules::Gate;

/// Why not even the managers' answer can be told.
pub(super) fn unmodelled(kubelet: &Kubelet, pod: &Candidate) -> Option<Unknown> {
    let (rules, spec) = (kubelet.rules(), &pod.spec);
    let has_managers = kubelet.setup.cpus.is_some() || kubelet.stock().memory.is_some();
    // Once the API server has settled the class, an empty field decides nothing more.
    if pod.traits.has_resources_field && (pod.traits.stored_class.is_none() || spec.has_pod_level_resources()) {
        let may_be_pinned = has_managers && spec.qos_of_containers() == Qos::Guaranteed;
        if rules.version.is_none() && (may_be_pinned || spec.requests_counting(true) != spec.requests_counting(false)) {
            return Some(Unknown::Version("pod-level resources".into()));
        }
        // `AllocatePod` in cm/cpumanager/policy_static.go and cm/memorymanager/policy_static.go, 1.36.
        if has_managers && rules.is_on(Gate::POD_LEVEL_MANAGERS) && pod.class(rules) == Qos::Guaranteed {
            return Some(Unknown::Gate(Gate::POD_LEVEL_MANAGERS.name));
        }
    }
    if dra::is_alpha_for(kubelet, pod) {
        return Some(Unknown::Gate(Gate::DRA_EXTENDED_RESOURCE.name));
    }
    dra::beside_a_plugin(kubelet, pod).map(Unknown::DraBesidePlugin)
}

/// `Admit` in lifecycle/predicate.go, 1.32 to 1.36, up to the fit on the node.
pub(super) fn check_before_fit(kubelet: &Kubelet, pod: &Candidate) -> Result<(), Refusal> {
    let rules = kubelet.rules();
    // `rejectPodAdmissionBasedOnOSSelector`
    if let Some(os) = pod.traits.os_label.as_ref().filter(|os| *os != "linux") {
        return refuse(Reason::OsLabel, format!("it is labelled kubernetes.io/os={os}, and the node runs Linux"));
    }
    // `rejectPodAdmissionBasedOnOSField`
    if let Some(os) = pod.constraints.os.as_ref().filter(|os| os.name != "linux") {
        return refuse(Reason::PodOsNotSupported, format!("it is for {}, and the node runs Linux", os.name));
    }
    // `rejectPodAdmissionBasedOnSupplementalGroupsPolicy`, from 1.33
    let lacks_strict_groups =
        kubelet.node.as_ref().is_some_and(|node| !node.status.features.supplemental_groups_policy);
    if pod.traits.needs_strict_groups && rules.is_at_least(33) && lacks_strict_groups {
        return refuse(Reason::SupplementalGroups, "its supplementalGroupsPolicy is Strict, which the runtime lacks");
    }
    // Only in 1.32
    if !rules.is_on(Gate::SIDECARS) && pod.spec.init_containers.iter().any(Container::is_sidecar) {
        return refuse(Reason::SidecarForbidden, is_off("a sidecar", Gate::SIDECARS));
    }
    Ok(())
}

/// The handlers that `NewMainKubelet` in kubelet.go adds after that one.
pub(super) fn check_after_fit(kubelet: &Kubelet, pod: &Candidate) -> Result<(), Refusal> {
    let (rules, traits) = (kubelet.rules(), &pod.traits);
    let status = kubelet.node.as_ref().map(|node| &node.status);
    // `appArmorAdmitHandler` in lifecycle/handlers.go, 1.32 to 1.36
    if traits.needs_app_armor && rules.has_app_armor == Some(false) {
        return refuse(Reason::AppArmor, "it has an AppArmor profile, and the node's kernel does not enforce AppArmor");
    }
    // `isPodLevelResourcesSupported` in lifecycle/features_linux.go, from 1.34
    if pod.spec.has_pod_level_resources() && rules.is_at_least(34) && !rules.is_on(Gate::POD_LEVEL_RESOURCES) {
        return refuse(Reason::PodLevelResources, is_off("pod-level resources", Gate::POD_LEVEL_RESOURCES));
    }
    // `declaredFeaturesAdmitHandler` in lifecycle/handlers.go, from 1.35. An older API server drops the Node's list.
    let declared = status.map(|status| &status.declared_features).filter(|names| !names.is_empty());
    let lacks = |gate: Gate| !declared.map_or(rules.is_on(gate), |names| names.iter().any(|name| name == gate.name));
    for (is_used, gate) in [
        (traits.restarts_all_containers, Gate::RESTART_ALL),
        (traits.has_own_users_on_host_network, Gate::HOST_NETWORK_USERS),
    ] {
        if is_used && rules.is_on(Gate::DECLARED_FEATURES) && lacks(gate) {
            return refuse(Reason::FeatureUnsupported, format!("it needs {}, which the node lacks", gate.name));
        }
    }
    // `Admit` in nodeshutdown/nodeshutdown_manager_linux.go, 1.32 to 1.36
    if status.is_some_and(|status| status.conditions.iter().any(Condition::is_shutdown)) {
        return refuse(Reason::NodeShutdown, "the node is shutting down");
    }
    Ok(())
}

/// Those of the rules above whose inputs are not known.
pub(super) fn unchecked(kubelet: &Kubelet, pod: &Candidate) -> impl Iterator<Item = &'static str> {
    let (rules, traits) = (kubelet.rules(), &pod.traits);
    let needs_features = traits.restarts_all_containers || traits.has_own_users_on_host_network;
    let is_dropped = traits.has_resources_field && !pod.keeps_pod_level_resources(rules);
    let rules = [
        (traits.needs_app_armor && rules.has_app_armor.is_none(), "whether the node has AppArmor"),
        (traits.needs_strict_groups && kubelet.node.is_none(), "whether the runtime has supplementalGroupsPolicy"),
        (needs_features && rules.version.is_none(), "whether the node declares the features that it needs"),
        (
            is_dropped && pod.control_plane.version.is_none(),
            "whether the API server is 1.34 or later, and so lets spec.resources decide the class",
        ),
    ];
    rules.into_iter().filter_map(|(applies, rule)| applies.then_some(rule))
}

fn is_off(feature: &str, gate: Gate) -> String {
    format!("it has {feature}, and the kubelet's gate {} is off", gate.name)
}

fn refuse(reason: Reason, cause: impl Into<String>) -> Result<(), Refusal> {
    Err(Refusal::new(reason, Cause::mismatch(cause.into())))
}
