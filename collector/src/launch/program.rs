//! Finds the program as a shell would, and tells whether the loader will preload into it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fmt, io};

use anyhow::{Result, bail};
use nix::libc::{Elf64_Ehdr, Elf64_Phdr, PT_INTERP};
use nix::sys::prctl::get_no_new_privs;
use nix::sys::stat::Mode;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, eaccess, getgid, getuid};

/// The program could not be started.
#[derive(Debug)]
pub struct CannotRun {
    pub program: PathBuf,
    pub cause: io::Error,
}

impl CannotRun {
    /// The status that a shell would give.
    pub fn exit_code(&self) -> u8 {
        if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for CannotRun {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = self.program.display();
        write!(formatter, "cannot run {program}: ")?;
        match (self.cause.kind(), is_path(self.program.as_os_str()), self.program.is_file()) {
            (io::ErrorKind::NotFound, false, true) => write!(formatter, "not found on PATH; write ./{program}"),
            (io::ErrorKind::NotFound, false, false) => write!(formatter, "not found on PATH"),
            (io::ErrorKind::NotFound, true, true) => write!(formatter, "its interpreter was not found"),
            _ => write!(formatter, "{}", self.cause),
        }
    }
}

impl std::error::Error for CannotRun {}

fn is_path(name: &OsStr) -> bool {
    name.as_bytes().contains(&b'/')
}

pub fn find(name: &OsStr) -> Result<PathBuf, CannotRun> {
    if is_path(name) {
        return executable(name.into());
    }
    let mut failure = CannotRun { program: name.into(), cause: io::ErrorKind::NotFound.into() };
    let search = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let candidates = env::split_paths(&search).map(|directory| Path::new(".").join(directory).join(name));
    for candidate in candidates.filter(|path| path.is_file()) {
        match executable(candidate) {
            Ok(program) => return Ok(program),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn executable(program: PathBuf) -> Result<PathBuf, CannotRun> {
    let cause = match eaccess(&program, AccessFlags::X_OK) {
        Ok(()) if program.is_dir() => io::ErrorKind::IsADirectory.into(),
        Ok(()) => return Ok(program),
        Err(errno) => errno.into(),
    };
    Err(CannotRun { program, cause })
}

/// A script passes, and so does a file that we may run but not read.
pub fn check_preloadable(program: &Path) -> Result<()> {
    let Ok(file) = File::open(program) else { return Ok(()) };
    let name = program.display();
    match field(&file, 0).as_ref() {
        Some(b"\x7fELF\x01") => bail!("{name} is a 32-bit program, which cannot load the tracer"),
        Some(b"\x7fELF\x02") if changes_identity(program) => {
            bail!("{name} is setuid or setgid, so the loader will not preload the tracer into it or its children")
        }
        Some(b"\x7fELF\x02") if has_interpreter(&file) == Some(false) && !is_loader(program) => {
            bail!("{name} is statically linked, so the tracer cannot be preloaded into it, only into its children")
        }
        _ => Ok(()),
    }
}

fn field<const N: usize>(file: &File, offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

fn has_interpreter(file: &File) -> Option<bool> {
    let table = u64::from_ne_bytes(field(file, offset_of!(Elf64_Ehdr, e_phoff) as u64)?);
    let count = u16::from_ne_bytes(field(file, offset_of!(Elf64_Ehdr, e_phnum) as u64)?);
    let segment_type = |index: u16| field(file, table.checked_add(u64::from(index) * size_of::<Elf64_Phdr>() as u64)?);
    let types: Option<Vec<_>> = (0..count).map(segment_type).collect();
    Some(types?.contains(&PT_INTERP.to_ne_bytes()))
}

/// The loader has no interpreter either, but honours `LD_PRELOAD` when it is run by name.
fn is_loader(program: &Path) -> bool {
    program.file_name().is_some_and(|name| name == "ld.so" || name.as_bytes().starts_with(b"ld-"))
}

fn changes_identity(program: &Path) -> bool {
    let Ok(file) = fs::metadata(program) else { return false };
    let mode = Mode::from_bits_truncate(file.mode());
    let asks = mode.contains(Mode::S_ISUID) && file.uid() != getuid().as_raw()
        || mode.contains(Mode::S_ISGID | Mode::S_IXGRP) && file.gid() != getgid().as_raw();
    asks && get_no_new_privs() != Ok(true) && !statvfs(program).is_ok_and(|fs| fs.flags().contains(FsFlags::ST_NOSUID))
}
