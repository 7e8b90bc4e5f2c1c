//! Prints, at exit, how often each kernel ran and for how long.
//!
//! ```text
//! cargo build --release --package hsatrace-example-tool
//! hsatrace run --tools target/release/libhsatrace_example_tool.so -- ./app
//! ```

use std::collections::BTreeMap;
use std::sync::Mutex;

use hsatrace_tool::{BufferKind, CallbackKind, Payload, Policy, Record, Setup, Status};

hsatrace_tool::tool!(initialize);

/// By kernel id.
static KERNELS: Mutex<BTreeMap<u64, Kernel>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Kernel {
    name: &'static str,
    runs: u64,
    total_ns: u64,
}

fn initialize(setup: &mut Setup) -> Result<(), Status> {
    let context = setup.context()?;
    setup.on_callback(context, CallbackKind::CODE_OBJECT, &[], |event, _slot| {
        if let Payload::KernelSymbol { name, data } = event.payload() {
            KERNELS.lock().unwrap().entry(data.kernel_id).or_default().name = name.trim_end_matches(".kd");
        }
    })?;

    let buffer = setup.buffer(context, 1 << 16, Policy::Lossless, |batch| {
        let mut kernels = KERNELS.lock().unwrap();
        for record in batch.records() {
            if let Record::Dispatch(dispatch) = record {
                let kernel = kernels.entry(dispatch.dispatch_info.kernel_id).or_default();
                kernel.runs += 1;
                kernel.total_ns += dispatch.end_timestamp.saturating_sub(dispatch.start_timestamp);
            }
        }
    })?;
    setup.record(context, BufferKind::KERNEL_DISPATCH, &[], buffer)?;

    setup.on_finalize(|| {
        for Kernel { name, runs, total_ns } in KERNELS.lock().unwrap().values().filter(|kernel| kernel.runs > 0) {
            eprintln!("{name}: {runs} runs, {total_ns} ns");
        }
    });
    context.start()
}
