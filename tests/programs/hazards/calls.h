/* Calls that carry a number, so that a test can tell exactly which ones a trace holds. */
#ifndef HAZARDS_CALLS_H
#define HAZARDS_CALLS_H

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "common.h"

/* No status has such a value. The call needs no driver, so a forked child may make it too. */
#define FIRST_NUMBER 0x1000000

static inline void numbered_call(uint32_t number) {
    const char *text;
    int errno_before = errno;
    errno = EDOM;
    hsa_status_t status = hsa_status_string((hsa_status_t)(FIRST_NUMBER + number), &text);
    REQUIRE(status == HSA_STATUS_ERROR_INVALID_ARGUMENT && errno == EDOM);
    errno = errno_before;
}

/* Makes the calls numbered `first` to `end`, exclusive. */
static inline void numbered_calls(uint32_t first, uint32_t end) {
    for (uint32_t number = first; number < end; number++) numbered_call(number);
}

static inline pthread_t start_thread(void *(*body)(void *), uintptr_t argument) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, body, (void *)argument) == 0);
    return thread;
}

static inline int wait_status(pid_t child) {
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

#endif
