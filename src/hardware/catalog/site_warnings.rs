//! Finds the site's profiles that are valid, but probably do not do what their author meant.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Catalog, GENERIC};
use crate::hardware::host::Identity;

/// The vendors that a CPU can report, besides those that a built-in profile matches.
const OTHER_VENDORS: [&str; 10] = [
    "Ampere",
    "CentaurHauls",
    "Fujitsu",
    "HiSilicon",
    "HygonGenuine",
    "Microsoft",
    "NVIDIA",
    "Qualcomm",
    "Shanghai",
    "unknown",
];

impl Catalog {
    /// Returns a sentence for each doubt. `files` are the site's, in the order in which they were
    /// added. No sentence depends on this machine, since one folder often serves a whole cluster.
    pub(super) fn site_warnings(&self, files: &[PathBuf]) -> Vec<String> {
        let mut warnings = Vec::new();
        for (index, file) in (self.built_in..).zip(files) {
            let file = file.display();
            let known = self.known_vendors();
            for entry in &self.profiles[index].matches {
                if !known.contains(entry.vendor.as_str()) {
                    warnings.push(format!(
                        "{file}: match.vendor: no known CPU reports {:?}; expected one of {}",
                        entry.vendor,
                        Vec::from_iter(known.iter().copied()).join(", ")
                    ));
                }
            }
            if self.is_unused(index) {
                warnings
                    .push(format!("{file} is never used: it has no match, and nothing extends it"));
            }
            let lost = Vec::from_iter(self.measurements_lost_through(index));
            if !lost.is_empty() {
                warnings.push(format!(
                    "{file} turns off {}, which the built-in profiles measure. To keep them, name \
                     the built-in profile under `extends`",
                    lost.join(", ")
                ));
            }
        }
        warnings
    }

    fn known_vendors(&self) -> BTreeSet<&str> {
        let mut vendors = BTreeSet::from(OTHER_VENDORS);
        for profile in &self.profiles[..self.built_in] {
            vendors.extend(profile.matches.iter().map(|entry| entry.vendor.as_str()));
        }
        vendors
    }

    fn is_unused(&self, index: usize) -> bool {
        let profile = &self.profiles[index];
        let is_extended = self.profiles.iter().any(|it| it.extends.as_ref() == Some(&profile.name));
        let replaces_another = self.find_before(&profile.name, index).is_some();
        profile.matches.is_empty() && !is_extended && !replaces_another && profile.name != GENERIC
    }

    /// The measurements that some CPU has with the profiles before `index`, but not once the one at
    /// `index` is added.
    fn measurements_lost_through(&self, index: usize) -> BTreeSet<String> {
        let without =
            Catalog { profiles: self.profiles[..index].to_vec(), built_in: self.built_in };
        let with = Catalog { profiles: self.profiles[..=index].to_vec(), built_in: self.built_in };
        let mut lost = BTreeSet::new();
        for cpu in with.example_cpus() {
            // A later file may supply the measurement again, or be what this one extends.
            let (after, in_the_end) = (with.select(&cpu), self.select(&cpu));
            for (name, sources) in without.select(&cpu).measurements {
                let is_gone =
                    after.sources(&name).is_empty() && in_the_end.sources(&name).is_empty();
                if is_gone && !sources.is_empty() {
                    lost.insert(name);
                }
            }
        }
        lost
    }

    /// One CPU for each entry under any profile's `match`.
    fn example_cpus(&self) -> Vec<Identity> {
        let mut cpus = Vec::new();
        for entry in self.profiles.iter().flat_map(|profile| &profile.matches) {
            if let Some(models) = entry.models.first() {
                let (vendor, model) = (entry.vendor.clone(), *models.0.start() as u32);
                cpus.push(Identity { vendor, family: entry.family, model, ..Identity::default() });
            }
        }
        cpus
    }
}
