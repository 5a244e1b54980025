//! Units, text and the parsing of strings. It imports no other room, and touches nothing.

pub(crate) mod documents;
pub(crate) mod input;
pub(crate) mod text;
pub(crate) mod units;
