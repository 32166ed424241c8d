//! What the kernel calls a unit of the table.

use crate::os::files::Files;

const PMUS: &str = "/sys/bus/event_source/devices";

/// The names of unit types, from the kernel's `uncore_snbep.c`. No number has had two meanings so
/// far.
#[rustfmt::skip]
const TYPE_NAMES: &[(u64, &str)] = &[
    (0, "cha"), (1, "iio"), (2, "irp"), (3, "m2pcie"), (4, "pcu"), (5, "ubox"), (6, "imc"),
    (7, "m2m"), (8, "upi"), (9, "m3upi"), (11, "mdf"), (12, "cxlcm"), (13, "cxldp"), (14, "hbm"),
    (15, "b2hot"), (16, "b2cmi"), (17, "b2cxl"), (18, "b2upi"), (20, "mdf_sbo"), (21, "pciex16"),
    (22, "pciex8"), (23, "sca"), (24, "cxlcm"), (30, "hamvf"), (31, "cbo"), (35, "ula"),
];

/// Returns the kernel's name for a type of unit, such as `imc`, if it is a known type.
pub fn type_name(type_id: u64) -> Option<&'static str> {
    TYPE_NAMES.iter().find(|(id, _)| *id == type_id).map(|(_, name)| *name)
}

/// The names of this machine's PMUs.
pub struct Pmus(Vec<LocalPmu>);

struct LocalPmu {
    name: String,
    /// Its name by type number, which the kernel gives beside a name such as `uncore_imc_0`.
    alias: Option<String>,
}

/// The PMU that drives a unit of the table.
pub struct PmuName {
    /// Its name on this machine, or its usual name if this machine lacks it.
    pub name: String,
    /// Whether this machine has it.
    pub present: bool,
}

impl Pmus {
    /// Reads the names and aliases of all PMUs.
    pub fn read(files: &dyn Files) -> Pmus {
        let mut pmus = Vec::new();
        for name in files.list(PMUS) {
            pmus.push(LocalPmu { alias: files.value(&format!("{PMUS}/{name}/alias")), name });
        }
        Pmus(pmus)
    }

    /// Finds the PMU of a unit. `only_box` says that the tables list no other box of its type.
    pub fn name(&self, type_id: u64, box_id: u64, only_box: bool) -> PmuName {
        let by_number = possible_names(&format!("type_{type_id}"), box_id, only_box);
        let usual = match type_name(type_id) {
            Some(type_name) => possible_names(type_name, box_id, only_box),
            None => by_number.clone(),
        };
        for LocalPmu { name, alias } in &self.0 {
            let matches = match alias {
                Some(alias) => by_number.contains(alias),
                None => by_number.contains(name) || usual.contains(name),
            };
            if matches {
                return PmuName { name: name.clone(), present: true };
            }
        }
        PmuName { name: usual[0].clone(), present: false }
    }
}

/// Lists what the kernel may call a box, likeliest first. A type's only box gets no number.
fn possible_names(type_name: &str, box_id: u64, only_box: bool) -> Vec<String> {
    let numbered = format!("uncore_{type_name}_{box_id}");
    if only_box { vec![format!("uncore_{type_name}"), numbered] } else { vec![numbered] }
}
