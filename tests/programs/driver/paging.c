/* Pages memory in and out, and holds some of the GPU's, until the test lets it end.
 * With an argument, it first starts another user of the driver. */
#include <sys/socket.h>

#include "common.h"
#include "simkfd.h"

static void start_neighbour(void) {
    int ends[2];
    char byte = 0;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    if (fork() == 0) {
        close(ends[0]);
        REQUIRE(open("/dev/kfd", O_RDWR) >= 0 && write(ends[1], &byte, 1) == 1);
        _exit(read(ends[1], &byte, 1));
    }
    close(ends[1]);
    REQUIRE(read(ends[0], &byte, 1) == 1);
}

int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1) start_neighbour();
    const uint32_t gpu = SIMKFD_GPU_ID(0);
    CHECK(hsa_init());
    void *memory = allocate(find_gpu(0), 4 << 20);
    uint64_t now = now_ns();
    simkfd_page_fault(now, now + 10, memory, gpu, 0, 1);
    simkfd_migration(now, now + 10, memory, 5 * 4096, SIMKFD_HOST, gpu, SIMKFD_PAGEFAULT_GPU);
    simkfd_migration(now + 20, now + 30, memory, 2 * 4096, gpu, SIMKFD_HOST, SIMKFD_PAGEFAULT_CPU);
    simkfd_wait_drained();
    simkfd_eviction(now, now + 7000000, gpu, SIMKFD_EVICT_TTM);
    simkfd_wait_drained();
    print_value("ready", 1);
    wait_for_test();
    return 0;
}
