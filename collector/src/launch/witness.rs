//! Tells a signal sent to the whole job from one sent to us alone.
//!
//! `timeout`, mpirun, Slurm and a shell's `kill %1` signal every process, the program included, and forwarding would
//! deliver the signal twice. The kernel does not say who else was signalled, so an idle member of our process group
//! keeps every signal blocked, and we look at which are pending there. It is `cat` rather than a copy of us, so that
//! `pkill hsatrace` does not pass for a signal to the job, and it ends with its input if we are killed.

use std::fs;
use std::process::{self, Child, Command, Stdio};

pub struct Witness(Child);

impl Witness {
    /// Inherits the caller's mask, which must block everything.
    pub fn start() -> Option<Self> {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear().current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        cat.spawn().ok().map(Self)
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Signal N is bit N - 1.
    pub fn pending(&self) -> u64 {
        let pending = || {
            // In a pid namespace with its parent's /proc, that number is someone else.
            fs::read_link("/proc/self").ok().filter(|own| own.as_os_str() == process::id().to_string().as_str())?;
            let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).ok()?;
            u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?.trim(), 16).ok()
        };
        pending().unwrap_or(0)
    }

    pub fn dismiss(mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
