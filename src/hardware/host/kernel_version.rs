//! Which version of Linux runs, for the faults that nothing in sysfs gives away.

use serde::Deserialize;

use crate::os::files::Files;

const RELEASE: &str = "/proc/sys/kernel/osrelease";

/// The first two numbers of a kernel's release, such as 5.15 for `5.15.0-91-generic`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct KernelVersion {
    major: u32,
    minor: u32,
}

impl KernelVersion {
    /// Reads the running kernel's version. Older captures have none.
    pub fn read(files: &dyn Files) -> Option<KernelVersion> {
        KernelVersion::parse(&files.read(RELEASE).ok()?)
    }

    fn parse(release: &str) -> Option<KernelVersion> {
        let (major, rest) = release.trim().split_once('.')?;
        let minor = rest.split(|letter: char| !letter.is_ascii_digit()).next()?;
        Some(KernelVersion { major: major.parse().ok()?, minor: minor.parse().ok()? })
    }
}

impl TryFrom<String> for KernelVersion {
    type Error = String;

    fn try_from(text: String) -> Result<KernelVersion, String> {
        KernelVersion::parse(&text).ok_or_else(|| format!("{text:?} is not a version such as 6.1"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_compare_by_their_numbers() {
        let releases = ["5.14.0-427.el9.x86_64\n", "6.1-rc4", "6.2.0", "6.12.122+deb12-amd64"];
        let versions = releases.map(|release| KernelVersion::parse(release).unwrap());
        assert!(versions.is_sorted_by(|earlier, later| earlier < later));
        assert_eq!(["", "6", "six.one", "6.x"].map(KernelVersion::parse), [None; 4]);
    }
}
