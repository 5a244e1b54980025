//! What a verdict is about: one resource, on the node or in one zone.

use std::fmt;

use super::Error;

/// It prints as `<resource>` for the node, and as `zone<ID>|<resource>` for a zone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    /// The zone's ID, or `None` for the whole node.
    pub zone: Option<String>,
    /// The resource's name.
    pub resource: String,
}

impl Scope {
    pub(super) fn parse_zoned(text: &str) -> Result<Self, Error> {
        match text.strip_prefix("zone").and_then(|rest| rest.split_once('|')) {
            Some((zone, resource)) if !zone.is_empty() && !resource.is_empty() => {
                Ok(Self { zone: Some(zone.to_owned()), resource: resource.to_owned() })
            }
            _ => Err(Error::Scope(text.chars().take(100).collect())),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.zone {
            Some(zone) => write!(f, "zone{zone}|{}", self.resource),
            None => f.write_str(&self.resource),
        }
    }
}
