//! Puts libraries in a directory that only this user can change.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail, ensure};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

use super::directory::create_private;
use super::library::fits_preload;

const OTHERS_WRITE: u32 = 0o022;
const STICKY: u32 = 0o1000;

#[derive(Hash)]
pub enum Entry {
    File(Cow<'static, [u8]>),
    Link(PathBuf),
}

/// Returns a directory that holds `entries`. It is named after them, so releases do not disturb each other, and it
/// outlives us, because the program's children may.
pub fn install(entries: &[(&str, Entry)], last_resort: Option<&Path>) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    entries.hash(&mut hasher);
    let name = format!("lib-{}-{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());

    let mut refusals = String::new();
    let last_resort = last_resort.into_iter().inspect(|base| drop(create_private(base)));
    for (base, own) in places().chain(last_resort.map(|base| (base.to_owned(), ".lib".into()))) {
        let attempt = || {
            let directory = private_subdirectory(&base, &own.join(&name))?;
            entries.iter().try_for_each(|(name, entry)| entry.place(&directory, name))?;
            anyhow::Ok(directory)
        };
        match attempt() {
            Ok(directory) => return Ok(directory),
            Err(error) => refusals += &format!("\n  {}: {error}", base.join(&own).display()),
        }
    }
    bail!("no private directory can hold the libraries; set XDG_CACHE_HOME to one, or install the tarball{refusals}")
}

/// Each is a directory that should exist, and the path that we may create in it.
fn places() -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let named = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = named("XDG_CACHE_HOME").inspect(|cache| drop(create_private(cache)));
    let own = [(cache, "hsatrace"), (named("HOME"), ".cache/hsatrace"), (named("XDG_RUNTIME_DIR"), "hsatrace")];
    let shared = named("TMPDIR").into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    let own = own.into_iter().filter_map(|(base, path)| Some((base?, path.into())));
    own.chain(shared.map(|base| (base, format!("hsatrace-{}", geteuid()).into())))
}

/// Checks each directory before it creates anything in it, and returns a path with no links for anyone to redirect.
fn private_subdirectory(base: &Path, relative: &Path) -> Result<PathBuf> {
    let mut directory = guarded(base)?;
    for part in relative {
        directory.push(part);
        create_private(&directory)?;
        ensure!(directory.symlink_metadata()?.uid() == geteuid().as_raw(), "another user owns {}", directory.display());
        directory = guarded(&directory)?;
    }
    ensure!(directory.metadata()?.mode() & OTHERS_WRITE == 0, "other users can write to {}", directory.display());
    ensure!(fits_preload(&directory), "LD_PRELOAD cannot hold a path with a space, colon or $");
    ensure!(!statvfs(&directory)?.flags().contains(FsFlags::ST_NOEXEC), "the file system is mounted noexec");
    Ok(directory)
}

/// The real path of a directory in which no other user can replace what we create.
fn guarded(directory: &Path) -> Result<PathBuf> {
    let directory = directory.canonicalize()?;
    // In a user namespace, root's files have another number.
    let owners = [0, fs::metadata("/")?.uid(), geteuid().as_raw()];
    for part in directory.ancestors() {
        let file = part.symlink_metadata()?;
        ensure!(owners.contains(&file.uid()), "another user owns {}", part.display());
        let closed = file.mode() & OTHERS_WRITE == 0 || file.mode() & STICKY != 0;
        ensure!(closed, "other users can write to {}", part.display());
    }
    Ok(directory)
}

impl Entry {
    /// Replaces a wrong entry by renaming, so that neither a running program nor another rank sees half a file.
    fn place(&self, directory: &Path, name: &str) -> Result<()> {
        let path = directory.join(name);
        let partial = tempfile::Builder::new();
        match self {
            Self::File(bytes) if !holds(&path, bytes) => {
                let mut file = partial.tempfile_in(directory)?;
                file.write_all(bytes)?;
                file.persist(path)?;
            }
            Self::Link(target) if !fs::read_link(&path).is_ok_and(|found| found == *target) => {
                partial.make_in(directory, |link| symlink(target, link))?.persist(path)?;
            }
            _ => {}
        }
        Ok(())
    }
}

fn holds(path: &Path, bytes: &[u8]) -> bool {
    let ours =
        |file: fs::Metadata| file.is_file() && file.uid() == geteuid().as_raw() && file.mode() & OTHERS_WRITE == 0;
    path.symlink_metadata().is_ok_and(ours) && fs::read(path).is_ok_and(|found| found == bytes)
}
