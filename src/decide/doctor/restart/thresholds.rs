//! What the kubelet demands of `evictionHard`.
//!
//! `parseThresholdStatement` in `pkg/kubelet/eviction/helpers.go`, 1.32 to 1.36.

use super::Obstacle;
use crate::base::units::Quantity;
use crate::model::kubelet::KubeletConfig;

const SIGNALS: [&str; 9] = [
    "memory.available",
    "allocatableMemory.available",
    "pid.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
];

pub(super) fn obstacles(config: &KubeletConfig) -> impl Iterator<Item = Obstacle> {
    let fault = |(signal, value): (&String, &String)| {
        if !SIGNALS.contains(&signal.as_str()) {
            return Some(format!("evictionHard has no signal {signal}"));
        }
        (!is_threshold(value))
            .then(|| format!("evictionHard's {signal} is {value}, and must be a quantity above 0 or a percentage"))
    };
    config.eviction_hard.iter().filter_map(fault).map(Obstacle::sure)
}

fn is_threshold(value: &str) -> bool {
    match value.ends_with('%') {
        true => value.trim_end_matches('%').parse::<f32>().is_ok_and(|percent| (0.0..=100.0).contains(&percent)),
        false => value.parse::<Quantity>().is_ok_and(|amount| !amount.is_zero()),
    }
}
