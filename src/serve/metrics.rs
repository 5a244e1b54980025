//! The labels of metrics.

use crate::base::text::printable;

pub(crate) type Labels = Vec<(&'static str, String)>;

/// Control characters are spelled out: any device plugin can name a resource, and people read the page in terminals.
pub(crate) fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, printable(value).into_owned())).collect()
}
