//! Named holds, kept as one file each so that they outlast the agent.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::os::state_folder;

/// Escaping can triple a name's length, and a file name has at most 255 bytes.
const MAX_NAME_BYTES: usize = 80;
/// The characters of a hold's name that are percent-encoded in its file's name.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// Stands for a boot id that is not known. It matches every boot, so that no hold is lost.
pub const UNKNOWN_BOOT: &str = "";

/// Refuses a name that is empty, or too long to be stored.
pub fn check_name(name: &str) -> Result<()> {
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len());
    ensure!(fits, "the name of a hold has 1 to {MAX_NAME_BYTES} bytes");
    Ok(())
}

/// The folder of holds. Each file contains the id of the boot in which its hold was taken.
pub struct StoredHolds {
    folder: PathBuf,
}

impl StoredHolds {
    pub fn under(state_folder: &Path) -> StoredHolds {
        StoredHolds { folder: state_folder.join("holds") }
    }

    /// Returns this boot's holds. Earlier ones are deleted, since whatever needed them has ended.
    pub fn load(&self, boot_id: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        let Ok(entries) = fs::read_dir(&self.folder) else { return names };
        for entry in entries.flatten() {
            let taken_in = fs::read_to_string(entry.path()).unwrap_or_default();
            if taken_in == boot_id || taken_in == UNKNOWN_BOOT || boot_id == UNKNOWN_BOOT {
                let escaped = entry.file_name().to_string_lossy().into_owned();
                names.insert(percent_decode_str(&escaped).decode_utf8_lossy().into_owned());
            } else {
                let _ = fs::remove_file(entry.path());
            }
        }
        names
    }

    pub fn store(&self, name: &str, boot_id: &str) -> io::Result<()> {
        state_folder::create_folder(&self.folder)?;
        let mut file = state_folder::private().truncate(true).open(self.path_of(name))?;
        file.write_all(boot_id.as_bytes())
    }

    /// Deletes a hold, and returns whether there was one of that name.
    pub fn remove(&self, name: &str) -> io::Result<bool> {
        match fs::remove_file(self.path_of(name)) {
            Ok(()) => Ok(true),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(cause),
        }
    }

    fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(utf8_percent_encode(name, ESCAPED).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_stays_in_the_folder_until_the_next_boot() {
        let folder = tempfile::tempdir().unwrap();
        let holds = StoredHolds::under(folder.path());
        let names = ["..", "../x", "a b\n", "%41", &"é".repeat(40)];
        for name in names {
            check_name(name).unwrap();
            holds.store(name, "boot-1").unwrap();
        }
        assert_eq!(holds.load("boot-1"), names.map(String::from).into());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        assert_eq!(holds.load("boot-2"), BTreeSet::new());
    }
}
