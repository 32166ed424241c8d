//! One kernel's 64-byte descriptor.

use serde::Serialize;

use super::registers::{RSRC1, RSRC2, RSRC3, Register};
use super::target::{Generation, Target};

pub const SIZE: usize = 64;

const WAVE32: u32 = 1 << 10;
const DYNAMIC_STACK: u32 = 1 << 11;
const USER_SGPR_ENABLES: u32 = 0x7f;

#[derive(Debug, Serialize)]
pub struct Kernel {
    pub name: String,
    pub target: &'static str,
    /// As reserved for each work-item: rounded up to whole blocks, and including AGPRs.
    pub vgprs: u32,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    /// It needs more scratch than `scratch_bytes`, by an amount that the compiler could not tell.
    pub uses_dynamic_stack: bool,
    pub wavefront_size: u32,
    pub rsrc1: Register,
    pub rsrc2: Register,
    pub rsrc3: Register,
    pub warnings: Vec<String>,
}

impl Kernel {
    pub fn decode(name: String, target: Target, bytes: &[u8; SIZE]) -> Kernel {
        let generation = target.generation;
        let word = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at / 4]);
        let [rsrc1, rsrc2, rsrc3] = [(48, RSRC1), (52, RSRC2), (44, RSRC3)]
            .map(|(at, layout)| Register::decode(word(at), layout, generation));

        let properties = word(56) & 0xffff;
        let wave32_bit = if generation >= Generation::Gfx10 { WAVE32 } else { 0 };
        let wave32 = properties & wave32_bit != 0;
        let vgpr_block = match (generation, wave32) {
            (Generation::Gfx125, true) => 16,
            (Generation::Gfx125 | Generation::Gfx90a, _) | (_, true) => 8,
            _ => 4,
        };

        let reserved = [
            ("COMPUTE_PGM_RSRC1", rsrc1.reserved),
            ("COMPUTE_PGM_RSRC2", rsrc2.reserved),
            ("COMPUTE_PGM_RSRC3", rsrc3.reserved),
            ("the code properties", properties & !(USER_SGPR_ENABLES | wave32_bit | DYNAMIC_STACK)),
        ];
        let reserved_words = [12, 24, 28, 32, 36, 40, 60];
        let warnings = (reserved.map(|(place, bits)| (place.to_owned(), bits)).into_iter())
            .chain(reserved_words.map(|at| (format!("the word at byte {at}"), word(at))))
            .filter(|(_, bits)| *bits != 0)
            .map(|(place, bits)| format!("reserved bits {bits:#010x} are set in {place}"))
            .collect();

        Kernel {
            name,
            target: target.name,
            vgprs: ((rsrc1.raw & 0x3f) + 1) * vgpr_block,
            lds_bytes: word(0),
            scratch_bytes: word(4),
            uses_dynamic_stack: properties & DYNAMIC_STACK != 0,
            wavefront_size: if wave32 { 32 } else { 64 },
            rsrc1,
            rsrc2,
            rsrc3,
            warnings,
        }
    }
}
