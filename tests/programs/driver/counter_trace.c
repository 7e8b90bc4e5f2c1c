/* Takes a counter trace through its life cycle: over the driver's counters or, given the names of
 * two hardware counters, over those. A third argument is a libhsakmt to load. */
#include "common.h"
#include "hsatrace_counters.h"
#include "simkfd.h"

#define GPU SIMKFD_GPU_ID(0)
#define CALL(step, ...) SIMKFD_FIND(hsatrace_counters_##step)(__VA_ARGS__)
#define EXPECT(status, ...) REQUIRE(CALL(__VA_ARGS__) == HSATRACE_COUNTERS_##status)

static void page_in(size_t pages) {
    const void *address = (const void *)0x7f0000000000;
    simkfd_page_fault(SIMKFD_NOW, SIMKFD_NOW, address, GPU, 0, 1);
    simkfd_migration(SIMKFD_NOW, SIMKFD_NOW, address, pages * 4096, SIMKFD_HOST, GPU, SIMKFD_PAGEFAULT_GPU);
}

static void misuse(void) {
    const char *names[] = {"faults", "no_such_counter", NULL};
    hsatrace_counters_t trace;
    uint64_t value;
    EXPECT(INVALID_PARAMETER, register, GPU, names, 0, &trace);
    EXPECT(INVALID_PARAMETER, register, GPU, names, 2, &trace);
    EXPECT(INVALID_PARAMETER, register, GPU, names, 3, &trace);
    EXPECT(INVALID_PARAMETER, register, GPU, names, 1, NULL);
    EXPECT(INVALID_GPU, register, 7, names, 1, &trace);
    EXPECT(INVALID_HANDLE, start, 0);
    EXPECT(SUCCESS, register, GPU, names, 1, &trace);
    EXPECT(OUT_OF_ORDER, start, trace);
    EXPECT(SUCCESS, acquire, trace);
    EXPECT(OUT_OF_ORDER, query, trace, &value, 1);
    EXPECT(SUCCESS, start, trace);
    EXPECT(BUFFER_TOO_SMALL, query, trace, &value, 0);
    EXPECT(OUT_OF_ORDER, release, trace);
    EXPECT(SUCCESS, unregister, trace);
    EXPECT(INVALID_HANDLE, unregister, trace);
}

int main(int argc, char **argv) {
    const char *own[] = {"page_in", "faults"};
    const char *const *names = argc >= 3 ? (const char *const *)argv + 1 : own;
    hsatrace_counters_t trace;
    uint64_t values[2];
    CHECK(hsa_init());
    if (argc == 4) REQUIRE(dlopen(argv[3], RTLD_NOW | RTLD_LOCAL));
    misuse();

    page_in(100);
    hsatrace_counters_status_t status = CALL(register, GPU, names, 2, &trace);
    print_value("status", status);
    if (status != HSATRACE_COUNTERS_SUCCESS) {
        char why[256];
        REQUIRE(CALL(last_error, why, sizeof why) == CALL(last_error, NULL, 0));
        puts(why);
        return 0;
    }
    EXPECT(SUCCESS, acquire, trace);
    EXPECT(SUCCESS, start, trace);
    page_in(3);
    page_in(4);
    EXPECT(SUCCESS, stop, trace);
    page_in(100);
    EXPECT(SUCCESS, query, trace, values, 2);
    EXPECT(SUCCESS, release, trace);
    EXPECT(SUCCESS, unregister, trace);
    print_value("value", values[0]);
    print_value("value", values[1]);
    return 0;
}
