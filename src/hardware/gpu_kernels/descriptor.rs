//! One kernel's 64-byte descriptor.

use serde::Serialize;

use super::registers::{RSRC1, RSRC2, RSRC3, Register};
use super::target::{Generation, Target};

/// The size of a descriptor in bytes.
pub const SIZE: usize = 64;

// These are the byte offsets of the descriptor's 32-bit words.
const LDS_BYTES_OFFSET: usize = 0;
const SCRATCH_BYTES_OFFSET: usize = 4;
const RSRC3_OFFSET: usize = 44;
const RSRC1_OFFSET: usize = 48;
const RSRC2_OFFSET: usize = 52;
const CODE_PROPERTIES_OFFSET: usize = 56;
const RESERVED_OFFSETS: [usize; 7] = [12, 24, 28, 32, 36, 40, 60];

// These are bits of the code properties.
const USER_SGPR_ENABLES: u32 = 0x7f;
const WAVE32: u32 = 1 << 10;
const DYNAMIC_STACK: u32 = 1 << 11;

/// The bits of RSRC1 that hold the number of blocks of vector registers, less one.
const GRANULATED_VGPR_COUNT: u32 = 0x3f;

/// What one GPU kernel asks of the chip. `gpu-kernels --json` prints these fields.
#[derive(Debug, Serialize)]
pub struct Kernel {
    pub name: String,
    pub target: &'static str,
    /// The vector registers reserved for each work-item, in whole blocks and including AGPRs.
    pub vgprs: u32,
    /// The local data share that each work-group needs.
    pub lds_bytes: u32,
    /// The private memory that each work-item needs.
    pub scratch_bytes: u32,
    /// It needs more scratch than `scratch_bytes`, by an amount that the compiler could not tell.
    pub uses_dynamic_stack: bool,
    pub wavefront_size: u32,
    pub rsrc1: Register,
    pub rsrc2: Register,
    pub rsrc3: Register,
    /// A sentence for each place where reserved bits are set.
    pub warnings: Vec<String>,
}

impl Kernel {
    /// Decodes the descriptor of the kernel `name`, as `target` understands it.
    pub fn decode(name: String, target: Target, bytes: &[u8; SIZE]) -> Kernel {
        let generation = target.generation;
        let rsrc1 = Register::decode(word_at(bytes, RSRC1_OFFSET), RSRC1, generation);
        let rsrc2 = Register::decode(word_at(bytes, RSRC2_OFFSET), RSRC2, generation);
        let rsrc3 = Register::decode(word_at(bytes, RSRC3_OFFSET), RSRC3, generation);

        let properties = word_at(bytes, CODE_PROPERTIES_OFFSET) & 0xffff;
        // Older chips have only wavefronts of 64, and there the bit is reserved.
        let wave32_bit = if generation >= Generation::Gfx10 { WAVE32 } else { 0 };
        let wave32 = properties & wave32_bit != 0;
        let reserved_properties = properties & !(USER_SGPR_ENABLES | wave32_bit | DYNAMIC_STACK);

        let mut warnings = Vec::new();
        warnings.extend(reserved_bits_warning(rsrc1.reserved, "COMPUTE_PGM_RSRC1"));
        warnings.extend(reserved_bits_warning(rsrc2.reserved, "COMPUTE_PGM_RSRC2"));
        warnings.extend(reserved_bits_warning(rsrc3.reserved, "COMPUTE_PGM_RSRC3"));
        warnings.extend(reserved_bits_warning(reserved_properties, "the code properties"));
        for offset in RESERVED_OFFSETS {
            let place = format!("the word at byte {offset}");
            warnings.extend(reserved_bits_warning(word_at(bytes, offset), &place));
        }

        let vgpr_blocks = (rsrc1.raw & GRANULATED_VGPR_COUNT) + 1;
        Kernel {
            name,
            target: target.name,
            vgprs: vgpr_blocks * vgprs_per_block(generation, wave32),
            lds_bytes: word_at(bytes, LDS_BYTES_OFFSET),
            scratch_bytes: word_at(bytes, SCRATCH_BYTES_OFFSET),
            uses_dynamic_stack: properties & DYNAMIC_STACK != 0,
            wavefront_size: if wave32 { 32 } else { 64 },
            rsrc1,
            rsrc2,
            rsrc3,
            warnings,
        }
    }
}

fn word_at(bytes: &[u8; SIZE], offset: usize) -> u32 {
    let (words, _) = bytes.as_chunks();
    u32::from_le_bytes(words[offset / 4])
}

fn vgprs_per_block(generation: Generation, wave32: bool) -> u32 {
    match generation {
        Generation::Gfx125 if wave32 => 16,
        Generation::Gfx125 | Generation::Gfx90a => 8,
        _ if wave32 => 8,
        _ => 4,
    }
}

fn reserved_bits_warning(bits: u32, place: &str) -> Option<String> {
    (bits != 0).then(|| format!("reserved bits {bits:#010x} are set in {place}"))
}
