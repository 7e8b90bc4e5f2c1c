/* Closes every descriptor and gives each number to a socket of its own, then checks that nobody
 * else read, wrote or closed it. With the argument "all", no number is left free. */
#include <sys/resource.h>
#include <sys/socket.h>

#include "calls.h"
#include "simkfd.h"

enum { LIMIT = 1024, CALLS = 40000 };

int main(int argc, char **argv) {
    int taken = argc > 1 && !strcmp(argv[1], "all") ? LIMIT : LIMIT - 16;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    CHECK(hsa_init());
    numbered_calls(0, CALLS / 2);

    int pair[2];
    closefrom(3);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    int peer = pair[0], socket = pair[1];
    for (int fd = socket + 1; fd < taken; fd++) REQUIRE(dup2(socket, fd) == fd);
    REQUIRE(write(peer, "unread", 6) == 6);

    simkfd_thermal_throttle(SIMKFD_GPU_ID(0), 1, 1);
    simkfd_wait_drained();
    numbered_calls(CALLS / 2, CALLS);

    char bytes[16];
    REQUIRE(read(peer, bytes, sizeof bytes) < 0 && errno == EAGAIN);
    REQUIRE(read(socket, bytes, sizeof bytes) == 6);
    for (int fd = 3; fd < taken; fd++) REQUIRE(fcntl(fd, F_GETFD) == 0);
    _exit(0);
}
