/* Someone else's library: it says when it is loaded, and when the runtime takes it as a tool. */
#include "common.h"

__attribute__((constructor)) static void loaded(void) { print_value("guest_loaded", (uint64_t)getpid()); }

int OnLoad(void) {
    print_value("guest_attached", (uint64_t)getpid());
    return 1;
}
