/* Loads the mock runtime privately, as Python would, and calls all of it. */
#include <dlfcn.h>

#include "common.h"

int main(int count, char **arguments) {
    REQUIRE(count == 2);
    void *runtime = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    REQUIRE(runtime);
    CHECK(((hsa_status_t(*)(void))dlsym(RTLD_DEFAULT, "hsa_init"))());
    ((void (*)(void))dlsym(runtime, "mock_call_every_slot"))();
}
