/* Copies through the GPU and back, then runs kernels: plain, with scripted times, and held. */
#include "common.h"
#include "simkfd.h"

enum { BYTES = 1 << 20, HELD = 5000 };

static void copy(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent) {
    hsa_signal_t done = create_signal(1);
    CHECK(hsa_amd_memory_async_copy(to, to_agent, from, from_agent, BYTES, 0, NULL, done));
    wait_for_zero(done);
}

static hsa_amd_profiling_dispatch_time_t timed(hsa_agent_t gpu, hsa_queue_t *queue,
                                               uint64_t kernel) {
    hsa_amd_profiling_dispatch_time_t time;
    hsa_signal_t done = create_signal(1);
    dispatch(queue, kernel, done);
    wait_for_zero(done);
    CHECK(hsa_amd_profiling_get_dispatch_time(gpu, done, &time));
    return time;
}

int main(void) {
    CHECK(hsa_init());
    hsa_agent_t cpu = find_cpu(), gpu = find_gpu(0);

    char *sent = allocate(cpu, BYTES), *returned = allocate(cpu, BYTES);
    char *device = allocate(gpu, BYTES);
    CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, sent));
    CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, returned));
    memset(sent, 7, BYTES);
    copy(device, gpu, sent, cpu);
    copy(returned, cpu, device, gpu);
    REQUIRE(memcmp(sent, returned, BYTES) == 0 && simkfd_copied_bytes() == 2 * BYTES);
    CHECK(hsa_amd_memory_pool_free(device));

    hsa_queue_t *queue = create_queue(gpu, 64);
    CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    uint64_t kernel = load_kernel(gpu, "add_one"), slow = load_kernel(gpu, "scale");
    simkfd_set_kernel_ns(slow, 3000000);
    hsa_amd_profiling_dispatch_time_t time = timed(gpu, queue, slow);
    print_value("slow_ns", time.end - time.start);

    uint64_t now = now_ns();
    simkfd_script_kernel_times(now, now - 4000);
    time = timed(gpu, queue, kernel);
    print_value("backwards_ns", time.start - time.end);

    simkfd_set_kernel_ns(0, 0);
    uint64_t received = simkfd_kernels_received();
    hsa_signal_t all_done = create_signal(HELD);
    simkfd_hold_kernels();
    for (int i = 0; i < HELD; i++) dispatch(queue, kernel, all_done);
    while (simkfd_kernels_received() < received + HELD) sched_yield();
    print_value("in_flight", hsa_signal_load_scacquire(all_done));
    simkfd_release_kernels();
    wait_for_zero(all_done);
    CHECK(hsa_queue_destroy(queue));

    CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_COOPERATIVE, NULL, NULL, 0, 0, &queue));
    dispatch_and_wait(queue, kernel);
    CHECK(hsa_queue_destroy(queue));
    CHECK(hsa_shut_down());
}
