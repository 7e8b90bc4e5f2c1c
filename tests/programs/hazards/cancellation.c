/* Cancels one thread inside a callback, and another that reaches no cancellation point until it
 * has made all its calls: the tracer's own writes must not be one. */
#include <semaphore.h>

#include "calls.h"

enum { CALLS = 40000 };

static sem_t parked;
static int cleaned_up;

static void clean_up(void *unused) {
    (void)unused;
    numbered_call(CALLS);
    cleaned_up = 1;
}

static hsa_status_t park(hsa_agent_t agent, void *unused) {
    (void)agent, (void)unused;
    sem_post(&parked);
    for (;;) pause();
    return 0;
}

static void *park_in_a_call(void *unused) {
    pthread_cleanup_push(clean_up, NULL);
    hsa_iterate_agents(park, NULL);
    pthread_cleanup_pop(0);
    return unused;
}

static void *call_while_cancelled(void *unused) {
    pthread_cancel(pthread_self());
    numbered_calls(0, CALLS);
    pthread_testcancel();
    return unused;
}

static void join_cancelled(pthread_t thread) {
    void *result;
    REQUIRE(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

int main(int argc, char **argv) {
    (void)argv;
    CHECK(hsa_init());
    join_cancelled(start_thread(call_while_cancelled, 0));
    if (argc == 1) return 0;
    sem_init(&parked, 0, 0);
    pthread_t thread = start_thread(park_in_a_call, 0);
    sem_wait(&parked);
    pthread_cancel(thread);
    join_cancelled(thread);
    REQUIRE(cleaned_up);
}
