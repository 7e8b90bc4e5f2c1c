/* The little of HSA and ROCTx that the solver needs: one GPU, one queue and one kernel. */
#ifndef DEMO_GPU_H
#define DEMO_GPU_H

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition, message)                                 \
    do {                                                            \
        if (!(condition)) {                                         \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, message); \
            exit(1);                                                \
        }                                                           \
    } while (0)

#define CHECK(call) REQUIRE((call) <= HSA_STATUS_INFO_BREAK, #call " failed")

typedef struct {
    hsa_agent_t agent;
    hsa_queue_t *queue;
    hsa_signal_t done;
    hsa_code_object_reader_t reader;
    hsa_executable_t executable;
    hsa_kernel_dispatch_packet_t packet;
} gpu_t;

gpu_t gpu_open(const char *code_object, const char *kernel);
/* `items` is a multiple of 256. Wait before the next launch. */
void gpu_launch(gpu_t *gpu, uint32_t items, const void *arguments, size_t bytes);
void gpu_wait(gpu_t *gpu);
void gpu_prefetch(gpu_t *gpu, void *memory, size_t bytes);
void gpu_close(gpu_t *gpu);

/* ROCTx ranges, if a library in the process offers them, as libtrace.so does. */
void range_push(const char *name);
void range_pop(void);

#endif
