//! The fields of COMPUTE_PGM_RSRC1 to 3, named as in LLVM's `AMDHSAKernelDescriptor.h`.
//! A bit that no field of a generation covers is reserved there.

use std::ops::RangeInclusive;

use serde::{Serialize, Serializer};

use super::target::Generation::{self, *};

/// One bit field of a register.
pub struct Field {
    name: &'static str,
    lowest_bit: u32,
    width: u32,
    /// The generations that have it.
    generations: RangeInclusive<Generation>,
}

const fn field(
    name: &'static str,
    lowest_bit: u32,
    width: u32,
    generations: RangeInclusive<Generation>,
) -> Field {
    Field { name, lowest_bit, width, generations }
}

const ALL: RangeInclusive<Generation> = Gfx6..=Gfx125;

pub const RSRC1: &[Field] = &[
    field("granulated_workitem_vgpr_count", 0, 6, ALL),
    field("granulated_wavefront_sgpr_count", 6, 4, ALL),
    field("priority", 10, 2, ALL),
    field("float_round_mode_32", 12, 2, ALL),
    field("float_round_mode_16_64", 14, 2, ALL),
    field("float_denorm_mode_32", 16, 2, ALL),
    field("float_denorm_mode_16_64", 18, 2, ALL),
    field("priv", 20, 1, ALL),
    field("enable_dx10_clamp", 21, 1, Gfx6..=Gfx11),
    field("enable_wg_rr_en", 21, 1, Gfx120..=Gfx125),
    field("debug_mode", 22, 1, ALL),
    field("enable_ieee_mode", 23, 1, Gfx6..=Gfx11),
    field("disable_perf", 23, 1, Gfx120..=Gfx125),
    field("bulky", 24, 1, ALL),
    field("cdbg_user", 25, 1, ALL),
    field("fp16_ovfl", 26, 1, Gfx9..=Gfx125),
    field("flat_scratch_is_nv", 27, 1, Gfx125..=Gfx125),
    field("wgp_mode", 29, 1, Gfx10..=Gfx125),
    field("mem_ordered", 30, 1, Gfx10..=Gfx125),
    field("fwd_progress", 31, 1, Gfx10..=Gfx125),
];

pub const RSRC2: &[Field] = &[
    field("enable_private_segment", 0, 1, ALL),
    field("user_sgpr_count", 1, 5, Gfx6..=Gfx120),
    field("user_sgpr_count", 1, 6, Gfx125..=Gfx125),
    field("enable_trap_handler", 6, 1, Gfx6..=Gfx11),
    field("enable_dynamic_vgpr", 6, 1, Gfx120..=Gfx120),
    field("enable_sgpr_workgroup_id_x", 7, 1, ALL),
    field("enable_sgpr_workgroup_id_y", 8, 1, ALL),
    field("enable_sgpr_workgroup_id_z", 9, 1, ALL),
    field("enable_sgpr_workgroup_info", 10, 1, ALL),
    field("enable_vgpr_workitem_id", 11, 2, ALL),
    field("enable_exception_address_watch", 13, 1, ALL),
    field("enable_exception_memory", 14, 1, ALL),
    field("granulated_lds_size", 15, 9, ALL),
    field("enable_exception_ieee_754_fp_invalid_operation", 24, 1, ALL),
    field("enable_exception_fp_denormal_source", 25, 1, ALL),
    field("enable_exception_ieee_754_fp_division_by_zero", 26, 1, ALL),
    field("enable_exception_ieee_754_fp_overflow", 27, 1, ALL),
    field("enable_exception_ieee_754_fp_underflow", 28, 1, ALL),
    field("enable_exception_ieee_754_fp_inexact", 29, 1, ALL),
    field("enable_exception_int_divide_by_zero", 30, 1, ALL),
];

pub const RSRC3: &[Field] = &[
    field("accum_offset", 0, 6, Gfx90a..=Gfx90a),
    field("tg_split", 16, 1, Gfx90a..=Gfx90a),
    field("shared_vgpr_count", 0, 4, Gfx10..=Gfx11),
    field("inst_pref_size", 4, 6, Gfx11..=Gfx11),
    field("trap_on_start", 10, 1, Gfx11..=Gfx11),
    field("trap_on_end", 11, 1, Gfx11..=Gfx11),
    field("inst_pref_size", 4, 8, Gfx120..=Gfx125),
    field("glg_en", 13, 1, Gfx120..=Gfx125),
    field("named_bar_cnt", 14, 3, Gfx125..=Gfx125),
    field("enable_dynamic_vgpr", 17, 1, Gfx125..=Gfx125),
    field("tcp_split", 18, 3, Gfx125..=Gfx125),
    field("enable_didt_throttle", 21, 1, Gfx125..=Gfx125),
    field("image_op", 31, 1, Gfx11..=Gfx125),
];

/// One decoded register. It serializes as a map of its fields.
#[derive(Debug)]
pub struct Register {
    pub raw: u32,
    /// The name and value of each field that the generation has.
    pub fields: Vec<(&'static str, u32)>,
    /// The reserved bits that are set.
    pub reserved: u32,
}

impl Register {
    /// Splits a raw value into those fields of `layout` that `generation` has.
    pub fn decode(raw: u32, layout: &[Field], generation: Generation) -> Register {
        let mut register = Register { raw, fields: Vec::new(), reserved: raw };
        for Field { name, lowest_bit, width, generations } in layout {
            if generations.contains(&generation) {
                let mask = ((1 << width) - 1) << lowest_bit;
                register.fields.push((name, (raw & mask) >> lowest_bit));
                register.reserved &= !mask;
            }
        }
        register
    }
}

impl Serialize for Register {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_map(self.fields.iter().copied())
    }
}
