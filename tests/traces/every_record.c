/* Makes one of each kind of record, for the trace that is kept of each format version.
 *
 * Run it twice into one directory, with SIMKFD_XNACK=1 and HSATRACE_FOLD_POLLS=1: with HSATRACE_RING=128K and no
 * argument, to exit; then with an argument, to be killed with work open. */
#define HSATRACE_ROCTX_WEAK
#include <hsatrace_roctx.h>
#include <signal.h>

#include "common.h"
#include "simkfd.h"

extern void hsatrace_push_id(uint64_t) __attribute__((weak));

enum { GPU_ID = 1000, BYTES = 2 << 20, STORES = 15000 };

static hsa_status_t store_many(hsa_agent_t agent, void *signal) {
    (void)agent;
    for (int value = 0; value < STORES; value++) hsa_signal_store_relaxed(*(hsa_signal_t *)signal, value);
    return HSA_STATUS_INFO_BREAK;
}

int main(int count, char **arguments) {
    (void)arguments;
    CHECK(hsa_init());
    hsa_agent_t gpu = find_gpu(0), cpu = find_cpu();
    hsa_signal_t done = create_signal(1), counter = create_signal(0);
    CHECK(hsa_iterate_agents(store_many, &counter));
    for (int poll = 0; poll < 5; poll++) hsa_signal_load_relaxed(counter);

    hsatrace_push_id(42);
    roctxRangePushA("step");
    void *device = allocate(gpu, BYTES), *host = allocate(cpu, BYTES);
    CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, host));
    CHECK(hsa_amd_memory_async_copy(device, gpu, host, cpu, BYTES, 0, NULL, done));
    wait_for_zero(done);
    hsa_queue_t *queue = create_queue(gpu, 64);
    uint64_t kernel = load_kernel(gpu, "scale"), start_ns = now_ns();
    dispatch_and_wait(queue, kernel);
    roctxRangePop();

    void *managed = aligned_alloc(BYTES, BYTES);
    hsa_amd_svm_attribute_pair_t access = {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle};
    CHECK(hsa_amd_svm_attributes_set(managed, BYTES, &access, 1));
    simkfd_page_fault(start_ns, start_ns + 900, managed, GPU_ID, 1, 1);
    simkfd_migration(start_ns + 100, start_ns + 800, managed, BYTES, 0, GPU_ID, 1);
    simkfd_eviction(start_ns + 1000, start_ns + 5000, GPU_ID, 1);
    simkfd_unmap(start_ns + 6000, managed, BYTES, GPU_ID, 2);
    simkfd_thermal_throttle(GPU_ID, 1, 2);
    simkfd_raw(GPU_ID, "3f from a later driver\n", 23);
    simkfd_wait_drained();
    CHECK(hsa_amd_memory_pool_free(host));
    if (count == 1) return 0;

    roctxRangePushA("never popped");
    simkfd_hold_kernels();
    dispatch(queue, kernel, done);
    alarm(1);
    wait_for_zero(counter);
}
