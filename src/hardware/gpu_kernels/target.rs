//! The chips that a code object can be built for, by the `EF_AMDGPU_MACH` values of LLVM's `ELF.h`.

/// Targets whose kernel descriptors mean the same, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Generation {
    /// Up to gfx8.
    Gfx6,
    Gfx9,
    /// With gfx942 and gfx950.
    Gfx90a,
    Gfx10,
    Gfx11,
    Gfx120,
    Gfx125,
}

use Generation::*;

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

/// How the names begin of the chips that run each generic target.
const GENERIC_TARGETS: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx101"]),
    ("gfx10-3-generic", &["gfx103"]),
    ("gfx11-generic", &["gfx110", "gfx115"]),
    ("gfx12-generic", &["gfx120"]),
    ("gfx12-5-generic", &["gfx125"]),
];

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub name: &'static str,
    pub generation: Generation,
}

impl Target {
    pub fn of(machine: u8) -> Option<Target> {
        TARGETS.iter().find_map(|&(generation, targets)| {
            let &(_, name) = targets.iter().find(|(number, _)| *number == machine)?;
            Some(Target { name, generation })
        })
    }

    pub fn runs_on(self, chip: &str) -> bool {
        match GENERIC_TARGETS.iter().find(|(generic, _)| *generic == self.name) {
            Some((_, chips)) => chips.iter().any(|start| chip.starts_with(start)),
            None => chip == self.name,
        }
    }
}
