/* Raises many FIFOs' worth of faults, at consecutive pages. Link with -rdynamic.
 *
 *     storm held              holds the drain thread and one lookout meanwhile, which needs two cores
 *     storm held-from-start   holds the drain thread from its first `poll`, before any storm
 *     storm calm              prints the lookouts' cores, and whether they rest after the storm
 *     storm calm-on-one-core  the same, in a process bound to one core
 *     storm slow-looks        makes the lookouts' reads slow, and prints whether one then sleeps for as long */
#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "common.h"
#include "readers.h"
#include "simkfd.h"

enum { FAULTS_AT_ONCE = 8, ROUNDS = 50, LOOKOUTS = 2, SLOW_READ_NS = 150000 };

static atomic_int holds_any_poll, holds_storm, is_drain_held, is_drain_calm, is_lookout_held, lookouts_seen, looks;
static atomic_int slows_reads, has_slept_long, timed_waits, lookouts[LOOKOUTS];

/* In a storm, the drain thread watches only its alarm. */
int poll(struct pollfd *watches, nfds_t count, int timeout_ms) {
    if (is_thread("hsatrace-drain")) {
        is_drain_calm = count > 1;
        timed_waits += timeout_ms >= 0;
        while (holds_any_poll || (holds_storm && !is_drain_calm)) {
            is_drain_held = 1;
            nap(100000);
        }
    }
    return real_poll(watches, count, timeout_ms);
}

ssize_t read(int descriptor, void *buffer, size_t size) {
    if (slows_reads && is_thread("hsatrace-storm")) {
        for (const uint64_t end = now_ns() + SLOW_READ_NS; now_ns() < end;) {
        }
    }
    return syscall(SYS_read, descriptor, buffer, size);
}

/* A lookout sleeps after each look. */
int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
    static __thread int tid;
    if (is_thread("hsatrace-storm")) {
        if (!tid) lookouts[lookouts_seen++] = tid = gettid();
        looks++;
        has_slept_long |= slows_reads && time->tv_nsec >= SLOW_READ_NS;
        while (holds_storm && tid == lookouts[0]) {
            is_lookout_held = 1;
            nap(100000);
        }
    }
    return syscall(SYS_clock_nanosleep, clock, flags, time, left) ? errno : 0;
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

static void print_cores(void) {
    cpu_set_t any = {0}, own;
    int sum = 0;
    for (int i = 0; i < lookouts_seen; i++) {
        REQUIRE(!sched_getaffinity(lookouts[i], sizeof own, &own));
        CPU_OR(&any, &any, &own);
        sum += CPU_COUNT(&own);
    }
    print_value("lookouts", lookouts_seen);
    print_value("unused_cores", allowed_cores() - CPU_COUNT(&any));
    print_value("shared_cores", sum - CPU_COUNT(&any));
}

static int have_come_to_rest(void) {
    for (int tries = 0; tries < 400; tries++) {
        int looks_before = looks;
        nap(50000000);
        if (is_drain_calm && looks == looks_before) return 1;
    }
    return 0;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    const int is_held = !strcmp(argv[1], "held"), is_calm = !strncmp(argv[1], "calm", 4);
    if (!strcmp(argv[1], "calm-on-one-core")) keep_to_this_core();
    const int expected_lookouts = allowed_cores() > 1 ? LOOKOUTS : 1;
    REQUIRE(!is_held || expected_lookouts == LOOKOUTS);
    holds_any_poll = !strcmp(argv[1], "held-from-start");
    slows_reads = !strcmp(argv[1], "slow-looks");
    CHECK(hsa_init());
    if (!holds_any_poll) {
        while (!is_drain_calm) nap(100000);
    }
    holds_storm = is_held;
    while (is_held && !(is_drain_held && is_lookout_held)) raise_faults();
    while (is_calm && (is_drain_calm || !lookouts[expected_lookouts - 1])) raise_faults();
    for (int round = 0; round < ROUNDS; round++) raise_faults();
    for (int round = 0; slows_reads && !has_slept_long && round < 100 * ROUNDS; round++) raise_faults();
    holds_any_poll = holds_storm = 0;
    if (is_calm) {
        print_value("at_rest", have_come_to_rest());
        print_cores();
    }
    raise_faults();
    print_value("slept_long", has_slept_long);
    print_value("timed_waits", timed_waits);
    print_value("faults", faults);
    print_value("dropped", simkfd_dropped_lines());
}
