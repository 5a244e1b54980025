//! Amounts and lists as a cause writes them.

use std::fmt::Display;

use crate::base::text;
use crate::base::units::{CPU, Quantity, is_extended};
use crate::model::zone::{Mask, ZoneName};

/// An amount with its resource: `6 CPUs`, `1Gi of memory`, `2 example.com/nic`.
pub(super) fn quantity(resource: &str, amount: Quantity) -> String {
    let figure = figure(resource, amount);
    match resource {
        CPU if figure == "1" => "1 CPU".into(),
        CPU => format!("{figure} CPUs"),
        _ if is_extended(resource) => format!("{figure} {resource}"),
        _ => {
            // Rounded down, a request could read the same as the free amount that it exceeds.
            let exact = std::cmp::min_by_key(amount.binary(), amount.to_string(), String::len);
            format!("{} of {resource}", if figure.parse().ok() == Some(amount) { figure } else { exact })
        }
    }
}

pub(super) fn figure(resource: &str, amount: Quantity) -> String {
    if resource == CPU {
        (amount.millis() as f64 / 1000.0).to_string()
    } else if is_extended(resource) {
        amount.value().to_string()
    } else {
        text::bytes(amount.value())
    }
}

/// `a, b and c`
pub(super) fn listed(items: impl IntoIterator<Item: Display>) -> String {
    match Vec::from_iter(items).split_last() {
        Some((last, [])) => last.to_string(),
        Some((last, others)) => format!("{} and {last}", text::join(others, ", ")),
        None => String::new(),
    }
}

pub(super) fn zone_names(zones: Mask) -> String {
    listed(zones.iter().map(ZoneName))
}

pub(super) fn zone_count(count: usize) -> String {
    if count == 1 { "one zone".into() } else { format!("{count} zones") }
}
