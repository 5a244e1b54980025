//! Writes files that another program may be reading.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// A reader sees the old text or the new, never a part. A link or a device, like `/dev/stdout`, is written through.
pub(crate) fn replace(path: &Path, text: &str) -> io::Result<()> {
    let existing = path.symlink_metadata().ok();
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        return std::fs::write(path, text);
    }
    // Readers of RTE's status folder pass over names with this prefix.
    let mut builder = tempfile::Builder::new();
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut draft = builder.prefix("__").make_in(folder, |name| File::create_new(name))?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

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
    fn the_mode_is_kept_and_a_link_beside_the_file_is_not_followed() {
        let folder = folder(&[("file", "old"), ("other", "untouched")]);
        let path = folder.path().join("file");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::symlink("other", folder.path().join("__file")).unwrap();

        replace(&path, "new").unwrap();

        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_to_string(folder.path().join("other")).unwrap(), "untouched");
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
