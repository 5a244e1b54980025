//! Writes files that another program may be reading.

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

/// A reader sees the old text or the new, never a part. A link or a device, like `/dev/stdout`, is written through.
pub(crate) fn replace(path: &Path, text: &str) -> io::Result<()> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return fs::write(path, text);
    }
    let mut name = OsString::from("__");
    name.push(path.file_name().ok_or(io::ErrorKind::IsADirectory)?);
    let temporary = path.with_file_name(name);
    fs::write(&temporary, text).and_then(|()| fs::rename(&temporary, path)).inspect_err(|_| {
        // The first error is the one worth reporting.
        let _ = fs::remove_file(&temporary);
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder;

    #[test]
    fn a_reader_that_has_the_file_open_keeps_the_old_text() {
        let folder = folder(&[("file", "old")]);
        let path = folder.path().join("file");
        let reader = fs::File::open(&path).unwrap();

        replace(&path, "new").unwrap();

        assert_eq!([io::read_to_string(reader).unwrap(), fs::read_to_string(&path).unwrap()], ["old", "new"]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_link_stays_a_link() {
        let folder = folder(&[("file", "old")]);
        let link = folder.path().join("link");
        std::os::unix::fs::symlink("file", &link).unwrap();

        replace(&link, "new").unwrap();

        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(folder.path().join("file")).unwrap(), "new");
    }
}
