/* A linked library: its constructor runs before the tracer's, and its destructor after. */
#include "common.h"

static int armed;

void mark_at_unload(void) { armed = 1; }

__attribute__((constructor)) static void first(void) {
    CHECK(hsa_init());
    CHECK(hsa_signal_destroy(create_signal(0)));
    CHECK(hsa_shut_down());
}

__attribute__((destructor)) static void last(void) {
    if (armed) CHECK(hsa_signal_destroy(create_signal(5)));
}
