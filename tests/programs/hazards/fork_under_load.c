/* Forks while other threads make calls, a kernel runs and the driver raises events. Each child
 * makes calls 0 to 9; half are forked inside a call, and half leave by `exit` with its handlers. */
#include "calls.h"
#include "simkfd.h"

enum { CHILDREN = 60, THREADS = 2, CALLS_A_FORK = 500 };

static _Atomic uint32_t next_number, allowed;
static _Atomic int stopping;

/* Paced by the forks, so that the trace stays small on any machine. */
static void *keep_busy(void *unused) {
    while (!stopping) {
        if (next_number >= allowed) {
            sched_yield();
            continue;
        }
        uint32_t number = next_number++;
        numbered_call(number);
        if (number % 100 == 0) simkfd_thermal_throttle(SIMKFD_GPU_ID(0), 1, number);
    }
    return unused;
}

static hsa_status_t fork_here(hsa_agent_t agent, void *child) {
    (void)agent;
    *(pid_t *)child = fork();
    return HSA_STATUS_INFO_BREAK;
}

int main(void) {
    CHECK(hsa_init());
    hsa_agent_t gpu = find_gpu(0);
    hsa_queue_t *queue = create_queue(gpu, 64);
    uint64_t kernel = load_kernel(gpu, "add_one");
    hsa_signal_t all_done = create_signal(CHILDREN);
    allocate(gpu, 4096);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(keep_busy, 0);
    for (int round = 0; round < CHILDREN; round++) {
        dispatch(queue, kernel, all_done);
        uint32_t before = next_number;
        allowed = before + CALLS_A_FORK;
        while (next_number == before) sched_yield();
        pid_t child;
        if (round % 2) CHECK(hsa_iterate_agents(fork_here, &child));
        else child = fork();
        if (child == 0) {
            numbered_calls(0, 10);
            round % 4 < 2 ? exit(0) : _exit(0);
        }
        REQUIRE(wait_status(child) == 0);
        print_value("child", child);
    }
    wait_for_zero(all_done);
    stopping = 1;
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    print_value("calls", next_number);
}
