//! Uses the parts of the Rust wrapper that the example does not.

use hsatrace_tool::{BufferKind, CallbackKind, Payload, Phase, Policy, Record, Setup, Status};

hsatrace_tool::tool!(initialize);

fn initialize(setup: &mut Setup) -> Result<(), Status> {
    let (context, thread) = (setup.context()?, hsatrace_tool::thread_id()?);
    let started_ns = hsatrace_tool::now_ns()?;
    println!("{:?}", hsatrace_tool::agents()?[1].name);
    context.push_id(thread, 7)?;
    setup.on_callback(context, CallbackKind::HSA_CORE_API, &[], |event, slot| {
        if event.phase() == Phase::Enter {
            *slot = 5;
            panic!("goes no further");
        }
        let first = &event.arguments()[0];
        assert!(matches!(event.payload(), Payload::Call { result: 0 }));
        println!("{}({} {}={}) slot {slot}", event.name(), first.c_type, first.name, first.value);
    })?;
    let buffer = setup.buffer(context, 4096, Policy::Discard, move |batch| {
        for record in batch.records() {
            let Record::Call(call) = record else { continue };
            assert!(call.start_timestamp >= started_ns);
            println!("{} external {} dropped {}", record.name(), call.correlation_id.external, batch.dropped);
        }
    })?;
    setup.record(context, BufferKind::HSA_CORE_API, &[], buffer)?;
    assert_eq!(setup.record(context, BufferKind::OMPT, &[], buffer), Err(Status::ERROR_NOT_IMPLEMENTED));
    setup.on_finalize(move || println!("{:?} {:?} {:?}", buffer.flush(), context.stop(), context.pop_id(thread)));
    context.start()
}
