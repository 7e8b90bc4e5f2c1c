/* A library that links the runtime, as a Python extension does. */
#include "common.h"

void use_hsa(void) {
    CHECK(hsa_init());
    CHECK(hsa_init());
    create_signal(42);
    CHECK(hsa_shut_down());
    CHECK(hsa_shut_down());
}
