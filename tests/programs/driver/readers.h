/* For programs that watch or steer the threads that read driver events. */
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>

static inline int is_thread(const char *expected) {
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return !strcmp(name, expected);
}

static inline void nap(long ns) { ppoll(NULL, 0, &(struct timespec){0, ns}, NULL); }

static inline int allowed_cores(void) {
    cpu_set_t cores;
    REQUIRE(!sched_getaffinity(0, sizeof cores, &cores));
    return CPU_COUNT(&cores);
}

static inline void keep_to_this_core(void) {
    cpu_set_t cores = {0};
    CPU_SET(sched_getcpu(), &cores);
    REQUIRE(!sched_setaffinity(0, sizeof cores, &cores));
}

static inline int real_poll(struct pollfd *watches, nfds_t count, int timeout_ms) {
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    return ppoll(watches, count, timeout_ms < 0 ? NULL : &timeout, NULL);
}
