/* Starts itself by vfork, posix_spawn and fork, and at last replaces itself. Each new program
 * makes calls 0 to 9 and checks that it was handed no descriptor. */
#include <spawn.h>

#include "calls.h"

static int open_descriptors(void) {
    int count = 0;
    for (int fd = 3; fd < 1024; fd++) count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        REQUIRE(open_descriptors() == 0);
        CHECK(hsa_init());
        numbered_calls(0, 10);
        print_value(argv[1], getpid());
        return 0;
    }
    closefrom(3);
    CHECK(hsa_init());
    numbered_calls(10, 20);
    char *arguments[] = {argv[0], "child", NULL};

    pid_t child = vfork();
    if (child == 0) _exit(execv(argv[0], arguments));
    REQUIRE(wait_status(child) == 0);

    REQUIRE(posix_spawn(&child, argv[0], NULL, NULL, arguments, environ) == 0);
    REQUIRE(wait_status(child) == 0);

    if ((child = fork()) == 0) _exit(execv(argv[0], arguments));
    REQUIRE(wait_status(child) == 0);

    numbered_calls(20, 30);
    return execl(argv[0], argv[0], "replacement", NULL);
}
