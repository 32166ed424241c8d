//! Damage to a minimal code object. The system tests check the fields against LLVM's assembler.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const SHT_PROGBITS: u32 = 1;
const SHT_SYMTAB: u32 = 2;
const SHT_STRTAB: u32 = 3;

/// Builds a relocatable object with the one kernel `k`.
fn code_object(machine: u8, descriptor: [u8; 64]) -> Vec<u8> {
    let mut file = elf_header(machine);
    file.extend(descriptor); // at byte 64
    file.extend([0; 24]); // at byte 128, the null symbol
    file.extend(descriptor_symbol());
    file.extend(b"\0k.kd\0\0\0"); // at byte 176
    file.extend([0; 64]); // at byte 184, the null section's header
    file.extend(section_header(SHT_PROGBITS, 64, 64));
    file.extend(section_header(SHT_SYMTAB, 128, 48));
    file.extend(section_header(SHT_STRTAB, 176, 8));
    file
}

fn elf_header(machine: u8) -> Vec<u8> {
    let mut header = b"\x7fELF\x02\x01\x01\x40\x03\0\0\0\0\0\0\0".to_vec();
    header.extend(1u16.to_le_bytes()); // e_type: relocatable
    header.extend(224u16.to_le_bytes()); // e_machine: AMD GPU
    header.extend(1u32.to_le_bytes()); // e_version
    header.extend([0; 16]); // e_entry and e_phoff
    header.extend(184u64.to_le_bytes()); // e_shoff
    header.extend(u32::from(machine).to_le_bytes()); // e_flags
    header.extend(64u16.to_le_bytes()); // e_ehsize
    header.extend([0; 4]); // e_phentsize and e_phnum
    header.extend(64u16.to_le_bytes()); // e_shentsize
    header.extend(4u16.to_le_bytes()); // e_shnum
    header.extend(3u16.to_le_bytes()); // e_shstrndx
    header
}

fn descriptor_symbol() -> Vec<u8> {
    let mut symbol = 1u32.to_le_bytes().to_vec(); // st_name
    symbol.extend([0x11, 0]); // st_info: a global object; st_other
    symbol.extend(1u16.to_le_bytes()); // st_shndx
    symbol.extend(0u64.to_le_bytes()); // st_value
    symbol.extend(64u64.to_le_bytes()); // st_size
    symbol
}

fn section_header(kind: u32, offset: u64, size: u64) -> Vec<u8> {
    // A symbol table names the section of its strings, and the size of a symbol.
    let (link, entry_size) = if kind == SHT_SYMTAB { (3u32, 24u64) } else { (0, 0) };
    let mut header = vec![0; 4]; // sh_name
    header.extend(kind.to_le_bytes());
    header.extend([0; 16]); // sh_flags and sh_addr
    header.extend(offset.to_le_bytes());
    header.extend(size.to_le_bytes());
    header.extend(link.to_le_bytes());
    header.extend([0; 4]); // sh_info
    header.extend(1u64.to_le_bytes()); // sh_addralign
    header.extend(entry_size.to_le_bytes());
    header
}

fn decode(bytes: &[u8]) -> Result<CodeObject> {
    check_kind(bytes)?;
    CodeObject::parse(bytes)
}

#[test]
fn every_cut_is_refused() {
    let whole = code_object(0x3f, [0; 64]);
    assert_eq!(decode(&whole).unwrap().kernels[0].name, "k");
    for length in 4..whole.len() {
        let error = decode(&whole[..length]).err().unwrap();
        assert!(error.to_string().contains("cut short"), "{length}: {error}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn each_bit_is_in_one_field_or_reserved(machine in 0x20..0x60u8, descriptor: [u8; 64]) {
        let Some(target) = Target::of(machine) else { return Ok(()) };
        let kernel = &decode(&code_object(machine, descriptor)).unwrap().kernels[0];
        prop_assert_eq!(kernel.target, target.name);
        for register in [&kernel.rsrc1, &kernel.rsrc2, &kernel.rsrc3] {
            let in_fields: u32 = register.fields.iter().map(|(_, value)| value.count_ones()).sum();
            prop_assert_eq!(in_fields + register.reserved.count_ones(), register.raw.count_ones());
        }
    }

    #[test]
    fn no_bytes_panic(damage in vec((0..440usize, any::<u8>()), 1..8), junk: Vec<u8>) {
        let mut bytes = code_object(0x41, [0xff; 64]);
        for (offset, byte) in damage {
            bytes[offset] = byte;
        }
        let _ = decode(&bytes);
        let _ = decode(&[&bytes[..64], &junk].concat());
        let _ = decode(&junk);
    }
}
