//! The cgroups that no path of ours can name, because a name is not UTF-8 or the path is too long.
//!
//! A job that was delegated its cgroup can make these, and their time is the job's all the same.
//! They are reached by descriptor, one folder at a time, and known by their inodes alone.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{CWD, Dir, FileType, Mode, OFlags, fstat, openat};
use rustix::io::Errno;
use rustix::path::Arg;

/// This leaves half of `PATH_MAX` for the real mount point and the name of a file.
const MAX_PATH_BYTES: usize = 2048;
/// No more folders than this are visited below one path, which bounds the cost of a change there.
const MAX_FOLDERS: usize = 4096;

/// The path of the folder with this name in `parent`, unless it is one of the unnamed.
pub fn path_of(parent: &str, name: &[u8]) -> Option<String> {
    let path = format!("{parent}/{}", str::from_utf8(name).ok()?);
    (path.len() <= MAX_PATH_BYTES).then_some(path)
}

/// Visits the unnamed folders in `path`, which is at `place` on this machine, and all below them.
/// `visit` gets a folder's inode and a path that leads to it for the length of the call, before the
/// folder is listed. An error means that some were left out.
pub fn walk(path: &str, place: &Path, visit: &mut dyn FnMut(u64, &Path)) -> io::Result<()> {
    let mut folder = open(CWD, place)?;
    let mut unnamed = subfolders(&folder)?;
    unnamed.retain(|name| path_of(path, name.to_bytes()).is_none());
    // For each level down to `folder`, the subfolders that have yet to be visited.
    let mut levels = vec![unnamed];
    let mut visited = 0;
    while let Some(remaining) = levels.last_mut() {
        let Some(name) = remaining.pop() else {
            levels.pop();
            // Going back up, rather than keeping each level open, takes one descriptor at any depth.
            if !levels.is_empty() {
                folder = open(&folder, "..")?;
            }
            continue;
        };
        folder = match open(&folder, &name) {
            Err(Errno::NOENT) => continue,
            opened => opened?,
        };
        visited += 1;
        if visited > MAX_FOLDERS {
            return Err(io::Error::other("too many cgroups"));
        }
        visit(fstat(&folder)?.st_ino, format!("/proc/self/fd/{}", folder.as_raw_fd()).as_ref());
        levels.push(subfolders(&folder)?);
    }
    Ok(())
}

fn open(parent: impl AsFd, name: impl Arg) -> rustix::io::Result<OwnedFd> {
    openat(parent, name, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}

fn subfolders(folder: &OwnedFd) -> io::Result<Vec<CString>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if entry.file_type() == FileType::Directory && name != c"." && name != c".." {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}
