/* Has half a FIFO of faults, at consecutive pages, ready whenever a reader looks. Link with -rdynamic.
 *
 *     flood ordinary     until the drain thread has read some of them without sleeping
 *     flood real-time    for a while, with readers that are told that they have that priority
 *     flood on-one-core  for a while, in a process bound to one core */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "common.h"
#include "readers.h"
#include "simkfd.h"

enum { FAULTS_AT_ONCE = 40, LINE_BYTES = 96, FEWEST_WAVES = 200, MOST_WAVES = 5000, SPUN_WAVES = 20 };

static atomic_int is_real_time, is_flooding, is_drain_asleep, waves, spins, spun_waves;
static pthread_mutex_t fifo = PTHREAD_MUTEX_INITIALIZER;
static int is_wave_unread;

int sched_setscheduler(pid_t thread, int policy, const struct sched_param *priority) {
    (void)thread, (void)policy, (void)priority;
    errno = EPERM;
    return -1;
}

int sched_getscheduler(pid_t thread) {
    (void)thread;
    return is_real_time ? SCHED_FIFO : SCHED_OTHER;
}

/* The caller holds the lock. */
static void raise_wave(void) {
    if (!is_flooding || is_wave_unread) return;
    char lines[2 * FAULTS_AT_ONCE * LINE_BYTES], *end = lines;
    const int pid = getpid();
    for (int i = 0; i < FAULTS_AT_ONCE; i++) {
        const uint64_t ns = now_ns(), page = 0x7f0000000 + (uint64_t)waves * FAULTS_AT_ONCE + i;
        end += sprintf(end, "7 %" PRIu64 " -%d @%" PRIx64 "(%x) W\n", ns, pid, page, SIMKFD_GPU_ID(0));
        end += sprintf(end, "8 %" PRIu64 " -%d @%" PRIx64 "(%x) M\n", ns + 1, pid, page, SIMKFD_GPU_ID(0));
    }
    simkfd_raw(SIMKFD_GPU_ID(0), lines, end - lines);
    waves++;
    is_wave_unread = 1;
}

int poll(struct pollfd *watches, nfds_t count, int timeout_ms) {
    if (!is_thread("hsatrace-drain")) return real_poll(watches, count, timeout_ms);
    if (timeout_ms == 0) {
        spins++;
        pthread_mutex_lock(&fifo);
        raise_wave();
        pthread_mutex_unlock(&fifo);
    }
    is_drain_asleep = timeout_ms != 0 && count > 1;
    return real_poll(watches, count, timeout_ms);
}

ssize_t read(int descriptor, void *buffer, size_t size) {
    const int is_lookout = is_thread("hsatrace-storm");
    if (!is_lookout && !is_thread("hsatrace-drain")) return syscall(SYS_read, descriptor, buffer, size);
    pthread_mutex_lock(&fifo);
    if (is_lookout) raise_wave();
    const ssize_t bytes = syscall(SYS_read, descriptor, buffer, size);
    if (bytes > LINE_BYTES) {
        is_wave_unread = 0;
        spun_waves += !is_lookout && spins;
    }
    pthread_mutex_unlock(&fifo);
    return bytes;
}

static int has_come_to_rest(void) {
    for (int tries = 0; tries < 400; tries++) {
        const int spins_before = spins;
        nap(50000000);
        if (is_drain_asleep && spins == spins_before) return 1;
    }
    return 0;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    const int waits_for_spin = !strcmp(argv[1], "ordinary");
    REQUIRE(!waits_for_spin || allowed_cores() > 1);
    if (!strcmp(argv[1], "on-one-core")) keep_to_this_core();
    is_real_time = !strcmp(argv[1], "real-time");
    CHECK(hsa_init());

    is_flooding = 1;
    while (waves < FEWEST_WAVES || (waits_for_spin && spun_waves < SPUN_WAVES && waves < MOST_WAVES)) {
        pthread_mutex_lock(&fifo);
        raise_wave();
        pthread_mutex_unlock(&fifo);
        nap(1000000);
    }
    is_flooding = 0;
    print_value("at_rest", has_come_to_rest());
    print_value("has_spun", spins > 0);
    print_value("has_read_spinning", spun_waves >= SPUN_WAVES);
    print_value("faults", waves * FAULTS_AT_ONCE);
    print_value("dropped", simkfd_dropped_lines());
}
