/* Preloaded, this traces the benchmark's call with LTTng-UST: its argument on entry and its result on exit. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include <dlfcn.h>

#include "lttng_probes.h"

static int64_t (*real_load)(uint64_t);

__attribute__((constructor)) static void find_real(void) { real_load = dlsym(RTLD_NEXT, "hsa_signal_load_relaxed"); }

int64_t hsa_signal_load_relaxed(uint64_t signal) {
    lttng_ust_tracepoint(hsa, load_entry, signal);
    int64_t result = real_load(signal);
    lttng_ust_tracepoint(hsa, load_exit, result);
    return result;
}
