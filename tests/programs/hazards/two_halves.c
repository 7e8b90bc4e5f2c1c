/* two_halves CALLS: makes half the calls, waits for the test to do its worst, then makes the
 * rest from four new threads at once. */
#include "calls.h"

enum { THREADS = 4 };

static uint32_t half;
static pthread_barrier_t together;

static void *make_share(void *index) {
    uint32_t share = half / THREADS, first = half + (uintptr_t)index * share;
    numbered_call(first);
    pthread_barrier_wait(&together);
    numbered_calls(first + 1, first + share);
    return NULL;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    half = atoi(argv[1]) / 2;
    CHECK(hsa_init());
    numbered_calls(0, half);
    print_value("halfway", getpid());
    wait_for_test();

    pthread_t threads[THREADS];
    pthread_barrier_init(&together, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(make_share, i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    sigset_t pending;
    REQUIRE(sigpending(&pending) == 0 && sigisemptyset(&pending));
    print_value("done", 1);
}
