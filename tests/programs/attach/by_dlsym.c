/* Loads the runtime named by the first argument privately, and reaches it only through dlsym. */
#include <dlfcn.h>

#include "common.h"

#define FROM(library, name) ((__typeof__(&name))dlsym(library, #name))

int main(int count, char **arguments) {
    REQUIRE(count == 2);
    void *runtime = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    REQUIRE(runtime);
    hsa_signal_t signal;
    CHECK(FROM(runtime, hsa_init)());
    CHECK(FROM(runtime, hsa_init)());
    CHECK(FROM(runtime, hsa_signal_create)(42, 0, NULL, &signal));
    CHECK(FROM(runtime, hsa_shut_down)());
    CHECK(FROM(runtime, hsa_shut_down)());
}
