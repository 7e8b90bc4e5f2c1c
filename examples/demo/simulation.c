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

/* Lets `ns` pass, and returns when they began. */
static uint64_t spend(uint64_t ns) {
    uint64_t start = now_ns();
    while (now_ns() < start + ns) {
    }
    return start;
}

int simulated(void) { return simkfd_present(); }

void simulate_launch(void) {
    if (!simulated()) return;
    simkfd_hold_kernels();
    kernels_before = simkfd_kernels_started();
}

/* Moves each block in turn. The events are raised afterwards, with the times that they had. */
static void move_blocks(const char *memory, size_t bytes, int to_gpu) {
    uint64_t each_ns = to_gpu ? FAULT_NS : MIGRATION_NS;
    uint64_t start = spend(bytes / BLOCK_BYTES * each_ns);
    for (size_t index = 0; index < bytes / BLOCK_BYTES; index++, start += each_ns) {
        const char *block = memory + index * BLOCK_BYTES;
        uint64_t end = start + each_ns;
        /* The driver's buffer holds the lines of only so many blocks. */
        if (index % 4 == 0) simkfd_wait_drained();
        if (to_gpu) {
            simkfd_page_fault_start(start, block, GPU, 1);
            simkfd_migration(end - MIGRATION_NS, end, block, BLOCK_BYTES, SIMKFD_HOST, GPU, SIMKFD_PAGEFAULT_GPU);
            simkfd_page_fault_end(end, block, GPU, 1);
        } else {
            simkfd_migration(start, end, block, BLOCK_BYTES, GPU, SIMKFD_HOST, SIMKFD_PAGEFAULT_CPU);
        }
    }
    on_gpu = to_gpu;
}

void simulate_kernel(const void *memory, size_t bytes) {
    if (!simulated()) return;
    while (simkfd_kernels_started() == kernels_before) sched_yield();
    if (!on_gpu) move_blocks(memory, bytes, 1);
    spend(COMPUTE_NS);
    simkfd_release_kernels();
}

void simulate_host_access(const void *memory, size_t bytes) {
    if (simulated() && on_gpu) move_blocks(memory, bytes, 0);
}

void simulate_prefetch(void) { on_gpu = 1; }
