/* Ping-pong on memory from hipMallocManaged, whose stack is mostly the runtimes'. */
#include "common.h"
#include "simkfd.h"

int hipMallocManaged(void **memory, size_t bytes, unsigned flags);

int main(void) {
    enum { BYTES = 4 << 20, ATTACH_GLOBAL = 1 };
    void *buffer;
    REQUIRE(hipMallocManaged(&buffer, BYTES, ATTACH_GLOBAL) == 0);
    print_value("line", __LINE__ - 1);
    print_value("buffer", (uintptr_t)buffer);
    for (int trip = 0; trip < 3; trip++) {
        simkfd_migration(SIMKFD_NOW, SIMKFD_NOW, buffer, 4096, SIMKFD_HOST, SIMKFD_GPU_ID(0), SIMKFD_PAGEFAULT_GPU);
        simkfd_migration(SIMKFD_NOW, SIMKFD_NOW, buffer, 4096, SIMKFD_GPU_ID(0), SIMKFD_HOST, SIMKFD_PAGEFAULT_CPU);
        simkfd_wait_drained();
    }
    return 0;
}
