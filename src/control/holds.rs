//! Named holds, kept as one file each so that they outlast the agent.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::os::state_folder;

/// Escaping can triple a name's length, and a file name has at most 255 bytes.
const MAX_NAME_BYTES: usize = 80;
/// The characters of a hold's name that are percent-encoded in its file's name.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// Stands for a boot id that is not known. It matches every boot, so that no hold is lost.
pub const UNKNOWN_BOOT: &str = "";

/// Holds by their names.
pub type Holds = BTreeMap<String, Hold>;

/// What ends a hold, besides `resume`. By default nothing does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hold {
    /// When it expires, as a time since boot, which neither a restart nor a clock step disturbs.
    pub expires: Option<Duration>,
    /// Whether it ends once no process has a lock on its file. Unlike a process id, a lock is never
    /// reused, and means the same inside and outside a container.
    pub while_locked: bool,
}

impl Hold {
    /// Whether it can end without a `resume`.
    pub fn ends_by_itself(&self) -> bool {
        *self != Hold::default()
    }

    /// The value of the `until` label.
    pub fn until(&self) -> &'static str {
        if self.while_locked {
            "exit"
        } else if self.expires.is_some() {
            "expiry"
        } else {
            "resume"
        }
    }
}

/// Refuses a name that is empty, or too long to be stored.
pub fn check_name(name: &str) -> Result<()> {
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len());
    ensure!(fits, "the name of a hold has 1 to {MAX_NAME_BYTES} bytes");
    Ok(())
}

/// The folder of holds. Each file contains the id of the boot in which its hold was taken and, for a
/// hold that ends by itself, a second line of JSON.
pub struct StoredHolds {
    folder: PathBuf,
}

impl StoredHolds {
    pub fn under(state_folder: &Path) -> StoredHolds {
        StoredHolds { folder: state_folder.join("holds") }
    }

    /// Returns this boot's holds. Earlier ones are deleted, since whatever needed them has ended.
    pub fn load(&self, boot_id: &str) -> Holds {
        let mut holds = Holds::new();
        let Ok(entries) = fs::read_dir(&self.folder) else { return holds };
        for entry in entries.flatten() {
            let text = fs::read_to_string(entry.path()).unwrap_or_default();
            let (taken_in, json) = text.split_once('\n').unwrap_or((&text, ""));
            if taken_in == boot_id || taken_in == UNKNOWN_BOOT || boot_id == UNKNOWN_BOOT {
                let escaped = entry.file_name().to_string_lossy().into_owned();
                let name = percent_decode_str(&escaped).decode_utf8_lossy().into_owned();
                holds.insert(name, serde_json::from_str(json).unwrap_or_default());
            } else {
                let _ = fs::remove_file(entry.path());
            }
        }
        holds
    }

    /// Writes a hold. An existing file is rewritten in place, so that locks on it stay valid.
    pub fn store(&self, name: &str, hold: Hold, boot_id: &str) -> io::Result<()> {
        let mut text = boot_id.to_owned();
        if hold.ends_by_itself() {
            text += &format!("\n{}", serde_json::to_string(&hold)?);
        }
        state_folder::create_folder(&self.folder)?;
        let mut file = state_folder::private().truncate(true).open(self.path_of(name))?;
        file.write_all(text.as_bytes())
    }

    /// Deletes a hold, and returns whether there was one of that name.
    pub fn remove(&self, name: &str) -> io::Result<bool> {
        match fs::remove_file(self.path_of(name)) {
            Ok(()) => Ok(true),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(cause),
        }
    }

    /// Locks a hold's file for as long as any process has the returned descriptor open.
    pub fn lock(&self, name: &str) -> io::Result<File> {
        let file = File::open(self.path_of(name))?;
        file.lock_shared()?;
        Ok(file)
    }

    /// Whether a hold has ended by itself at `now`, which is a time since boot.
    pub fn has_ended(&self, name: &str, hold: Hold, now: Duration) -> bool {
        let has_expired = hold.expires.is_some_and(|expires| expires <= now);
        has_expired || (hold.while_locked && !self.is_locked(name))
    }

    fn is_locked(&self, name: &str) -> bool {
        match File::open(self.path_of(name)) {
            Ok(file) => matches!(file.try_lock(), Err(TryLockError::WouldBlock)),
            // A passing lack of descriptors must not take the counters from a running command.
            Err(cause) => cause.kind() != io::ErrorKind::NotFound,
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
            holds.store(name, Hold::default(), "boot-1").unwrap();
        }
        assert_eq!(holds.load("boot-1"), names.map(|name| (name.into(), Hold::default())).into());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        assert_eq!(holds.load("boot-2"), Holds::new());
    }

    #[test]
    fn a_file_with_only_a_boot_id_is_a_hold_that_lasts_until_resumed() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("holds")).unwrap();
        fs::write(folder.path().join("holds/job%201"), "boot-1").unwrap();
        let stored = StoredHolds::under(folder.path());
        assert!(!stored.has_ended("job 1", stored.load("boot-1")["job 1"], Duration::MAX));
    }

    #[test]
    fn a_stored_hold_ends_at_its_expiry_or_with_its_last_lock() {
        let folder = tempfile::tempdir().unwrap();
        let stored = StoredHolds::under(folder.path());
        let hold = Hold { expires: Some(Duration::from_secs(100)), while_locked: true };
        stored.store("a", hold, "boot-1").unwrap();
        assert_eq!(stored.load("boot-1")["a"], hold);

        let locks = [stored.lock("a").unwrap(), stored.lock("a").unwrap()];
        assert!(stored.has_ended("a", hold, Duration::from_secs(100)));
        for lock in locks {
            assert!(!stored.has_ended("a", hold, Duration::from_secs(99)));
            lock.unlock().unwrap();
        }
        assert!(stored.has_ended("a", hold, Duration::from_secs(99)));
    }
}
