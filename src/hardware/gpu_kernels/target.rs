//! The chips that a code object can be built for, by the `EF_AMDGPU_MACH` values of LLVM's `ELF.h`.

/// A set of targets whose kernel descriptors mean the same. They are ordered from old to new.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Generation {
    /// This covers gfx6 to gfx8.
    Gfx6,
    Gfx9,
    /// This covers gfx90a, gfx94x and gfx950.
    Gfx90a,
    Gfx10,
    Gfx11,
    Gfx120,
    Gfx125,
}

use Generation::*;

/// Each generation's targets, by `EF_AMDGPU_MACH` value and name.
#[rustfmt::skip]
const TARGETS: &[(Generation, &[(u8, &str)])] = &[
    (Gfx6, &[
        (0x20, "gfx600"), (0x21, "gfx601"), (0x3a, "gfx602"), (0x22, "gfx700"), (0x23, "gfx701"),
        (0x24, "gfx702"), (0x25, "gfx703"), (0x26, "gfx704"), (0x3b, "gfx705"), (0x28, "gfx801"),
        (0x29, "gfx802"), (0x2a, "gfx803"), (0x3c, "gfx805"), (0x2b, "gfx810"),
    ]),
    (Gfx9, &[
        (0x2c, "gfx900"), (0x2d, "gfx902"), (0x2e, "gfx904"), (0x2f, "gfx906"), (0x30, "gfx908"),
        (0x31, "gfx909"), (0x32, "gfx90c"), (0x51, "gfx9-generic"),
    ]),
    (Gfx90a, &[
        (0x3f, "gfx90a"), (0x40, "gfx940"), (0x4b, "gfx941"), (0x4c, "gfx942"), (0x4f, "gfx950"),
        (0x5f, "gfx9-4-generic"),
    ]),
    (Gfx10, &[
        (0x33, "gfx1010"), (0x34, "gfx1011"), (0x35, "gfx1012"), (0x42, "gfx1013"),
        (0x36, "gfx1030"), (0x37, "gfx1031"), (0x38, "gfx1032"), (0x39, "gfx1033"),
        (0x3e, "gfx1034"), (0x3d, "gfx1035"), (0x45, "gfx1036"),
        (0x52, "gfx10-1-generic"), (0x53, "gfx10-3-generic"),
    ]),
    (Gfx11, &[
        (0x41, "gfx1100"), (0x46, "gfx1101"), (0x47, "gfx1102"), (0x44, "gfx1103"),
        (0x43, "gfx1150"), (0x4a, "gfx1151"), (0x55, "gfx1152"), (0x58, "gfx1153"),
        (0x54, "gfx11-generic"),
    ]),
    (Gfx120, &[(0x48, "gfx1200"), (0x4e, "gfx1201"), (0x59, "gfx12-generic")]),
    (Gfx125, &[(0x49, "gfx1250"), (0x5a, "gfx1251"), (0x5b, "gfx12-5-generic")]),
];

/// Each generic target, with the beginnings of the names of the chips that run it.
const GENERIC_TARGETS: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx101"]),
    ("gfx10-3-generic", &["gfx103"]),
    ("gfx11-generic", &["gfx110", "gfx115"]),
    ("gfx12-generic", &["gfx120"]),
    ("gfx12-5-generic", &["gfx125"]),
];

/// The chip, or the generic family of chips, that a code object is built for.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub name: &'static str,
    pub generation: Generation,
}

impl Target {
    /// Returns the target with this `EF_AMDGPU_MACH` value, if it is a known one.
    pub fn of(machine: u8) -> Option<Target> {
        for &(generation, targets) in TARGETS {
            for &(number, name) in targets {
                if number == machine {
                    return Some(Target { name, generation });
                }
            }
        }
        None
    }

    /// Whether code for this target runs on a chip, such as `gfx942`.
    pub fn runs_on(self, chip: &str) -> bool {
        for &(generic, prefixes) in GENERIC_TARGETS {
            if generic == self.name {
                return prefixes.iter().any(|prefix| chip.starts_with(prefix));
            }
        }
        chip == self.name
    }
}
