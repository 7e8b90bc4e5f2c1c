/* Does a little of everything that a trace can hold. */
#include "common.h"
#include "simkfd.h"

enum { BYTES = 1 << 20 };

int main(void) {
    int (*push)(const char *) = dlsym(RTLD_DEFAULT, "roctxRangePushA");
    int (*pop)(void) = dlsym(RTLD_DEFAULT, "roctxRangePop");
    REQUIRE(push && pop);
    CHECK(hsa_init());
    hsa_agent_t cpu = find_cpu(), gpu = find_gpu(0);
    char *host = allocate(cpu, BYTES), *device = allocate(gpu, BYTES);
    CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, host));
    hsa_queue_t *queue = create_queue(gpu, 64);
    uint64_t kernel = load_kernel(gpu, "add_one");

    push("step \"one\"");
    hsa_signal_t copied = create_signal(1);
    CHECK(hsa_amd_memory_async_copy(device, gpu, host, cpu, BYTES, 0, NULL, copied));
    wait_for_zero(copied);
    for (int i = 0; i < 3; i++) dispatch_and_wait(queue, kernel);
    pop();

    uint64_t now = now_ns();
    simkfd_page_fault(now, now + 50, device, SIMKFD_GPU_ID(0), 1, 1);
    simkfd_migration(now, now + 40, device, BYTES, SIMKFD_HOST, SIMKFD_GPU_ID(0), SIMKFD_PAGEFAULT_GPU);
    simkfd_eviction(now + 60, now + 90, SIMKFD_GPU_ID(0), SIMKFD_EVICT_TTM);
    simkfd_wait_drained();

    CHECK(hsa_amd_memory_pool_free(device));
    CHECK(hsa_queue_destroy(queue));
    CHECK(hsa_shut_down());
}
