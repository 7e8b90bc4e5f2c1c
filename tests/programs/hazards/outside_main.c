/* Makes calls 0 to 4 from a constructor, main, a thread-specific destructor, an exit handler and
 * a destructor. Built as a library too, whose constructor runs before the tracer's. */
#include "calls.h"

static void at_exit(void) { numbered_call(3); }

__attribute__((constructor)) static void construct(void) {
    CHECK(hsa_init());
    numbered_call(0);
    atexit(at_exit);
}

__attribute__((destructor)) static void destruct(void) { numbered_call(4); }

static void forget(void *value) { numbered_call((uintptr_t)value); }

static void *set_value(void *value) {
    pthread_key_t key;
    numbered_call(1);
    REQUIRE(pthread_key_create(&key, forget) == 0 && pthread_setspecific(key, value) == 0);
    return NULL;
}

int main(void) { pthread_join(start_thread(set_value, 2), NULL); }
