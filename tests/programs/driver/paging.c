/* Pages memory in and out, and holds some of the GPU's, until the test lets it end. */
#include "common.h"
#include "simkfd.h"

int main(void) {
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
