/* Makes the drain thread slow to start, as a busy machine does, and prints whether `hsa_init` waited for it.
 * Then raises a fault. Link with -rdynamic. */
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>

#include "common.h"
#include "simkfd.h"

static atomic_int has_started;

/* The first thing that the drain thread does. */
int sched_setscheduler(pid_t thread, int policy, const struct sched_param *priority) {
    (void)thread, (void)policy, (void)priority;
    usleep(300000);
    has_started = 1;
    errno = EPERM;
    return -1;
}

int main(void) {
    CHECK(hsa_init());
    print_value("started", has_started);
    uint64_t ns = now_ns();
    simkfd_page_fault(ns, ns + 1, (char *)0x7f0000000000, SIMKFD_GPU_ID(0), 1, 1);
}
