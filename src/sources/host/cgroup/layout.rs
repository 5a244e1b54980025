//! What a cgroup's name says, under the systemd and the cgroupfs driver.
//!
//! systemd repeats every ancestor in a slice's name, so only its last part means anything.

/// The last part of `kubelet-kubepods-burstable.slice`, or all of a cgroupfs name.
fn own_part(name: &str) -> &str {
    name.strip_suffix(".slice").and_then(|slice| slice.rsplit('-').next()).unwrap_or(name)
}

pub(super) fn holds_all_pods(name: &str) -> bool {
    own_part(name) == "kubepods"
}

pub(super) fn is_qos_class(name: &str) -> bool {
    matches!(own_part(name), "burstable" | "besteffort")
}

pub(super) fn pod_uid(name: &str) -> Option<String> {
    own_part(name).strip_prefix("pod").filter(|uid| !uid.is_empty()).map(|uid| uid.replace('_', "-"))
}

/// `None` for CRI-O's monitor, which carries its container's ID and is not part of it.
pub(super) fn container_id(name: &str) -> Option<&str> {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    name.rsplit('-').next().filter(|_| !name.contains("-conmon-"))
}

/// What lies below a service or scope is its own business.
pub(super) fn is_unit(name: &str) -> bool {
    name.ends_with(".service") || name.ends_with(".scope")
}
