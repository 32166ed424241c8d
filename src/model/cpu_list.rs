//! The kernel's CPU list syntax: `0-3,8`.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

/// The kernel's own largest `NR_CPUS`. It also bounds what a corrupt range can allocate.
pub const MAX_CPUS: u32 = 8192;

/// A set of CPUs, which is read and written in that syntax.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(pub BTreeSet<u32>);

impl Deref for CpuList {
    type Target = BTreeSet<u32>;

    fn deref(&self) -> &BTreeSet<u32> {
        &self.0
    }
}

impl FromIterator<u32> for CpuList {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> CpuList {
        CpuList(cpus.into_iter().collect())
    }
}

impl FromStr for CpuList {
    type Err = String;

    fn from_str(text: &str) -> Result<CpuList, String> {
        let mut cpus = BTreeSet::new();
        for range in text.trim().split_terminator(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match (first.parse::<u32>(), last.parse::<u32>()) {
                (Ok(first), Ok(last)) if first <= last && last < MAX_CPUS => {
                    cpus.extend(first..=last);
                }
                _ => return Err(format!("{range:?} is not a range of CPUs")),
            }
        }
        Ok(CpuList(cpus))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cpus: Vec<u32> = self.iter().copied().collect();
        let mut ranges = Vec::new();
        for adjacent in cpus.chunk_by(|a, b| a + 1 == *b) {
            ranges.push(match adjacent {
                [first, .., last] => format!("{first}-{last}"),
                _ => adjacent[0].to_string(),
            });
        }
        out.write_str(&ranges.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_read_and_print_as_the_kernel_writes_them() {
        let list: CpuList = "0-2,5,7-8\n".parse().unwrap();
        assert_eq!(list, [0, 1, 2, 5, 7, 8].into_iter().collect());
        assert_eq!(list.to_string(), "0-2,5,7-8");
        assert_eq!("\n".parse(), Ok(CpuList::default()));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["(null)", "3-1", "0-4294967295", "1,,2", "-1"] {
            assert!(text.parse::<CpuList>().is_err(), "{text}");
        }
    }
}
