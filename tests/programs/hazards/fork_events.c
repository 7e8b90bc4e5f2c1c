/* A forked child lives on, using HSA, while both it and its parent raise driver events. */
#include "calls.h"
#include "simkfd.h"

enum { EVENTS = 200 };

static void raise_events(uintptr_t page) {
    for (int i = 0; i < EVENTS; i++) {
        simkfd_unmap(SIMKFD_NOW, (void *)page, 4096, SIMKFD_GPU_ID(0), SIMKFD_MMU_NOTIFY);
        simkfd_wait_drained();
    }
}

int main(void) {
    int ready[2], finish[2];
    char byte = 0;
    REQUIRE(pipe(ready) == 0 && pipe(finish) == 0);
    CHECK(hsa_init());
    pid_t child = fork();
    if (child == 0) {
        CHECK(hsa_init());
        REQUIRE(write(ready[1], &byte, 1) == 1);
        raise_events(0x2000);
        REQUIRE(read(finish[0], &byte, 1) == 1);
        exit(0);
    }
    REQUIRE(read(ready[0], &byte, 1) == 1);
    raise_events(0x1000);
    REQUIRE(write(finish[1], &byte, 1) == 1);
    REQUIRE(wait_status(child) == 0);
    print_value("child", child);
}
