//! Damage to a minimal code object. The system tests check the fields against LLVM's assembler.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

/// A relocatable object with the one kernel `k`.
fn code_object(machine: u8, descriptor: [u8; 64]) -> Vec<u8> {
    let pack = |fields: &[(u64, usize)]| -> Vec<u8> {
        fields.iter().flat_map(|(value, width)| value.to_le_bytes()[..*width].to_vec()).collect()
    };
    let section = |kind, offset, size, link, entry| {
        let place = [(0, 4), (kind, 4), (0, 8), (0, 8), (offset, 8), (size, 8)];
        pack(&[&place[..], &[(link, 4), (0, 4), (1, 8), (entry, 8)]].concat())
    };
    [
        b"\x7fELF\x02\x01\x01\x40\x03\0\0\0\0\0\0\0".to_vec(),
        pack(&[(1, 2), (224, 2), (1, 4), (0, 8), (0, 8), (184, 8), (machine.into(), 4)]),
        pack(&[(64, 2), (0, 2), (0, 2), (64, 2), (4, 2), (3, 2)]),
        descriptor.to_vec(),
        vec![0; 24],
        pack(&[(1, 4), (0x11, 2), (1, 2), (0, 8), (64, 8)]),
        b"\0k.kd\0\0\0".to_vec(),
        vec![0; 64],
        section(1, 64, 64, 0, 0),
        section(2, 128, 48, 3, 24),
        section(3, 176, 8, 0, 0),
    ]
    .concat()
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
        damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        let _ = decode(&bytes);
        let _ = decode(&[&bytes[..64], &junk].concat());
        let _ = decode(&junk);
    }
}
