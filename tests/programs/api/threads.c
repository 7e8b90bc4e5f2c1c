/* Threads that each store a counting value, directly and from a callback that outlasts several chunks. */
#include <pthread.h>

#include "common.h"

extern void hsatrace_push_id(uint64_t) __attribute__((weak));
extern uint64_t hsatrace_pop_id(void) __attribute__((weak));

enum { THREADS = 3, STORES = 25000 };

static void store_all(hsa_signal_t signal, int first) {
    for (int value = first; value < first + STORES; value++) hsa_signal_store_relaxed(signal, value);
}

static hsa_status_t store_inside(hsa_agent_t agent, void *signal) {
    (void)agent;
    store_all(*(hsa_signal_t *)signal, STORES);
    return HSA_STATUS_INFO_BREAK;
}

static void *work(void *number) {
    hsa_signal_t signal = create_signal(0);
    hsatrace_push_id((uintptr_t)number);
    store_all(signal, 0);
    hsatrace_push_id(UINT64_MAX);
    CHECK(hsa_iterate_agents(store_inside, &signal));
    REQUIRE(hsatrace_pop_id() == UINT64_MAX);
    store_all(signal, 2 * STORES);
    REQUIRE(hsatrace_pop_id() == (uintptr_t)number);
    REQUIRE(hsatrace_pop_id() == 0);
    CHECK(hsa_signal_destroy(signal));
    return NULL;
}

int main(void) {
    hsatrace_push_id(500);
    CHECK(hsa_init());
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) REQUIRE(!pthread_create(&threads[i], NULL, work, (void *)(i + 1)));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    print_value("stores", STORES);
}
