// An exception from a callback passes to the program, and the thread is traced afterwards.
#include "tool.h"

static int seen;

CALLBACK(throw_once) {
    if (seen++ == 0) throw 7;
}

SCENARIO(tracing_goes_on_after_a_callback_throws) {
    start_with_runtime([] { call_back(HSATRACE_CALLBACK_TRACING_HSA_CORE_API, throw_once); });
    int caught = 0;
    try {
        make_calls(1);
    } catch (int thrown) {
        caught = thrown;
    }
    make_calls(2);
    REQUIRE(caught == 7 && seen == 5);
}
