// Leaves a callback by `throw` or `longjmp`, many more times than calls can nest. Call 2n is made
// inside the nth callback and call 2n + 1 after it, from deep in the stack.
#include <csetjmp>

#include "calls.h"

static std::jmp_buf outside;
static uint32_t next_number;

static hsa_status_t leave(hsa_agent_t, void *how) {
    numbered_call(next_number++);
    if (!strcmp(static_cast<char *>(how), "throw")) throw 7;
    std::longjmp(outside, 1);
}

__attribute__((noinline)) static void call_from_deep_frame() {
    volatile char padding[8192];
    padding[0] = 0;
    numbered_call(next_number++ + padding[0]);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    CHECK(hsa_init());
    while (next_number < 600) {
        try {
            if (!setjmp(outside)) hsa_iterate_agents(leave, argv[1]);
        } catch (int thrown) {
            REQUIRE(thrown == 7);
        }
        call_from_deep_frame();
    }
}
