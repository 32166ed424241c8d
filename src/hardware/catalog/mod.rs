//! The profiles: what each kind of CPU can count. It does not know this machine.

pub mod profile;
mod validate;

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::model::measurement::{GPU, MEASUREMENTS};
use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};
use profile::Profile;

use crate::config::yaml;
use crate::config::{Config, Measurements};
use crate::hardware::host::Identity;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/config/profiles");
const SITE_FOLDER: &str = "/etc/hwc-exporter/profiles";
pub const GENERIC: &str = "generic";

/// Profiles as written, built-in ones first.
pub struct Catalog {
    profiles: Vec<Profile>,
    built_in: usize,
}

impl Catalog {
    /// Also checks the config's measurement names, some of which only profiles define.
    pub fn load(config: &Config) -> Result<Catalog> {
        let mut catalog = Catalog::built_in()?;
        let folder = config.path.profiles.as_deref().unwrap_or(Path::new(SITE_FOLDER));
        match fs::read_dir(folder) {
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && config.path.profiles.is_none() => {}
            listing => {
                let paths =
                    listing.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
                let mut paths: Vec<_> =
                    paths.with_context(|| format!("cannot list {}", folder.display()))?;
                paths.sort();
                for path in paths.iter().filter(|path| is_profile(path)) {
                    catalog.add(path, &yaml::read_text(path)?)?;
                }
            }
        }
        (0..catalog.profiles.len()).try_for_each(|index| catalog.ancestry(index).map(drop))?;
        let named_in =
            || config.file.as_deref().unwrap_or(Path::new("config")).display().to_string();
        catalog.check_names(&config.measurements).with_context(named_in)?;
        Ok(catalog)
    }

    pub fn built_in() -> Result<Catalog> {
        let mut catalog = Catalog { profiles: Vec::new(), built_in: BUILT_IN.files().count() };
        for file in BUILT_IN.files() {
            catalog.add(file.path(), file.contents_utf8().unwrap_or_default())?;
        }
        Ok(catalog)
    }

    pub fn add(&mut self, path: &Path, text: &str) -> Result<()> {
        let checked = |profile| validate::profile(&profile).map(|()| profile);
        let profile =
            yaml::parse(text).and_then(checked).with_context(|| path.display().to_string())?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        self.profiles.push(Profile { name, ..profile });
        Ok(())
    }

    /// The profile for a CPU, with all that it inherits. A site's own match beats a built-in one,
    /// and then the narrower range of models wins.
    pub fn select(&self, cpu: &Identity) -> Profile {
        let rank = |index: usize| {
            let ancestry = self.ancestry(index).ok()?;
            let name = &self.profiles[index].name;
            // A file that extends the one it replaces need not repeat its match.
            let (&matcher, _) = ancestry
                .iter()
                .map(|at| (at, &self.profiles[*at]))
                .take_while(|(_, profile)| profile.name == *name)
                .find(|(_, profile)| !profile.matches.is_empty())?;
            let width = self.profiles[matcher].narrowest_match(cpu)?;
            (self.find(name, self.profiles.len()) == Some(index))
                .then_some(((matcher < self.built_in, width), ancestry))
        };
        let generic = || self.ancestry(self.find(GENERIC, self.profiles.len())?).ok();
        let best = (0..self.profiles.len()).filter_map(rank).min().map(|(_, ancestry)| ancestry);
        let mut merged = Profile::default();
        for &index in best.or_else(generic).unwrap_or_default().iter().rev() {
            merged.override_with(&self.profiles[index]);
        }
        merged
    }

    /// The last profile of a name among the first `count`.
    fn find(&self, name: &str, count: usize) -> Option<usize> {
        self.profiles[..count].iter().rposition(|profile| profile.name == name)
    }

    /// A profile and those that it extends, nearest first.
    fn ancestry(&self, index: usize) -> Result<Vec<usize>> {
        let mut ancestry = vec![index];
        let mut at = index;
        loop {
            let Profile { name, extends, .. } = &self.profiles[at];
            let parent = extends.as_deref().unwrap_or(GENERIC);
            // Its own name means the file that it replaces.
            let among = if parent == name { at } else { self.profiles.len() };
            at = match self.find(parent, among) {
                Some(found) => found,
                None if parent == GENERIC => return Ok(ancestry),
                None => bail!("profile {name} extends {parent}, which does not exist"),
            };
            ensure!(!ancestry.contains(&at), "profile {name} extends itself by way of {parent}");
            ancestry.push(at);
        }
    }

    fn check_names(&self, chosen: &Measurements) -> Result<()> {
        let sources =
            self.profiles.iter().flat_map(|profile| profile.measurements.values().flatten());
        let measurements = MEASUREMENTS.iter().map(|measurement| measurement.name);
        let mut known: BTreeMap<&str, bool> =
            sources.filter_map(|source| Some((source.opt_in.as_deref()?, false))).collect();
        known.extend(measurements.chain([GPU]).map(|name| (name, true)));
        for (entries, disabling) in [(&chosen.enable, false), (&chosen.disable, true)] {
            let allowed = known.iter().filter(|(_, is_measurement)| **is_measurement || !disabling);
            let allowed: Vec<&str> = allowed.map(|(name, _)| *name).collect();
            for entry in entries {
                let (name, line) = (entry.value.as_str(), entry.referenced.line());
                ensure!(
                    allowed.contains(&name),
                    "unknown measurement {name:?} at line {line}; expected one of {}",
                    allowed.join(", ")
                );
                ensure!(
                    !disabling || !chosen.enables(name),
                    "{name} at line {line} is also enabled"
                );
            }
        }
        Ok(())
    }
}

/// Hidden files are editors' locks and the like.
fn is_profile(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is = |wanted| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted));
    !hidden && (is("yaml") || is("yml"))
}
