//! The fields of COMPUTE_PGM_RSRC1 to 3, named as in LLVM's `AMDHSAKernelDescriptor.h`.
//! A bit that no field of a generation covers is reserved there.

use std::ops::RangeInclusive;

use serde::{Serialize, Serializer};

use super::target::Generation::{self, *};

/// Name, lowest bit, width, and the generations that have it.
type Field = (&'static str, u32, u32, RangeInclusive<Generation>);

const ALL: RangeInclusive<Generation> = Gfx6..=Gfx125;

pub const RSRC1: &[Field] = &[
    ("granulated_workitem_vgpr_count", 0, 6, ALL),
    ("granulated_wavefront_sgpr_count", 6, 4, ALL),
    ("priority", 10, 2, ALL),
    ("float_round_mode_32", 12, 2, ALL),
    ("float_round_mode_16_64", 14, 2, ALL),
    ("float_denorm_mode_32", 16, 2, ALL),
    ("float_denorm_mode_16_64", 18, 2, ALL),
    ("priv", 20, 1, ALL),
    ("enable_dx10_clamp", 21, 1, Gfx6..=Gfx11),
    ("enable_wg_rr_en", 21, 1, Gfx120..=Gfx125),
    ("debug_mode", 22, 1, ALL),
    ("enable_ieee_mode", 23, 1, Gfx6..=Gfx11),
    ("disable_perf", 23, 1, Gfx120..=Gfx125),
    ("bulky", 24, 1, ALL),
    ("cdbg_user", 25, 1, ALL),
    ("fp16_ovfl", 26, 1, Gfx9..=Gfx125),
    ("flat_scratch_is_nv", 27, 1, Gfx125..=Gfx125),
    ("wgp_mode", 29, 1, Gfx10..=Gfx125),
    ("mem_ordered", 30, 1, Gfx10..=Gfx125),
    ("fwd_progress", 31, 1, Gfx10..=Gfx125),
];

pub const RSRC2: &[Field] = &[
    ("enable_private_segment", 0, 1, ALL),
    ("user_sgpr_count", 1, 5, Gfx6..=Gfx120),
    ("user_sgpr_count", 1, 6, Gfx125..=Gfx125),
    ("enable_trap_handler", 6, 1, Gfx6..=Gfx11),
    ("enable_dynamic_vgpr", 6, 1, Gfx120..=Gfx120),
    ("enable_sgpr_workgroup_id_x", 7, 1, ALL),
    ("enable_sgpr_workgroup_id_y", 8, 1, ALL),
    ("enable_sgpr_workgroup_id_z", 9, 1, ALL),
    ("enable_sgpr_workgroup_info", 10, 1, ALL),
    ("enable_vgpr_workitem_id", 11, 2, ALL),
    ("enable_exception_address_watch", 13, 1, ALL),
    ("enable_exception_memory", 14, 1, ALL),
    ("granulated_lds_size", 15, 9, ALL),
    ("enable_exception_ieee_754_fp_invalid_operation", 24, 1, ALL),
    ("enable_exception_fp_denormal_source", 25, 1, ALL),
    ("enable_exception_ieee_754_fp_division_by_zero", 26, 1, ALL),
    ("enable_exception_ieee_754_fp_overflow", 27, 1, ALL),
    ("enable_exception_ieee_754_fp_underflow", 28, 1, ALL),
    ("enable_exception_ieee_754_fp_inexact", 29, 1, ALL),
    ("enable_exception_int_divide_by_zero", 30, 1, ALL),
];

pub const RSRC3: &[Field] = &[
    ("accum_offset", 0, 6, Gfx90a..=Gfx90a),
    ("tg_split", 16, 1, Gfx90a..=Gfx90a),
    ("shared_vgpr_count", 0, 4, Gfx10..=Gfx11),
    ("inst_pref_size", 4, 6, Gfx11..=Gfx11),
    ("trap_on_start", 10, 1, Gfx11..=Gfx11),
    ("trap_on_end", 11, 1, Gfx11..=Gfx11),
    ("inst_pref_size", 4, 8, Gfx120..=Gfx125),
    ("glg_en", 13, 1, Gfx120..=Gfx125),
    ("named_bar_cnt", 14, 3, Gfx125..=Gfx125),
    ("enable_dynamic_vgpr", 17, 1, Gfx125..=Gfx125),
    ("tcp_split", 18, 3, Gfx125..=Gfx125),
    ("enable_didt_throttle", 21, 1, Gfx125..=Gfx125),
    ("image_op", 31, 1, Gfx11..=Gfx125),
];

#[derive(Debug)]
pub struct Register {
    pub raw: u32,
    pub fields: Vec<(&'static str, u32)>,
    /// The reserved bits that are set.
    pub reserved: u32,
}

impl Register {
    pub fn decode(raw: u32, layout: &[Field], generation: Generation) -> Register {
        let mut register = Register { raw, fields: Vec::new(), reserved: raw };
        for (name, low, width, generations) in layout {
            if generations.contains(&generation) {
                let mask = ((1 << width) - 1) << low;
                register.fields.push((name, (raw & mask) >> low));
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
