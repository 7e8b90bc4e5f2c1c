/* The host time of one dispatch.
 *
 *     dispatch plain|intercept [DISPATCHES [signal]]
 *
 * `plain` uses hsa_queue_create: run it untraced for the floor, and with libtrace.so preloaded for the
 * tracer's cost. `intercept` uses the runtime's bare intercept queue, whose handler passes packets on;
 * run it untraced. With `signal`, every packet has a completion signal. TEST_KERNELS names kernels.cl's
 * code object.
 *
 * Prints `dispatch_ns`, the launching thread's time in the submit, and `thread_cpu_ns`, which adds its
 * processor time in the waits between batches. Each is the median of the batches. The GPU is held during
 * a batch so that the simulator does not compete for the processor.
 *
 * The runtime shows its table only to tools, so link with -rdynamic: this program names itself as one. */
#include "gpu/scenario.h"
#include "gpu/table.h"

enum { BATCH = 1000 };

static intercept_create_t *intercept_create;
static intercept_register_t *intercept_register;

bool OnLoad(api_table_t *table) {
    find_intercept_functions(table, &intercept_create, &intercept_register);
    return true;
}

static void pass_on(const void *packets, uint64_t length, uint64_t index, void *data, packet_writer_t *write) {
    (void)index, (void)data;
    write(packets, length);
}

static hsa_queue_t *create_bare_intercept_queue(hsa_agent_t gpu, uint32_t packets) {
    hsa_queue_t *queue;
    REQUIRE(intercept_create);
    CHECK(intercept_create(gpu, packets, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
    CHECK(intercept_register(queue, pass_on, NULL));
    return queue;
}

static uint64_t thread_cpu_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static int ascending(const void *left, const void *right) {
    return (*(const uint64_t *)left > *(const uint64_t *)right) - (*(const uint64_t *)left < *(const uint64_t *)right);
}

static void print_median(const char *name, uint64_t *batch_ns, size_t batches) {
    qsort(batch_ns, batches, sizeof *batch_ns, ascending);
    print_value(name, batch_ns[batches / 2] / BATCH);
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1);
    bool is_bare = strcmp(argv[1], "intercept") == 0;
    size_t batches = (argc > 2 ? strtoul(argv[2], NULL, 10) : 200000) / BATCH;
    REQUIRE(batches > 0);
    /* An empty name loads the program itself. */
    if (is_bare) setenv("HSA_TOOLS_LIB", "\"\" ", 1);
    CHECK(hsa_init());
    hsa_agent_t gpu = find_gpu(0);
    hsa_queue_t *queue = (is_bare ? create_bare_intercept_queue : create_queue)(gpu, 4 * 1024);
    hsa_signal_t count = argc > 3 ? create_signal((hsa_signal_value_t)(batches * BATCH)) : NO_SIGNAL;
    hsa_kernel_dispatch_packet_t packet = kernel_packet(load_kernel(gpu, "add_one"), count);
    packet.header |= PACKET_BARRIER_BIT;
    simkfd_set_kernel_ns(0, 1);

    uint64_t *wall_ns = calloc(batches, sizeof *wall_ns), *cpu_ns = calloc(batches, sizeof *cpu_ns);
    for (size_t batch = 0; batch < batches; batch++) {
        simkfd_hold_kernels();
        uint64_t cpu_start = thread_cpu_ns(), start = now_ns();
        for (int i = 0; i < BATCH; i++) submit(queue, &packet);
        wall_ns[batch] = now_ns() - start;
        simkfd_release_kernels();
        finish(queue);
        cpu_ns[batch] = thread_cpu_ns() - cpu_start;
    }
    print_median("dispatch_ns", wall_ns, batches);
    print_median("thread_cpu_ns", cpu_ns, batches);
    return 0;
}
