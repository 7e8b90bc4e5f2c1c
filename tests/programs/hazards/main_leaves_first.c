/* The main thread ends by pthread_exit, so the process lasts until its last thread does. */
#include "calls.h"

static void *outlive(void *main_thread) {
    pthread_join((pthread_t)main_thread, NULL);
    numbered_call(0);
    CHECK(hsa_shut_down());
    printf("flushed 1\n");
    return NULL;
}

int main(void) {
    CHECK(hsa_init());
    start_thread(outlive, pthread_self());
    pthread_exit(NULL);
}
