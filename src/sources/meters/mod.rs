//! Counters that are files: powercap's energy, resctrl's traffic, and busy time in `/proc/stat`.

mod files;
mod power;
mod reader;
mod trial;

use std::collections::BTreeMap;
use std::time::Instant;

use super::groups::slices::Slices;
use super::groups::tracker::Readout;
use super::groups::{GroupId, LONGEST_READ, NEVER_RETURNS, OpenGroups};
use super::{Report, Setup, Source, Trial};
use crate::hardware::plan::{Device, Group};
use crate::os::platform::Platform;
use reader::FileReader;
use trial::{BlockedReaders, FileTrial};

/// The source of all planned groups that are files.
pub struct FileMeters {
    platform: Platform,
    groups: OpenGroups,
    files: BTreeMap<GroupId, OpenFile>,
    blocked: BlockedReaders,
    is_configured: bool,
}

struct OpenFile {
    device: Device,
    reader: FileReader,
    /// Whether its read began with this refresh. Nobody waits twice for the same read.
    is_awaited: bool,
}

impl FileMeters {
    /// It opens nothing until it is configured.
    pub fn new(platform: &Platform) -> FileMeters {
        FileMeters {
            platform: platform.clone(),
            groups: OpenGroups::default(),
            files: BTreeMap::new(),
            blocked: BlockedReaders::default(),
            is_configured: false,
        }
    }

    /// Opens a group if it is a file. One that cannot be opened is followed too, as failed.
    fn open(&mut self, group: &Group, now: Instant) {
        let Some(file) = files::open(&group.device, &self.platform) else { return };
        let id = self.groups.add(group, 1, self.is_configured.then_some(now));
        match FileReader::start(file, &self.platform.clock, files::sampling_period(&group.device)) {
            Ok(reader) => {
                let device = group.device.clone();
                self.files.insert(id, OpenFile { device, reader, is_awaited: false });
            }
            Err(error) => self.groups.fail(id, format!("it cannot be opened: {error}"), now),
        }
    }
}

impl Source for FileMeters {
    fn trial(&self) -> Option<Box<dyn Trial>> {
        let (platform, blocked) = (self.platform.clone(), self.blocked.clone());
        Some(Box::new(FileTrial { platform, proven: self.groups.proven(), blocked }))
    }

    fn configure(&mut self, Setup { plan, .. }: &Setup) {
        let now = self.platform.clock.now();
        let mut kept: BTreeMap<GroupId, &Group> = BTreeMap::new();
        let mut new: Vec<&Group> = Vec::new();
        let usable = self.groups.usable();
        for group in plan.groups.iter().filter(|group| group.device.pmu_group().is_none()) {
            let mut same = usable.iter().filter(|(_, device)| **device == group.device);
            match same.find(|(id, _)| !kept.contains_key(id)) {
                Some((id, _)) => _ = kept.insert(*id, group),
                None => new.push(group),
            }
        }
        self.groups.expect(&plan.outcomes);
        for id in self.groups.ids() {
            match kept.get(&id) {
                Some(group) => self.groups.keep(id, group, 1),
                None => {
                    self.files.remove(&id);
                    self.groups.remove(id, now);
                }
            }
        }
        for group in new {
            self.open(group, now);
        }
        self.is_configured = true;
    }

    fn begin_read(&mut self) {
        for file in self.files.values_mut() {
            file.is_awaited = file.reader.ask();
        }
    }

    fn read(&mut self, deadline: Instant, report: &mut Report) {
        for (&id, file) in &mut self.files {
            let deadline = if file.is_awaited { deadline } else { Instant::now() };
            if let Some(answer) = file.reader.answer(deadline) {
                let (reading, slices) = (answer.reading.as_ref(), &Slices::default());
                self.groups.record(id, Readout { timing: answer.timing, reading, slices });
            }
        }
        let now = self.platform.clock.now();
        for (id, file) in self.files.extract_if(.., |_, file| file.reader.waited() > LONGEST_READ) {
            self.groups.fail(id, NEVER_RETURNS.to_owned(), now);
            self.blocked.add(file.device, file.reader);
        }
        self.groups.report(now, report);
    }
}
