//! Where the slots may be mapped from.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// File systems on which a store into allocated blocks cannot fail or wait for a server: ext2 to 4, XFS, tmpfs, ramfs
/// and overlayfs. Network file systems are out, and so are copy-on-write ones, which need new blocks for every write.
const SAFE_TO_MAP: [i64; 5] = [0xef53, 0x5846_5342, 0x0102_1994, 0x8584_58f6, 0x794c_7630];

pub enum Placement {
    TraceDirectory,
    /// Local directories to try in turn.
    Elsewhere(Vec<PathBuf>),
}

pub fn choose(trace_directory: &Path, wanted: Option<&Path>) -> Placement {
    if wanted.is_none() && is_safe_to_map(trace_directory) {
        return Placement::TraceDirectory;
    }
    let candidates = wanted.into_iter().chain([Path::new("/dev/shm"), Path::new("/tmp")]);
    Placement::Elsewhere(candidates.filter(|directory| is_safe_to_map(directory)).map(Into::into).collect())
}

fn is_safe_to_map(directory: &Path) -> bool {
    let Ok(path) = CString::new(directory.as_os_str().as_bytes()) else { return false };
    // SAFETY: `statfs` is plain data and a valid place to write, and the path is a C string.
    unsafe {
        let mut status: libc::statfs = std::mem::zeroed();
        libc::statfs(path.as_ptr(), &mut status) == 0 && SAFE_TO_MAP.contains(&status.f_type)
    }
}
