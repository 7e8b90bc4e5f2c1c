/* Becomes a daemon after using HSA. The first process waits on a pipe for the daemon's end, which
 * it sees only if no hidden copy of the pipe stays open. */
#include <sys/stat.h>

#include "calls.h"

int main(void) {
    int alive[2];
    REQUIRE(pipe(alive) == 0);
    CHECK(hsa_init());
    numbered_calls(0, 10);
    if (fork()) {
        char byte;
        close(alive[1]);
        return read(alive[0], &byte, 1);
    }
    REQUIRE(daemon(0, 1) == 0);
    print_value("daemon", getpid());
    umask(0);
    clearenv();
    REQUIRE(dup2(alive[1], 3) == 3);
    closefrom(4);
    numbered_calls(0, 20000);
}
