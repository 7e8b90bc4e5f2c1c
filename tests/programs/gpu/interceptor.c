/* Another tool. It makes its own intercept queues without calling on, as AMD's SDK does, and counts
 * the kernels that it sees. With PASS_ON set it only watches hsa_queue_create. */
#include "common.h"

typedef struct {
    uint32_t major, bytes, step, reserved;
    void *slots[];
} function_table_t;

typedef struct {
    uint32_t version[4];
    function_table_t *core, *amd;
} api_table_t;

typedef void packet_writer_t(const void *packets, uint64_t length);
typedef void packet_handler_t(const void *packets, uint64_t length, uint64_t index, void *data,
                              packet_writer_t *write);
typedef __typeof__(hsa_queue_create) intercept_create_t;
typedef hsa_status_t intercept_register_t(hsa_queue_t *queue, packet_handler_t *handler, void *data);

enum { QUEUE_CREATE_SLOT = 7 };

static __typeof__(&hsa_queue_create) next_create;
static intercept_create_t *intercept_create;
static intercept_register_t *intercept_register;
static uint64_t kernels;

static void count(const void *packets, uint64_t length, uint64_t index, void *data, packet_writer_t *write) {
    (void)index, (void)data;
    for (uint64_t i = 0; i < length; i++)
        kernels += ((const uint8_t *)packets)[i * 64] == HSA_PACKET_TYPE_KERNEL_DISPATCH;
    write(packets, length);
}

static hsa_status_t create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                           void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
                           uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
    if (getenv("PASS_ON")) return next_create(agent, size, type, on_error, data, scratch, lds, queue);
    CHECK(intercept_create(agent, size, type, on_error, data, scratch, lds, queue));
    return intercept_register(*queue, count, NULL);
}

bool OnLoad(api_table_t *table) {
    /* Two slots were inserted before these in ROCr 5.6, whose table has 55. */
    int slot = table->amd->bytes < 16 + 55 * 8 ? 35 : 37;
    intercept_create = table->amd->slots[slot];
    intercept_register = table->amd->slots[slot + 1];
    next_create = table->core->slots[QUEUE_CREATE_SLOT];
    table->core->slots[QUEUE_CREATE_SLOT] = create;
    return true;
}

__attribute__((destructor)) static void report(void) { print_value("seen_by_tool", kernels); }
