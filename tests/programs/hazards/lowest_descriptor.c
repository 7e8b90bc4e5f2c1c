/* POSIX gives out the lowest free descriptor, which is how programs redirect their input. That
 * breaks if a background thread opens files in the same table. */
#include "calls.h"

int main(void) {
    CHECK(hsa_init());
    print_value("started", 1);
    wait_for_test();
    uint64_t end = now_ns() + 1200000000;
    while (now_ns() < end) {
        close(STDIN_FILENO);
        REQUIRE(open("/dev/null", O_RDONLY) == STDIN_FILENO);
    }
    numbered_call(0);
}
