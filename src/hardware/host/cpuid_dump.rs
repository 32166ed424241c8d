//! CPUID in the layout that `cpuid -r -1` prints.

use anyhow::{Context, Result, ensure};

use crate::os::cpuid::Cpuid;

/// The leaf that lists the register state which the processor can save, as XCR0 would.
const EXTENDED_STATE: u32 = 0xd;

/// One line of a dump.
#[derive(Default)]
struct Line {
    leaf: u32,
    subleaf: u32,
    /// EAX, EBX, ECX and EDX.
    registers: [u32; 4],
}

/// Reads the first CPU of a dump. Lines that are no leaf, such as a shell prompt, are passed over.
///
/// A dump lacks XCR0, so all register state that the processor offers is taken to be enabled.
pub fn parse(text: &str) -> Result<Cpuid> {
    let mut cpuid = Cpuid::default();
    for (number, text) in (1..).zip(text.lines()) {
        let text = text.trim_start_matches('\u{feff}').trim().to_ascii_lowercase();
        let starts_a_cpu = text.starts_with("cpu") && text.ends_with(':');
        if starts_a_cpu && !cpuid.leaves.is_empty() {
            break;
        }
        if !text.starts_with("0x") {
            continue;
        }
        let Line { leaf, subleaf, registers } = Line::parse(&text).with_context(|| {
            let example = Line { leaf: 7, ..Line::default() }.print();
            format!("line {number} is not a whole leaf, such as `{example}`")
        })?;
        let earlier = cpuid.leaves.insert((leaf, subleaf), registers);
        ensure!(
            earlier.is_none_or(|earlier| earlier == registers),
            "line {number} gives leaf {leaf:#x} again, with other values"
        );
    }
    ensure!(
        cpuid.leaves.contains_key(&(0, 0)) && cpuid.leaves.contains_key(&(1, 0)),
        "leaves 0 and 1 are missing: this is not what `cpuid -r -1` prints"
    );
    let offered = cpuid.leaf(EXTENDED_STATE, 0);
    cpuid.xcr0 = u64::from(offered.edx) << 32 | u64::from(offered.eax);
    Ok(cpuid)
}

/// Writes the leaves as a dump that [`parse`] reads back.
pub fn print(cpuid: &Cpuid) -> String {
    let mut dump = "CPU:\n".to_owned();
    for (&(leaf, subleaf), &registers) in &cpuid.leaves {
        dump += &format!("   {}\n", Line { leaf, subleaf, registers }.print());
    }
    dump
}

impl Line {
    fn parse(text: &str) -> Option<Line> {
        let (key, values) = text.split_once(':')?;
        let (leaf, subleaf) = key.split_once(char::is_whitespace).unwrap_or((key, "0x0"));
        let mut words = values.split_whitespace();
        let mut registers = [0; 4];
        for (register, prefix) in registers.iter_mut().zip(["eax=", "ebx=", "ecx=", "edx="]) {
            let value = words.next()?.strip_prefix(prefix)?;
            // All eight digits must be there, or a line cut short would read as a smaller number.
            if value.len() != "0x00000000".len() {
                return None;
            }
            *register = parse_hex(value)?;
        }
        Some(Line { leaf: parse_hex(leaf)?, subleaf: parse_hex(subleaf.trim())?, registers })
    }

    fn print(&self) -> String {
        let Line { leaf, subleaf, registers: [eax, ebx, ecx, edx] } = self;
        format!(
            "{leaf:#010x} {subleaf:#04x}: \
             eax={eax:#010x} ebx={ebx:#010x} ecx={ecx:#010x} edx={edx:#010x}"
        )
    }
}

fn parse_hex(word: &str) -> Option<u32> {
    u32::from_str_radix(word.strip_prefix("0x")?, 16).ok()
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
        assert_eq!((cpuid.leaf(1, 0).eax, cpuid.xcr0), (0x00b4_0f40, 0x4000_0000_0000_02e7));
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
