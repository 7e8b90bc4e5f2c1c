/* A library whose constructor waits for each of the tracer's threads, while `dlopen` holds the loader's lock. */
#include "simkfd.h"
#include "tools/tool.h"

static size_t delivered;

DELIVERY(count_records) {
    volatile char frame[1 << 20];
    for (size_t i = sizeof frame; i > 0; i -= 4096) frame[i - 1] = 1;
    delivered += count;
}

static void with_buffer(void) {
    create_buffer(1 << 16, 1 << 16, LOSSLESS, count_records);
    record_kind(HSATRACE_BUFFER_TRACING_KERNEL_DISPATCH);
}

__attribute__((constructor)) static void construct(void) {
    start_with_runtime(with_buffer);
    simkfd_page_fault(100, 200, (void *)0x7000000, SIMKFD_GPU_ID(0), 1, 1);
    simkfd_wait_drained();

    hsa_queue_t *queue = create_queue(find_gpu(0), 64);
    dispatch_and_wait(queue, load_kernel(find_gpu(0), "scale"));
    flush();
    print_value("delivered", delivered);
    CHECK(hsa_queue_destroy(queue));
    CHECK(hsa_shut_down());
}
