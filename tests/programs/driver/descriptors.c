/* After hsa_init, puts a pipe that holds data under every number but the runtime's, and raises an
 * event. Each argument, "close_range" or "unshare", is a system call to deny, as sandboxes do. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common.h"
#include "simkfd.h"

enum { NUMBERS = 1000 };

static void deny(unsigned call) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

/* The simulator's streams are sticky pipes. */
static int visible_streams(void) {
    int found = 0;
    struct stat status;
    for (int fd = 3; fd < NUMBERS; fd++) {
        if (fstat(fd, &status) || !S_ISFIFO(status.st_mode) || !(status.st_mode & S_ISVTX)) continue;
        REQUIRE(fcntl(fd, F_GETFD) & FD_CLOEXEC);
        found++;
    }
    return found;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) deny(strcmp(argv[i], "unshare") ? SYS_close_range : SYS_unshare);
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    CHECK(hsa_init());
    print_value("visible", visible_streams());

    /* No thread of the tracer's keeps a copy of a descriptor that was open when it started. */
    close(ends[1]);
    struct pollfd hangup = {ends[0], POLLIN, 0};
    REQUIRE(poll(&hangup, 1, 0) == 1 && (hangup.revents & POLLHUP));

    simkfd_thermal_throttle(SIMKFD_GPU_ID(0), 1, 1);
    simkfd_wait_drained();

    /* The runtime needs its own descriptors, which have the lowest numbers, to shut down. */
    REQUIRE(pipe2(ends, O_NONBLOCK) == 0 && write(ends[1], "mine", 4) == 4);
    struct stat status;
    for (int fd = 3; fd < NUMBERS; fd++) {
        int is_the_runtimes = fd < 100 && fstat(fd, &status) == 0;
        if (!is_the_runtimes) REQUIRE(dup2(ends[0], fd) == fd || errno == EBUSY);
    }
    simkfd_thermal_throttle(SIMKFD_GPU_ID(0), 1, 2);
    CHECK(hsa_shut_down());
    char data[16];
    REQUIRE(read(ends[0], data, sizeof data) == 4);
    for (int fd = 100; fd < NUMBERS; fd++) REQUIRE(fcntl(fd, F_GETFD) == 0);
    return 0;
}
