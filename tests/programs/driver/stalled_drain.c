/* Holds the drain thread inside `poll` during a storm, and raises many FIFOs' worth of faults meanwhile.
 * Link with -rdynamic. The faults are at consecutive pages. */
#include <poll.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "common.h"
#include "simkfd.h"

enum { FAULTS_AT_ONCE = 8, ROUNDS = 50 };

static atomic_int may_hold, is_held;

/* The drain waits for long, except in a storm. */
int poll(struct pollfd *watches, nfds_t count, int timeout_ms) {
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    if (timeout_ms >= 0 && timeout_ms < 10 && !strcmp(name, "hsatrace-drain")) {
        while (may_hold) {
            is_held = 1;
            usleep(100);
        }
    }
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    return ppoll(watches, count, timeout_ms < 0 ? NULL : &timeout, NULL);
}

static long faults;

/* They arrive together, and fill most of the FIFO. */
static void raise_faults(void) {
    simkfd_hold_reads();
    for (int i = 0; i < FAULTS_AT_ONCE; i++, faults++) {
        uint64_t ns = now_ns();
        simkfd_page_fault(ns, ns + 1, (char *)0x7f0000000000 + 4096 * faults, SIMKFD_GPU_ID(0), 1, 1);
    }
    simkfd_release_reads();
    simkfd_wait_drained();
}

int main(void) {
    CHECK(hsa_init());
    may_hold = 1;
    while (!is_held) raise_faults();
    for (int round = 0; round < ROUNDS; round++) raise_faults();
    may_hold = 0;
    raise_faults();
    print_value("faults", faults);
    print_value("dropped", simkfd_dropped_lines());
}
