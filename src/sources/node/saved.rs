//! A node as it was saved.

use std::path::Path;

use crate::base::input::InputError;
use crate::model::snapshot::{self, Snapshot};
use crate::sources::files;

pub(crate) fn read_snapshot(path: &Path) -> Result<Snapshot, InputError> {
    Snapshot::parse(path, &files::read_text(path, snapshot::LIMIT)?)
}
