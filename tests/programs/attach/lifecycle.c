/* Nested and repeated initialisation, and calls from a constructor, an exit handler and a library's destructor. */
#include "common.h"

void mark_at_unload(void);

static void mark(int value) { CHECK(hsa_signal_destroy(create_signal(value))); }
static void mark_at_exit(void) { mark(4); }

__attribute__((constructor)) static void start_early(void) {
    CHECK(hsa_init());
    mark(1);
}

int main(void) {
    CHECK(hsa_init());
    CHECK(hsa_shut_down());
    mark(2);
    CHECK(hsa_shut_down());
    CHECK(hsa_init());
    mark(3);
    atexit(mark_at_exit);
    mark_at_unload();
}
