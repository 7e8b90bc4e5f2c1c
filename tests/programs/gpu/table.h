/* The intercept queue's functions, which exist only in the table that the runtime shows to tools. */
#ifndef GPU_TABLE_H
#define GPU_TABLE_H

#include <hsa/hsa.h>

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

static inline void find_intercept_functions(const api_table_t *table, intercept_create_t **create,
                                            intercept_register_t **add_handler) {
    /* Two slots were inserted before these in ROCr 5.6, whose table has 55. */
    int slot = table->amd->bytes < 16 + 55 * 8 ? 35 : 37;
    *create = (intercept_create_t *)table->amd->slots[slot];
    *add_handler = (intercept_register_t *)table->amd->slots[slot + 1];
}

#endif
