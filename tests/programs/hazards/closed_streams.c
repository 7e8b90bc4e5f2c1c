/* Starts HSA with standard error closed or broken, then checks that the tracer neither took its
 * number nor died of SIGPIPE for writing a warning there. */
#include "calls.h"

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    int ends[2];
    if (!strcmp(argv[1], "broken")) {
        REQUIRE(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    }
    CHECK(hsa_init());
    if (strcmp(argv[1], "closed")) return 0;

    pid_t child = fork();
    if (child == 0) {
        closefrom(0);
        numbered_calls(0, 20000);
        for (int fd = 0; fd <= STDERR_FILENO; fd++) REQUIRE(open("/dev/null", O_RDWR) == fd);
        _exit(0);
    }
    print_value("child", child);
    return wait_status(child) != 0;
}
