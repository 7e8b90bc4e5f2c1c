/* A timer for tests that interrupt a thread in the middle of its calls. */
#ifndef TESTS_ALARM_H
#define TESTS_ALARM_H

#include <signal.h>

#include "common.h"

/* Sends SIGALRM to the calling thread. Sent to the process, it could run the handler on a thread of the runtime's. */
static inline timer_t create_thread_alarm(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM};
    event._sigev_un._tid = gettid();
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    return timer;
}

#endif
