//! Which borrowed capacity is under pressure, and which pods should give it back.
//!
//! This is the policy of Katalyst's two reclaimed-resource eviction plugins, as pure functions. One [`Plugin`] judges
//! either the whole node or every zone of one type. The caller brings its own pod type and its [`Rules`], which are
//! asked anew at each call. `examples/zone_pressure.rs` shows it at work.

mod plugin;
mod relief;
mod scope;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;
use std::time::Duration;

pub use plugin::{Plugin, Victims};
pub(crate) use relief::{Need, fewest};
pub use scope::Scope;
pub use verdict::{Load, Met, Metric, Verdict};

/// The zone type that [`Plugin::numa`] judges.
pub const NUMA: &str = "Numa";

/// Amounts by resource name, in any unit, as long as supply and requests agree on it.
pub type Amounts = BTreeMap<String, f64>;

/// What may be lent. A resource that is left out is unknown, not zero, and is never judged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Supply {
    /// For the node as a whole.
    pub node: Amounts,
    /// For its zones, of any type.
    pub zones: Vec<Zone>,
}

/// A part of a node with a supply of its own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Zone {
    /// Its type, such as [`NUMA`], `Socket` or `GPU`.
    pub kind: String,
    /// Its name among the zones of that type. It cannot contain `|`.
    pub id: String,
    /// What may be lent there.
    pub allocatable: Amounts,
}

/// How far requests may go, as multiples of the supply. `None` draws no line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates {
    /// Above this, pods are warned.
    pub soft: Option<f64>,
    /// Above this, pods are evicted.
    pub hard: Option<f64>,
}

/// What the caller decides. Nothing is remembered between calls, so the answers may change at any time.
pub trait Rules {
    /// The caller's own pod type.
    type Pod;

    /// The pod's namespace and name, which break ties.
    fn name<'p>(&self, pod: &'p Self::Pod) -> (&'p str, &'p str);

    /// Whether the pod borrows. An error spares it: it is neither counted nor named.
    fn filter(&self, pod: &Self::Pod) -> Result<bool, Box<dyn std::error::Error + Send + Sync>>;

    /// What the pod takes from the zone with this ID or, given `None`, from the whole node.
    fn requests(&self, pod: &Self::Pod, zone: Option<&str>) -> Amounts;

    /// The thresholds for a resource.
    fn rates(&self, resource: &str) -> Rates;

    /// Whether a supply of zero leaves this resource unjudged. Otherwise any request breaches it.
    fn skips_zero(&self, _resource: &str) -> bool {
        false
    }

    /// Whether the pod may be named. Its requests count either way.
    fn may_evict(&self, _pod: &Self::Pod, _scope: &Scope) -> bool {
        true
    }

    /// Whether the pod wants to be told of soft pressure.
    fn takes_warnings(&self, _pod: &Self::Pod) -> bool {
        false
    }

    /// The lowest score goes first, and pods without one go last.
    fn score(&self, _pod: &Self::Pod) -> Option<i64> {
        None
    }

    /// How long a victim may take to stop. `None` and zero leave it the pod's own time.
    fn grace(&self) -> Option<Duration> {
        None
    }

    /// How long a breach must last before anyone acts on it.
    fn toleration(&self) -> Duration {
        Duration::ZERO
    }
}

/// Why a plugin gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The plugin is not running.
    #[error("the plugin {0} is stopped; start it first")]
    Stopped(String),
    /// The scope does not have the form that a zone plugin gives out.
    #[error("{0:?} is not a zone's scope; write it like zone0|memory")]
    Scope(String),
}

/// Strictly greater, whatever binary fractions make of it: 115 is not above 1.15 × 100.
fn exceeds(amount: f64, line: f64) -> bool {
    amount - line > line * 1e-14
}
