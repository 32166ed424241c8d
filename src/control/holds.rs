//! Named holds, kept as one file each so that they outlast the agent.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::os::state_folder;

/// Three times this, the longest encoding, is still a file name.
const MAX_NAME_BYTES: usize = 80;
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct Holds(PathBuf);

pub fn check_name(name: &str) -> Result<()> {
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len());
    ensure!(fits, "the name of a hold has 1 to {MAX_NAME_BYTES} bytes");
    Ok(())
}

impl Holds {
    pub fn under(state_folder: &Path) -> Holds {
        Holds(state_folder.join("holds"))
    }

    /// Forgets the holds of an earlier boot, since whatever needed them has ended.
    pub fn load(&self, boot_id: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let taken_in = fs::read_to_string(entry.path()).unwrap_or_default();
            if taken_in.is_empty() || boot_id.is_empty() || taken_in == boot_id {
                let file = entry.file_name();
                names
                    .insert(percent_decode_str(&file.to_string_lossy()).decode_utf8_lossy().into());
            } else {
                let _ = fs::remove_file(entry.path());
            }
        }
        names
    }

    pub fn store(&self, name: &str, boot_id: &str) -> io::Result<()> {
        state_folder::create_folder(&self.0)?;
        state_folder::private().truncate(true).open(self.file(name))?.write_all(boot_id.as_bytes())
    }

    /// Whether there was such a hold.
    pub fn remove(&self, name: &str) -> io::Result<bool> {
        match fs::remove_file(self.file(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            other => other.map(|()| true),
        }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.join(utf8_percent_encode(name, ENCODED).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_stays_in_the_folder_until_the_next_boot() {
        let folder = tempfile::tempdir().unwrap();
        let holds = Holds::under(folder.path());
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
