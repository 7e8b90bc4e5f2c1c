/* short_threads STACK_KIB: starts thousands of threads, eight at a time. Each makes ten calls. */
#include "calls.h"

enum { THREADS = 4000, AT_ONCE = 8, CALLS = 10 };

static void *make_calls(void *index) {
    numbered_calls((uintptr_t)index * CALLS, ((uintptr_t)index + 1) * CALLS);
    return (void *)(uintptr_t)gettid();
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    CHECK(hsa_init());
    pthread_attr_t small;
    pthread_attr_init(&small);
    REQUIRE(pthread_attr_setstacksize(&small, atoi(argv[1]) << 10) == 0);
    for (uintptr_t first = 0; first < THREADS; first += AT_ONCE) {
        pthread_t threads[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            REQUIRE(pthread_create(&threads[i], &small, make_calls, (void *)(first + i)) == 0);
        for (int i = 0; i < AT_ONCE; i++) {
            void *tid;
            pthread_join(threads[i], &tid);
            printf("tid %" PRIuPTR "\n", (uintptr_t)tid);
        }
    }
}
