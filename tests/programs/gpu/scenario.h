/* Runs the one of a program's scenarios that its first argument names. */
#ifndef GPU_SCENARIO_H
#define GPU_SCENARIO_H

#include <pthread.h>
#include <signal.h>

#include "common.h"
#include "simkfd.h"
#define HSATRACE_ROCTX_WEAK
#include "hsatrace_roctx.h"

typedef struct {
    const char *name;
    void (*run)(void);
} scenario_t;

#define SCENARIO(name) {#name, name}

#define RUN_SCENARIOS(...)                                                        \
    int main(int argc, char **argv) {                                             \
        static const scenario_t scenarios[] = {__VA_ARGS__};                      \
        for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) \
            if (strcmp(argv[1], scenarios[i].name) == 0) {                        \
                set_up();                                                         \
                scenarios[i].run();                                               \
                return 0;                                                         \
            }                                                                     \
        return 98;                                                                \
    }

__attribute__((weak)) void hsatrace_push_id(uint64_t id);
__attribute__((weak)) uint64_t hsatrace_pop_id(void);

#define PACKET_BARRIER_BIT (1 << HSA_PACKET_HEADER_BARRIER)

/* Either signal may have the handle 0. */
static inline void barrier(hsa_queue_t *queue, hsa_signal_t awaited, hsa_signal_t done) {
    hsa_barrier_and_packet_t packet = {
        .header = HSA_PACKET_TYPE_BARRIER_AND << HSA_PACKET_HEADER_TYPE | PACKET_BARRIER_BIT,
        .dep_signal = {awaited},
        .completion_signal = done,
    };
    submit(queue, &packet);
}

static const hsa_signal_t NO_SIGNAL = {0};

static inline void finish(hsa_queue_t *queue) {
    hsa_signal_t done = create_signal(1);
    barrier(queue, NO_SIGNAL, done);
    wait_for_zero(done);
    CHECK(hsa_signal_destroy(done));
}

/* The grid tells kernels apart in the trace. */
static inline void dispatch_numbered(hsa_queue_t *queue, uint64_t kernel, uint32_t number,
                                     hsa_signal_t done) {
    hsa_kernel_dispatch_packet_t packet = kernel_packet(kernel, done);
    packet.grid_size_y = number;
    submit(queue, &packet);
}

#endif
