/* random_kills SEED CHILDREN kill|exit: while two threads of each child make calls, a timer kills
 * it, or runs a handler that calls exit.
 * Prints "thread PID TID BEGUN RETURNED" for each, from counts kept in shared memory. */
#include <sys/mman.h>

#include "calls.h"

enum { THREADS = 2, MOST_CALLS = 400 };

static volatile struct progress {
    int tid;
    uint32_t begun, returned;
} *threads;
static uint32_t armed_at_call;
static long delay_ns;
static int exits;

static void arm_kill(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = exits ? SIGALRM : SIGKILL};
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    REQUIRE(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = delay_ns}, NULL) == 0);
}

/* A long argument fills the thread's buffer quickly, so that many kills land in a flush. */
static void bulky_call(void) {
    char name[1000] = {0};
    hsa_isa_t isa;
    hsa_isa_from_name(memset(name, 'x', sizeof name - 1), &isa);
}

static void *call_until_killed(void *index) {
    volatile struct progress *own = &threads[(uintptr_t)index];
    own->tid = gettid();
    for (uint32_t number = 0; number < MOST_CALLS; number++) {
        if (own == threads && number == armed_at_call) arm_kill();
        own->begun = number + 1;
        /* The bulky call allocates, so a handler that interrupts it may not exit. */
        number % 2 && !exits ? bulky_call() : numbered_call(number);
        own->returned = number + 1;
    }
    for (;;) pause();
    return 0;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    exits = !strcmp(argv[3], "exit");
    signal(SIGALRM, exit);
    srand(atoi(argv[1]));
    threads = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(hsa_init());
    for (int round = atoi(argv[2]); round > 0; round--) {
        /* One child in four is killed around its first call, which makes the trace's files. */
        int early = round % 4 == 0;
        armed_at_call = early ? 0 : rand() % MOST_CALLS;
        delay_ns = 1 + rand() % (early ? 1500000 : 50000);
        memset((void *)threads, 0, THREADS * sizeof *threads);
        fflush(stdout);
        pid_t child = fork();
        if (child == 0) {
            start_thread(call_until_killed, 1);
            call_until_killed(0);
        }
        REQUIRE(wait_status(child) == (exits ? SIGALRM << 8 : SIGKILL));
        for (int i = 0; i < THREADS; i++)
            printf("thread %d %d %u %u\n", child, threads[i].tid, threads[i].begun, threads[i].returned);
    }
}
