#include "simulation.h"

#include <sched.h>
#include <time.h>

#include "simkfd.h"

/* The driver moves 2 MiB for each fault. The times are made up. */
enum { BLOCK_BYTES = 2 << 20, FAULT_NS = 420000, MIGRATION_NS = 350000, COMPUTE_NS = 300000 };
static const uint32_t GPU = SIMKFD_GPU_ID(0);

static int on_gpu;
static uint64_t kernels_before;

static uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Lets `ns` pass, in which the tracer reads the last events, and returns when they began. */
static uint64_t spend(uint64_t ns) {
    uint64_t start = now_ns();
    while (now_ns() < start + ns) {
    }
    simkfd_wait_drained();
    return start;
}

int simulated(void) { return simkfd_present(); }

void simulate_launch(void) {
    if (!simulated()) return;
    simkfd_hold_kernels();
    kernels_before = simkfd_kernels_started();
}

void simulate_kernel(const void *memory, size_t bytes) {
    if (!simulated()) return;
    while (simkfd_kernels_started() == kernels_before) sched_yield();
    for (size_t offset = 0; !on_gpu && offset < bytes; offset += BLOCK_BYTES) {
        const char *block = (const char *)memory + offset;
        uint64_t start = spend(FAULT_NS), end = start + FAULT_NS;
        simkfd_page_fault_start(start, block, GPU, 1);
        simkfd_migration(end - MIGRATION_NS, end, block, BLOCK_BYTES, SIMKFD_HOST, GPU, SIMKFD_PAGEFAULT_GPU);
        simkfd_page_fault_end(end, block, GPU, 1);
    }
    on_gpu = 1;
    spend(COMPUTE_NS);
    simkfd_release_kernels();
}

void simulate_host_access(const void *memory, size_t bytes) {
    if (!simulated()) return;
    for (size_t offset = 0; on_gpu && offset < bytes; offset += BLOCK_BYTES) {
        const char *block = (const char *)memory + offset;
        uint64_t start = spend(MIGRATION_NS);
        simkfd_migration(start, start + MIGRATION_NS, block, BLOCK_BYTES, GPU, SIMKFD_HOST, SIMKFD_PAGEFAULT_CPU);
    }
    on_gpu = 0;
}

void simulate_prefetch(void) { on_gpu = 1; }
