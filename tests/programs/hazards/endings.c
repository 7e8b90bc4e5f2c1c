/* Ends in the way that its argument names, while two threads are inside a call. */
#include <semaphore.h>
#include <sys/resource.h>

#include "calls.h"

static sem_t parked;

static hsa_status_t park(hsa_agent_t, void *);
static hsa_status_t end(hsa_agent_t, void *);

static void *park_in_a_call(void *unused) {
    hsa_iterate_agents(park, unused);
    return NULL;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    CHECK(hsa_init());
    numbered_calls(0, 20000);
    sem_init(&parked, 0, 0);
    start_thread(park_in_a_call, 0);
    sem_wait(&parked);
    hsa_iterate_agents(end, argv[1]);
    return 1;
}

static hsa_status_t park(hsa_agent_t agent, void *unused) {
    (void)agent, (void)unused;
    sem_post(&parked);
    for (;;) pause();
    return 0;
}

static hsa_status_t end(hsa_agent_t agent, void *how) {
    (void)agent;
    numbered_call(20000);
    if (!strcmp(how, "kill")) raise(SIGKILL);
    if (!strcmp(how, "term")) raise(SIGTERM);
    if (!strcmp(how, "abort")) abort();
    if (!strcmp(how, "segfault")) *(volatile int *)8 = 0;
    if (!strcmp(how, "_exit")) _exit(3);
    if (!strcmp(how, "exit")) exit(4);
    if (!strcmp(how, "exec")) execl("/bin/sh", "sh", "-c", "exit 5", NULL);
    return HSA_STATUS_ERROR;
}
