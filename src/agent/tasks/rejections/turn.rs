//! Two agents overlap in a rolling update, and only one of them may count.

use std::fs::{File, TryLockError};
use std::path::Path;

/// A lock on a folder of the host that both have. It writes nothing, and ends with the process that holds it.
pub(super) struct Turn(Option<File>);

impl Turn {
    pub(super) fn on(folder: &Path) -> Self {
        Self(File::open(folder).ok())
    }

    /// Takes it if it is free. Where there are no locks, it is everyone's.
    pub(super) fn is_ours(&self) -> bool {
        !matches!(self.0.as_ref().map(File::try_lock), Some(Err(TryLockError::WouldBlock)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_with_the_first_until_that_ends() {
        let folder = tempfile::tempdir().unwrap();
        let [old, new] = [(); 2].map(|()| Turn::on(folder.path()));
        assert_eq!([old.is_ours(), new.is_ours(), old.is_ours()], [true, false, true]);
        old.0.unwrap().unlock().unwrap();
        assert!(new.is_ours());
    }
}
