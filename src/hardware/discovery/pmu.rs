//! What the kernel calls a unit of the table.

use crate::os::files::Files;

const PMUS: &str = "/sys/bus/event_source/devices";

/// From the kernel's `uncore_snbep.c`. No number has had two meanings so far.
#[rustfmt::skip]
const TYPE_NAMES: &[(u64, &str)] = &[
    (0, "cha"), (1, "iio"), (2, "irp"), (3, "m2pcie"), (4, "pcu"), (5, "ubox"), (6, "imc"),
    (7, "m2m"), (8, "upi"), (9, "m3upi"), (11, "mdf"), (12, "cxlcm"), (13, "cxldp"), (14, "hbm"),
    (15, "b2hot"), (16, "b2cmi"), (17, "b2cxl"), (18, "b2upi"), (20, "mdf_sbo"), (21, "pciex16"),
    (22, "pciex8"), (23, "sca"), (24, "cxlcm"), (30, "hamvf"), (31, "cbo"), (35, "ula"),
];

pub fn type_name(type_id: u64) -> Option<&'static str> {
    TYPE_NAMES.iter().find(|(id, _)| *id == type_id).map(|(_, name)| *name)
}

/// This machine's PMUs, each with its `alias`.
pub struct Pmus(Vec<(String, Option<String>)>);

impl Pmus {
    pub fn read(files: &dyn Files) -> Pmus {
        let with_alias = |name: String| {
            let alias = files.value(&format!("{PMUS}/{name}/alias"));
            (name, alias)
        };
        Pmus(files.list(PMUS).into_iter().map(with_alias).collect())
    }

    /// The unit's PMU and `true`; or, where this machine has none, its usual name and `false`.
    pub fn name(&self, type_id: u64, box_id: u64, only_box: bool) -> (String, bool) {
        // A type with a single box gets no suffix.
        let names = |stem: &str| {
            let bare = only_box.then(|| format!("uncore_{stem}"));
            Vec::from_iter(bare.into_iter().chain([format!("uncore_{stem}_{box_id}")]))
        };
        let generic = names(&format!("type_{type_id}"));
        let usual = type_name(type_id).map_or_else(|| generic.clone(), names);
        let found = self.0.iter().find(|(name, alias)| match alias {
            Some(alias) => generic.contains(alias),
            None => generic.contains(name) || usual.contains(name),
        });
        (found.map_or(&usual[0], |(name, _)| name).clone(), found.is_some())
    }
}
