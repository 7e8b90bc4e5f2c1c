/* Leaves its first directory before using HSA, again afterwards, and starts a child from there. */
#include <sys/stat.h>

#include "calls.h"

static void descend(void) { REQUIRE(mkdir("deeper", 0700) == 0 && chdir("deeper") == 0); }

int main(int argc, char **argv) {
    descend();
    CHECK(hsa_init());
    numbered_calls(0, 10000);
    descend();
    closefrom(3);
    numbered_calls(10000, 20000);
    if (argc > 1) _exit(0);
    pid_t child = fork();
    if (child == 0) _exit(execl(argv[0], argv[0], "child", NULL));
    print_value("child", child);
    _exit(wait_status(child) != 0);
}
