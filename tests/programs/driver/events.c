/* Raises the driver events of the scenario that its argument names. */
#include <signal.h>
#include <sys/resource.h>

#include "common.h"
#include "simkfd.h"

#define GPU SIMKFD_GPU_ID(0)
#define OTHER_GPU SIMKFD_GPU_ID(1)
#define PAGE(n) ((const void *)(0x7f0000000000 + 4096 * (uintptr_t)(n)))

static uint64_t base;

static void raw(const char *text) {
    simkfd_raw(GPU, text, strlen(text));
    simkfd_wait_drained();
}

static void every_kind(void) {
    simkfd_page_fault_start(base + 100, PAGE(1), GPU, 1);
    simkfd_migration(base + 200, base + 300, PAGE(0), 8192, SIMKFD_HOST, GPU, SIMKFD_PAGEFAULT_GPU);
    simkfd_page_fault_end(base + 400, PAGE(1), GPU, 1);
    simkfd_queue_eviction(base + 500, OTHER_GPU, SIMKFD_EVICT_USERPTR);
    simkfd_queue_eviction(base + 550, OTHER_GPU, SIMKFD_EVICT_TTM);
    simkfd_queue_restore(base + 600, OTHER_GPU, 1);
    simkfd_queue_restore(base + 650, OTHER_GPU, 0);
    simkfd_queue_restore(base + 700, OTHER_GPU, 0);
    simkfd_unmap(base + 800, PAGE(4), 4096, GPU, SIMKFD_UNMAP_FROM_CPU);
    simkfd_process_start(GPU, "worker");
    simkfd_vm_fault(OTHER_GPU, "two\nlines");
    simkfd_thermal_throttle(GPU, 0x100000004, 42);
    simkfd_pre_reset(GPU, 26, "job hang on ring:comp_1.0.0");
    simkfd_post_reset(GPU, 26);
    simkfd_process_end(GPU, "worker");
}

static void odd_lines(void) {
    char start[64];
    snprintf(start, sizeof start, "7 %" PRIu64 " -%d @7f00", base, getpid());
    raw(start);
    raw("00009(3e8) R\n");
    raw("f an event of tomorrow\n");
    simkfd_migrate_end(base + 100, PAGE(0), 4096, GPU, SIMKFD_HOST, SIMKFD_TTM_EVICTION, 0);
}

static void unmaps(int count) {
    for (int i = 0; i < count; i++) simkfd_unmap(SIMKFD_NOW, PAGE(i), 4096, GPU, SIMKFD_MMU_NOTIFY);
}

static void overflow(void) {
    simkfd_hold_reads();
    unmaps(300);
    simkfd_release_reads();
    print_value("dropped", simkfd_dropped_lines());
}

/* Enough to fill several chunks, which the drain thread itself must write out. */
static void many(void) {
    for (int burst = 0; burst < 600; burst++) {
        unmaps(10);
        simkfd_wait_drained();
    }
}

static void restart(void) {
    unmaps(1);
    CHECK(hsa_shut_down());
    print_value("listeners", simkfd_listeners());
    CHECK(hsa_init());
    CHECK(hsa_init());
    print_value("listeners", simkfd_listeners());
    unmaps(2);
}

/* With a limit of one descriptor, poll refuses two. Number 0 is left for the simulator's use. */
static void no_descriptors(void) {
    struct rlimit usual, one;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    one = (struct rlimit){1, usual.rlim_max};
    close(0);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &one) == 0);
    for (int i = 0; i < 3; i++) {
        unmaps(1);
        simkfd_wait_drained();
    }
    REQUIRE(setrlimit(RLIMIT_NOFILE, &usual) == 0);
}

/* The second wait shows that the thread has gone round, and so has stored the first read. */
static void killed(void) {
    unmaps(5);
    simkfd_wait_drained();
    simkfd_post_reset(GPU, 1);
    simkfd_wait_drained();
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    hsa_status_t status = hsa_init();
    if (status != HSA_STATUS_SUCCESS) return !!strcmp(argv[1], "none");
    print_value("base", base = now_ns());
    if (!strcmp(argv[1], "every_kind")) every_kind();
    if (!strcmp(argv[1], "odd_lines")) odd_lines();
    if (!strcmp(argv[1], "overflow")) overflow();
    if (!strcmp(argv[1], "many")) many();
    if (!strcmp(argv[1], "restart")) restart();
    if (!strcmp(argv[1], "no_descriptors")) no_descriptors();
    if (!strcmp(argv[1], "killed")) killed();
    if (!strcmp(argv[1], "replay")) simkfd_wait_drained();
    return 0;
}
