//! The kubelet's two pinning managers, and how to switch one on.

use super::Finding;
use crate::model::next_start::{CPU_STATE, MEMORY_STATE};

#[derive(Clone, Copy)]
pub(super) struct Manager {
    check: &'static str,
    key: &'static str,
    /// The value of `key` that switches it on.
    pub on: &'static str,
    loss: &'static str,
    also_needs: &'static str,
    checkpoint: &'static str,
}

impl Manager {
    pub(super) const CPU: Self = Self {
        check: "cpu-manager",
        key: "cpuManagerPolicy",
        on: "static",
        loss: "no pod gets CPUs of its own",
        also_needs: "reservedSystemCPUs",
        checkpoint: CPU_STATE,
    };
    pub(super) const MEMORY: Self = Self {
        check: "memory-manager",
        key: "memoryManagerPolicy",
        on: "Static",
        loss: "no pod's memory is pinned, and each zone's shows as free",
        also_needs: "reservedMemory",
        checkpoint: MEMORY_STATE,
    };

    pub(super) fn finding(&self, configured: Option<&str>, is_on: bool) -> Finding {
        let (Self { check, key, on, loss, .. }, restart) = (*self, self.restart());
        match configured {
            Some(configured) if (configured == on) != is_on => {
                let state = if is_on { "on" } else { "off" };
                let message = format!("the configuration has {key}: {configured}, and the running manager is {state}");
                Finding::warning(check, message, format!("Check the kubelet's flags. To apply the file, {restart}"))
            }
            _ if is_on => Finding::ok(check, on),
            _ => Finding::warning(check, format!("it is off, so {loss}"), self.switch_on()),
        }
    }

    pub(super) fn switch_on(&self) -> String {
        let Self { key, on, also_needs, .. } = self;
        format!("Set {key}: {on} and {also_needs} in the kubelet's configuration, then {}", self.restart())
    }

    fn restart(&self) -> String {
        format!("drain the node, remove the kubelet's {} file, and restart it", self.checkpoint)
    }
}
