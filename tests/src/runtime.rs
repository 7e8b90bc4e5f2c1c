//! The installed releases of ROCr and HIP.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::cache_dir;

#[derive(Debug, PartialEq)]
pub struct Runtime {
    /// "5.2.3" or "6.3.3".
    pub version: &'static str,
    pub major: u32,
    /// Holds `hsa/` and `hip/`.
    pub include_dir: PathBuf,
    /// Holds `libhsa-runtime64.so.1` and `libamdhip64.so`.
    pub library_dir: PathBuf,
}

impl Runtime {
    /// Every installed runtime, oldest first. With `CI=true`, a missing one fails the test.
    pub fn all() -> &'static [Runtime] {
        static INSTALLED: LazyLock<Vec<Runtime>> = LazyLock::new(find_installed);
        &INSTALLED
    }

    /// Debian's 5.2.3, which is always there.
    pub fn debian() -> &'static Runtime {
        &Self::all()[0]
    }

    /// conda-forge's 6.3.3, or Debian's on a machine with no conda client.
    pub fn newest() -> &'static Runtime {
        Self::all().last().expect("Debian's runtime is required")
    }

    /// The path of `libhsa-runtime64.so.1`.
    pub fn library(&self) -> PathBuf {
        self.library_dir.join("libhsa-runtime64.so.1")
    }
}

/// Runs `test` on each installed runtime. A failing test's output ends with the one at fault.
pub fn for_each_runtime(mut test: impl FnMut(&'static Runtime)) {
    for runtime in Runtime::all() {
        eprintln!("on ROCr {}", runtime.version);
        test(runtime);
    }
}

fn find_installed() -> Vec<Runtime> {
    let debian = Runtime {
        version: "5.2.3",
        major: 5,
        include_dir: "/usr/include".into(),
        library_dir: format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into(),
    };
    assert!(debian.library().exists(), "the HSA runtime is missing: run scripts/setup");
    let prefix = cache_dir().join("rocm-6.3.3");
    let conda =
        Runtime { version: "6.3.3", major: 6, include_dir: prefix.join("include"), library_dir: prefix.join("lib") };
    if conda.library().exists() {
        return vec![debian, conda];
    }
    let missing = "ROCr 6.3.3 is missing: install a conda client and run scripts/setup";
    assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "{missing}");
    eprintln!("{missing}");
    vec![debian]
}
