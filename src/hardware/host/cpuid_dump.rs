//! CPUID in the layout that `cpuid -r -1` prints.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::os::cpuid::Cpuid;

const REGISTERS: [&str; 4] = ["eax", "ebx", "ecx", "edx"];

/// Reads the first CPU of a dump. Lines that are no leaf, such as a shell prompt, are passed over.
/// A dump lacks XCR0, so everything that leaf 0xD offers is taken to be enabled.
pub fn parse(text: &str) -> Result<Cpuid> {
    let mut leaves = BTreeMap::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.trim_start_matches('\u{feff}').trim().to_ascii_lowercase();
        if line.starts_with("cpu") && line.ends_with(':') && !leaves.is_empty() {
            break;
        }
        if line.starts_with("0x") {
            let (leaf, registers) = parse_leaf(&line).with_context(|| {
                format!(
                    "line {number} is not a whole leaf, such as `{}`",
                    print_leaf((7, 0), [0; 4])
                )
            })?;
            let differs = *leaves.entry(leaf).or_insert(registers) != registers;
            ensure!(!differs, "line {number} gives leaf {:#x} again, with other values", leaf.0);
        }
    }
    ensure!(
        leaves.contains_key(&(0, 0)) && leaves.contains_key(&(1, 0)),
        "leaves 0 and 1 are missing: this is not what `cpuid -r -1` prints"
    );
    let mut cpuid = Cpuid { leaves, xcr0: 0 };
    let [low, _, _, high] = cpuid.leaf(0xd, 0);
    cpuid.xcr0 = u64::from(high) << 32 | u64::from(low);
    Ok(cpuid)
}

fn parse_leaf(line: &str) -> Option<((u32, u32), [u32; 4])> {
    let hex = |word: &str| u32::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let (key, values) = line.split_once(':')?;
    let (leaf, subleaf) = key.split_once(char::is_whitespace).unwrap_or((key, "0x0"));
    let mut words = values.split_whitespace();
    let mut registers = [0; 4];
    for (register, name) in registers.iter_mut().zip(REGISTERS) {
        let value = words.next()?.strip_prefix(name)?.strip_prefix('=')?;
        // All eight digits, so that a line cut short is not read as a smaller number.
        *register = hex(value).filter(|_| value.len() == 10)?;
    }
    Some(((hex(leaf)?, hex(subleaf.trim())?), registers))
}

pub fn print(cpuid: &Cpuid) -> String {
    let line = |(leaf, registers): (&_, &_)| format!("   {}\n", print_leaf(*leaf, *registers));
    format!("CPU:\n{}", cpuid.leaves.iter().map(line).collect::<String>())
}

fn print_leaf((leaf, subleaf): (u32, u32), [eax, ebx, ecx, edx]: [u32; 4]) -> String {
    format!(
        "{leaf:#010x} {subleaf:#04x}: eax={eax:#010x} ebx={ebx:#010x} ecx={ecx:#010x} edx={edx:#010x}"
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const DUMP: &str = "CPU:
   0x00000000 0x00: eax=0x00000010 ebx=0x68747541 ecx=0x444d4163 edx=0x69746e65
   0x00000001 0x00: eax=0x00b40f40 ebx=0x00000000 ecx=0x7ed8320b edx=0x178bfbff
   0x0000000d 0x00: eax=0x000002e7 ebx=0x00000000 ecx=0x00000000 edx=0x40000000
";

    #[test]
    fn a_dump_prints_as_it_was_read() {
        let cpuid = parse(DUMP).unwrap();
        assert_eq!((cpuid.leaf(1, 0)[0], cpuid.xcr0), (0x00b4_0f40, 0x4000_0000_0000_02e7));
        assert_eq!(print(&cpuid), DUMP);
    }

    #[test]
    fn a_dump_reads_the_same_however_it_was_saved() {
        let second_cpu = DUMP.replace("CPU:", "CPU 1:").replace("ebx=0x0000", "ebx=0x0100");
        for saved in [
            format!("\u{feff}{}", DUMP.replace('\n', "\r\n")),
            format!("$ cpuid -r -1\n{DUMP}\n$ "),
            format!("{}{second_cpu}", DUMP.replace("CPU:", "CPU 0:")),
            DUMP.replace("CPU:\n", "").replace(' ', "\t").to_uppercase(),
        ] {
            assert_eq!(parse(&saved).unwrap(), parse(DUMP).unwrap(), "{saved}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("", "not what `cpuid -r -1` prints"),
            ("CPU:\n   vendor_id = \"AuthenticAMD\"\n", "not what `cpuid -r -1` prints"),
            (&DUMP[..DUMP.len() - 3], "line 4 is not a whole leaf"),
            (&DUMP.replace("0x0000000d", "0x00000001"), "line 4 gives leaf 0x1 again"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn whatever_parses_prints_as_itself(at in 0..DUMP.len(), cut in 0..12usize, junk in "[0-9a-fx:= \né+-]{0,4}") {
            let text = format!("{}{junk}{}", &DUMP[..at], &DUMP[(at + cut).min(DUMP.len())..]);
            if let Ok(cpuid) = parse(&text) {
                prop_assert_eq!(parse(&print(&cpuid)).unwrap(), cpuid);
            }
        }
    }
}
