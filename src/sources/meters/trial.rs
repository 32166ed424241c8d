//! Reading each planned file once, before it is trusted.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::files;
use super::reader::FileReader;
use crate::hardware::plan::{Device, Plan, Refusals};
use crate::model::{Cause, Reason};
use crate::os::platform::Platform;
use crate::sources::Trial;
use crate::sources::groups::{LONGEST_READ, NEVER_RETURNS};

/// Readers whose read has not returned. Their files get no second thread, which would hang too.
#[derive(Clone, Default)]
pub struct BlockedReaders {
    readers: Arc<Mutex<Vec<(Device, FileReader)>>>,
}

impl BlockedReaders {
    /// Keeps a reader until its read returns.
    pub fn add(&self, device: Device, reader: FileReader) {
        self.readers.lock().push((device, reader));
    }

    /// Whether a read of this file is still under way.
    pub fn contains(&self, device: &Device) -> bool {
        let mut readers = self.readers.lock();
        readers.retain_mut(|(_, reader)| reader.answer(Instant::now()).is_none());
        readers.iter().any(|(blocked, _)| blocked == device)
    }
}

/// Tries the files that are not being read already.
pub struct FileTrial {
    pub platform: Platform,
    pub proven: Vec<Device>,
    pub blocked: BlockedReaders,
}

impl Trial for FileTrial {
    fn run(&self, plan: &Plan, refusals: &mut Refusals) {
        let mut started = Vec::new();
        for group in plan.groups.iter().filter(|group| !self.proven.contains(&group.device)) {
            if let Some(reader) = self.start(&group.device) {
                started.push((group, reader));
            }
        }
        let deadline = Instant::now() + LONGEST_READ;
        for (group, reader) in started {
            let result = reader.and_then(|reader| self.finish(&group.device, reader, deadline));
            let Err(error) = result else { continue };
            let cause = explain(&group.device, &error);
            for feed in &group.feeds {
                refusals.sources.insert(feed.source.clone(), cause.clone());
            }
        }
    }
}

impl FileTrial {
    /// Starts one read of a device, or returns `None` if the device is no file.
    fn start(&self, device: &Device) -> Option<io::Result<FileReader>> {
        let file = files::open(device, &self.platform)?;
        if self.blocked.contains(device) {
            return Some(Err(io::Error::other(NEVER_RETURNS)));
        }
        let mut reader = FileReader::start(file, &self.platform.clock, None);
        if let Ok(reader) = &mut reader {
            reader.ask();
        }
        Some(reader)
    }

    fn finish(&self, device: &Device, mut reader: FileReader, deadline: Instant) -> io::Result<()> {
        match reader.answer(deadline) {
            Some(answer) => match answer.reading {
                // A monitor that is unavailable for now is no reason to drop the others.
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
                _ => Ok(()),
            },
            None => {
                self.blocked.add(device.clone(), reader);
                Err(io::Error::other(NEVER_RETURNS))
            }
        }
    }
}

fn explain(device: &Device, error: &io::Error) -> Cause {
    match device {
        Device::Meter(meter) if error.kind() == io::ErrorKind::PermissionDenied => {
            Cause::new(Reason::Denied, format!("only root may read {}", meter.path))
                .remedy("run as root")
        }
        Device::Meter(meter) => Cause::new(Reason::Failed, format!("{}: {error}", meter.path)),
        _ => Cause::new(Reason::Failed, format!("/proc/stat: {error}")),
    }
}
