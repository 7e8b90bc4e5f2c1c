/* Runs of identical polls, ended by a kill so that nothing can be flushed late. */
#include <signal.h>

#include "common.h"

static void poll_times(hsa_signal_t signal, int times) {
    while (times--) hsa_signal_load_relaxed(signal);
}

int main(void) {
    CHECK(hsa_init());
    hsa_signal_t first = create_signal(1), second = create_signal(1);
    volatile hsa_signal_value_t *value;
    hsa_signal_t open;
    CHECK(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &open));
    CHECK(hsa_amd_signal_value_pointer(open, &value));

    poll_times(first, 100000);
    poll_times(second, 1);
    poll_times(first, 2);
    hsa_signal_store_relaxed(first, 1);
    poll_times(first, 3);
    poll_times(open, 4);
    *value = 2;
    poll_times(open, 5);
    raise(SIGKILL);
}
