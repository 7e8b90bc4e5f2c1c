/* A program that knows nothing of tools. With an argument it also runs kernels and migrates pages. */
#include "common.h"
#include "simkfd.h"

int main(int count, char **arguments) {
    (void)arguments;
    const char *text;
    CHECK(hsa_init());
    CHECK(hsa_status_string(HSA_STATUS_SUCCESS, &text));
    if (count == 1) return 0;

    hsa_agent_t gpu = find_gpu(0);
    hsa_queue_t *queue = create_queue(gpu, 64);
    uint64_t kernel = load_kernel(gpu, "scale");
    for (int i = 0; i < 3; i++) dispatch_and_wait(queue, kernel);
    simkfd_migration(100, 350, (void *)0x7000000, 8192, SIMKFD_HOST, SIMKFD_GPU_ID(0), SIMKFD_PREFETCH);
    simkfd_migration(400, 500, (void *)0x7000000, 4096, SIMKFD_GPU_ID(0), SIMKFD_HOST, SIMKFD_PAGEFAULT_CPU);
}
