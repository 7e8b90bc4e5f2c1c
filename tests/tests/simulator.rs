//! The simulated driver itself, with no tracer: every other test rests on it.

use hsatrace_tests::{Run, for_each_runtime, program};

#[test]
fn rocminfo_lists_each_gpu() {
    for_each_runtime(|runtime| {
        for setting in ["SIMKFD_APU", "SIMKFD_XNACK", "SIMKFD_SVM"] {
            let run = Run::new(runtime, "rocminfo").env("SIMKFD_GPUS", "2");
            let listing = run.env(setting, "1").untraced().succeeded().stdout;
            assert_eq!(listing.matches("simkfd simulated GPU").count(), 2);
            assert_eq!(listing.contains("xnack+"), setting == "SIMKFD_XNACK");
        }
    });
}

#[test]
fn copies_move_data_and_kernels_obey_the_program() {
    for_each_runtime(|runtime| {
        for kernel in ["6.1", "7.2"] {
            let run = Run::new(runtime, program("simulator/dispatch.c"));
            let run = run.env("SIMKFD_KERNEL", kernel).untraced().succeeded();
            assert!(run.value("slow_ns") >= 2_990_000);
            assert!(run.value("backwards_ns").abs_diff(4000) <= 80);
            assert_eq!(run.value("in_flight"), 5000);
        }
    });
}
